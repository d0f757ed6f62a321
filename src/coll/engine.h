/* Runs a communicator's collectives: one at a time, in the order of submission, a bounded step at a
 * time. Each goes through these phases:
 *
 *   checking    post this rank's header, read all others, and select the algorithm
 *   running     the algorithm's steps
 *   finishing   after zero copy: a header exchange within the host, to know that nobody reads
 *   explaining  instead of running, if the headers differ: exchange descriptions, for the error
 *   refusing    instead of running, after an error that all ranks share: flush the header
 */
#pragma once

#include "coll/collective.h"

enum am__phase { AM__IDLE, AM__CHECKING, AM__RUNNING, AM__FINISHING, AM__EXPLAINING, AM__REFUSING };

struct am__engine {
    struct am__node queue; /* of tasks */
    uint64_t started;      /* the number of the latest */
    uint64_t moves;        /* counts progress of any sort, for deadlines */

    enum am__phase phase;
    struct am__collective call; /* the one at the head of the queue */
    const struct am__algorithm *algorithm;
    void *state; /* of the algorithm; it only grows */
    size_t state_room;
};

am_status am__engine_init(struct am__engine *engine, struct am__link *link);
void am__engine_release(struct am__engine *engine);

void am__engine_submit(struct am__engine *engine, struct am__task *task);

/* Returns whether anything changed. */
bool am__engine_step(struct am__engine *engine);

/* Changes whenever the collective at hand makes progress. After zero copy a rank waits for all of
 * its host, which may still be busy with a slow link, so then their progress counts too. */
uint64_t am__engine_moves(const struct am__engine *engine);

/* Marks who holds up the collective in progress. `since` tells running ranks from stopped ones. */
void am__engine_suspects(const struct am__engine *engine, int64_t since, bool *suspects);

/* A rank whose header is missing, or -1. */
int am__engine_awaited(const struct am__engine *engine);
