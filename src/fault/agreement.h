/* Agreement after a failure: the ranks that are left decide together who goes on. On one host that
 * is a compare-and-swap in the control block, and between hosts it is consensus.c. Those who go on
 * must be a majority, unless all others are known to have exited or left, so no two groups can. */
#pragma once

#include "fault/failure_state.h"
#include "os/clock.h"

/* For news of a failure to reach every rank. */
#define AM__SETTLING_TIME (10 * AM__SECOND)

struct am__agreement {
    uint64_t id;                       /* for the new communicator, should this rank propose it */
    int64_t patience;                  /* for ranks that have not come */
    am_status (*check)(void *context); /* a bad status withdraws this rank */
    void *context;

    /* Kept by am__agree. Time for which this process was stopped does not count. */
    int64_t start, resumed, next_step;
};

am_status am__agree(struct am__link *link, struct am__agreement *setup,
                    struct am__decision *decision);

am_status am__fail_without_quorum(const struct am__link *link, int present);
