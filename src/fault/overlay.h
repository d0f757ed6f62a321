/* The overlay: which ranks a rank keeps control connections to, and so watches and gossips with.
 * Its neighbours are the ranks 1, 2, 4, ... places away in both directions. When one goes, the next
 * takes its place, so every rank stays watched for as long as any other is there. That is the
 * self-repairing ring of Bosilca et al., "Failure detection and propagation in HPC systems" (SC16),
 * with the kernel's keep-alive in place of heartbeats.
 *
 * Each function needs the network's lock. */
#pragma once

#include "fault/gossip.h"

/* Ranks often leave together, and then there is nothing to repair. */
#define AM__REPAIR_DELAY (50 * AM__MILLISECOND)

/* Whether a rank has left or exited, or this one has lost it. */
bool am__is_absent(const struct am__link *link, int rank);

/* Opens a control connection unless there is one. A lost rank is only dialed `again`. */
void am__monitor_rank(const struct am__link *link, int rank, bool again);

void am__start_overlay(struct am__link *link);
void am__repair_overlay(struct am__link *link);
void am__repair_overlay_by(struct am__link *link, int64_t time);

/* For the network: a control connection to the rank has opened. */
void am__rank_connected(struct am__link *link, int rank);
