/* Starting the ranks, as threads or as processes, and giving each its place in a tp x pp mesh. */
#pragma once

#include "options.h"

typedef void rank_function(const am_place *place, const struct options *options);

/* Calls the function on each of this process's ranks, and returns once they have all finished. */
void run_ranks(const struct options *options, rank_function *function);
