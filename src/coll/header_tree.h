/* The header exchange of a communicator with teams. Headers lie in shared memory as they do without
 * teams, but only a team's leader reads them. It joins them into a bundle, and publishes that as
 * its summary for the leader above. The leader of a host exchanges bundles with the other hosts,
 * and publishes the whole, which every rank of its host reads. For header_exchange.c alone. */
#pragma once

#include "coll/header_exchange.h"

struct am__header_tree *am__header_tree_create(struct am__link *link);
void am__header_tree_destroy(struct am__header_tree *tree);

/* After this rank has published its header. */
void am__header_tree_start(struct am__header_tree *tree, const struct am__inline_reduction *inlined,
                           bool within_host);
bool am__header_tree_step(struct am__header_exchange *exchange);

int am__header_tree_awaited(const struct am__header_tree *tree);
void am__header_tree_count(const struct am__header_tree *tree, am_stats *stats,
                           struct am__sent *sent);
