/* A lane: a stream of its own, bounded scratch memory, and a way to the other members. */
#pragma once

#include "device/backend.h"
#include "device/cuda/errors.h"

struct mark {
    cudaEvent_t ready, done;
};

/* What one round trades with one member. */
struct deal {
    const char *offer;
    size_t offered, wanted;
    char *landing;     /* where what is wanted may be put */
    const char *found; /* where it then lies, until the next round */
};

struct lane;

struct transport {
    const char *name;
    /* Collective. If it cannot serve, it says why in *refusal, on all members alike. */
    const char *(*open)(struct lane *lane, const char **refusal);
    /* Trades the lane's deals. `alike`: each member offers all others the same. *more tells whether
     * this member has another round, and becomes true if it must take part in one anyway. */
    const char *(*trade)(struct lane *lane, bool alike, bool *more);
    /* Optional: orders the stream after the others' reading, so that buffers are free again. */
    const char *(*release)(struct lane *lane);
    /* Optional: puts the job on the stream in the transport's own way, if it has one. */
    const char *(*reduce_inexactly)(struct lane *lane, struct am__device_job *job, bool *done);
    void (*abort)(struct lane *lane);        /* optional */
    const char *(*check)(struct lane *lane); /* optional */
    /* Takes the scratch with it if others may still read that. */
    const char *(*close)(struct lane *lane);
};

extern const struct transport nccl_transport, peer_transport;

struct lane {
    struct am__crew crew;
    cudaStream_t stream;
    int blocks; /* for a kernel */
    const struct transport *transport;
    void *way;            /* the transport's */
    bool offers_anywhere; /* else only from the outbox */
    bool shares_memory;   /* nothing lands: all is read where it lies */

    /* Two outboxes, which rounds use in turn, and an inbox; each has a slot for each member. */
    char *scratch;
    size_t slot;
    unsigned rounds;
    struct deal deals[AM__MOST_MEMBERS];

    cudaEvent_t probe;
    size_t since_probe; /* launches, about */
    bool probing, moved;
    struct am__device_job *job; /* at hand */
};

static inline char *outbox(const struct lane *lane, int member)
{
    return lane->scratch +
           (lane->rounds % 2 * (size_t)lane->crew.size + (size_t)member) * lane->slot;
}

static inline char *inbox(const struct lane *lane, int member)
{
    return lane->scratch + (2 * (size_t)lane->crew.size + (size_t)member) * lane->slot;
}

/* Collective: cards[m] becomes member m's `card`. */
const char *show_cards(struct lane *lane, const void *card, void *cards, size_t bytes);
/* Collective: *all becomes whether it was true for all. */
const char *ask_all(struct lane *lane, bool *all);

/* Sleeps a little, unless it is time to give up. */
const char *be_patient(struct lane *lane, unsigned tries);
/* Before more work: keeps the stream's backlog short of where CUDA would block a launch. */
const char *pace(struct lane *lane, size_t launches);

const char *open_lane(const struct am__crew *crew, void **result, const char **transport);
const char *enqueue_job(void *subject, struct am__device_job *job);
const char *watch_lane(void *subject, bool *moved, bool *idle);
void abort_lane(void *subject);
const char *close_lane(void *subject);
