/* Two ranks that cannot reach each other are in conflict, and cannot both go on after a shrink.
 * This picks whom to leave out. It is arithmetic alone. */
#pragma once

#include "topo/hosts.h"
#include "util/rank_set.h"

/* `cuts` has, for each rank, those that it cannot reach. Returns how many ranks it has removed. */
int am__drop_conflicts(struct am__rank_set *group, const struct am__rank_set *cuts,
                       const struct am__peer_info *peers, int size);
