/* One seeded exact sum or dot product. All ranks draw the same terms and cut them at random. Each
 * picks its own form of the call, shape and strides, and uses the test device if there is one. */
#pragma once

#include "support/sweep.h"

/* Checks the result if the call succeeds, and in any case that nothing else was written. */
am_status run_exact_case(struct generator *gen, double timeout);
