/* The measuring loop, the same for allmesh and for the libraries that it is compared with. */
#pragma once

#include "measure/backend.h"
#include "measure/options.h"

/* Every rank calls this. Rank 0 prints the results. */
void measure(const struct bench_options *options, const struct backend *backend);
