/* The failure detector: finds ranks that have died or cannot be reached, and fails the communicator
 * in their name. On one host, a process has died when the kernel has dropped its lock. On another,
 * when a control connection to it ends, which net/peer_monitor.c sees. */
#pragma once

#include "fault/failure_state.h"

/* For ranks of this host. Costs a system call for each. */
void am__check_liveness(struct am__link *link);

/* Fails the link if a connection that it needs has long ended, with no word of why. */
void am__check_connections(struct am__link *link, int64_t now);

/* For the network, with its lock: this rank has lost its control connection to another. */
void am__report_loss(struct am__link *link, int rank, int state, int error);
