/* One seeded call of am_arg_min or am_arg_max, on a tensor whose last dimension is split. */
#pragma once

#include "support/sweep.h"

/* Checks the winners if the call succeeds. */
am_status run_search_case(struct generator *gen);
