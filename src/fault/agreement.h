/* Agreement after a failure: the ranks that are left decide together who goes on. */
#pragma once

#include "fault/failure_state.h"
#include "os/clock.h"

/* For news of a failure to reach every rank. */
#define AM__SETTLING_TIME (10 * AM__SECOND)

struct am__agreement {
    uint64_t id;                       /* for the new communicator, should this rank decide */
    int64_t patience;                  /* for ranks that have not come */
    am_status (*check)(void *context); /* a bad status withdraws this rank */
    void *context;
};

am_status am__agree(struct am__link *link, const struct am__agreement *setup,
                    struct am__decision *decision);

/* The first decision that reaches this host holds. Reading gives false while there is none. */
void am__record_decision(struct am__link *link, int sender, const struct am__decision *decision);
bool am__read_decision(const struct am__link *link, struct am__decision *decision);

static inline bool am__has_rank(const uint64_t *ranks, int rank)
{
    return ranks[rank / 64] >> rank % 64 & 1;
}
