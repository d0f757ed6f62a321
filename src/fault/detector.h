/* The failure detector: finds ranks that have died or cannot be reached, and fails the communicator
 * in their name. On one host, a process has died when the kernel has dropped its lock. On another,
 * when a control connection to it ends, which net/peer_monitor.c sees. */
#pragma once

#include "fault/failure_state.h"

/* For ranks of this host. Costs a system call for each. */
void am__check_liveness(struct am__link *link);
/* The same unless some rank of this host has just done it, for all who are waiting. */
void am__share_liveness_check(struct am__link *link, int64_t now);

/* Fails the link if a connection that it needs has long ended, with no word of why; or if it
 * `awaits_anyone`, and all ranks that have not left are out of its reach. */
void am__check_connections(struct am__link *link, int64_t now, bool awaits_anyone);

/* How this process has lost another. */
struct am__loss {
    enum am__peer_state state; /* 0: it has not */
    int error;
    enum {
        AM__BROKEN,    /* their control connection ended */
        AM__CLOSED,    /* it said goodbye, or its host refused a dial */
        AM__UNANSWERED /* a dial came to nothing else */
    } kind;
};

/* For the network, with its lock: as soon as it has lost a rank, and again when there has been time
 * to hear from others what became of that rank. */
void am__suspect_rank(struct am__link *link, int rank);
void am__report_loss(struct am__link *link, int rank, const struct am__loss *loss);
