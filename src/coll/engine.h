/* A communicator's collectives. They run one at a time, in order, a bounded step at a time:
 *
 *   announce   check the call, and publish its header
 *   meet       read every rank's header; all then derive the same verdict and algorithm
 *   move       the algorithm's chunks
 *   part       if buffers were lent: one more round of headers, to say that nobody reads them
 *   explain    instead of moving, if the headers differ: a round of descriptions, for the message
 */
#pragma once

#include "coll/args.h"
#include "coll/header.h"
#include "task/task.h"
#include "transport/zero_copy.h"

/* A range of a view's bytes on its way to or from a rank. */
struct am__flow {
    struct am__view view;
    size_t at, end;
    size_t chunks;
};

struct am__peer {
    const struct am__header *header; /* valid until this rank publishes its next */
    struct am__flow to, from;
    struct am__view source; /* `from`, where it lies in the peer's header or buffer */
    struct am__attachment in, out;
};

enum { AM__DEVICE_BOUNCE = 256 << 10 };

enum am__phase { AM__IDLE, AM__MEETING, AM__MOVING, AM__PARTING, AM__EXPLAINING };

struct am__engine {
    struct am__link *link;
    struct am__node queue;
    uint64_t started; /* the number of the latest */
    uint64_t moves;   /* counts progress of any sort */
    struct am__peer *peers;
    const void **inputs; /* by rank, for the reducer */
    double *factors;
    char *bounce;                  /* for what cannot be reduced where it lies */
    struct am__spanning *spanning; /* NULL on one host */

    /* The one at the head of the queue. */
    struct am__task *task;
    uint64_t number; /* as the link counts, which is one more if joining took a barrier */
    struct am__coll_args args;
    enum am__phase phase;
    int heard;      /* ranks below this have given their header for the round */
    unsigned flags; /* those that all ranks set */
    bool lent;      /* by this rank */
    bool pulls;     /* inputs are read where they lie, in headers or lent buffers */
    bool spreads;   /* each rank reduces one share, and hands it to the others */
    bool (*step)(struct am__engine *all); /* of the algorithm */
    size_t chunk;
    size_t open_flows, most_chunks;
};

/* How much of it to use for a view. Pages that only devices need are otherwise never touched. */
static inline size_t am__bounce_bytes(const struct am__view *view)
{
    return view->stage ? AM__DEVICE_BOUNCE : 4096;
}

am_status am__engine_init(struct am__engine *all, struct am__link *link);
void am__engine_release(struct am__engine *all);

void am__engine_submit(struct am__engine *all, struct am__task *task);

/* Returns whether anything changed. */
bool am__engine_step(struct am__engine *all);

/* Marks who holds up the collective in progress. `since` tells running ranks from stopped ones. */
void am__engine_suspects(const struct am__engine *all, int64_t since, bool *suspects);

/* A rank whose header is missing, or -1. */
int am__engine_awaited(const struct am__engine *all);
