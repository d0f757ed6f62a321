/* The collective in progress, as the engine hands it to an algorithm, and what an algorithm is. */
#pragma once

#include "coll/args.h"
#include "coll/forest.h"
#include "coll/header_exchange.h"
#include "coll/own_partials.h"
#include "coll/reducer.h"

struct am__collective {
    struct am__link *link;
    struct am__task *task; /* NULL between collectives */
    uint64_t number;       /* as the link counts, which is one more if joining took a barrier */
    struct am__coll_args args;
    struct am__header_exchange exchange;
    unsigned flags; /* of this rank's header; after the exchange, those that all ranks set */
    bool exported;  /* this rank's input, for zero copy */
    bool zero_copy; /* every input of this host is read where it lies, and not all are inline */
    struct am__attachment *attached; /* two for each rank: its input and its output */
    struct am__reducer reducer;
    const struct am__teams *teams; /* the link's, or in a reduction by subtrees the forest's */
    struct am__forest forest;
    struct am__own_partials own_partials;
    char *scratch; /* for am__scratch; it only grows */
    size_t scratch_room;

    /* For the algorithm to set. */
    bool done;
    am_status status;      /* with this thread's error. All ranks must meet AM_ERR_CAPACITY alike */
    bool needs_explaining; /* with a mismatch that all ranks meet, but only some can describe */
    size_t most_chunks, chunks_received; /* of any one transfer; and in all, for a trace */
};

/* An algorithm runs once all headers have arrived and agree. It never blocks. Its state is the
 * engine's memory, and starts uninitialised. */
struct am__algorithm {
    am_status (*start)(struct am__collective *call, void *state);
    /* Does a bounded amount of work, and returns whether it did any. NULL: `start` does it all. */
    bool (*step)(struct am__collective *call, void *state);
    size_t state_bytes, bytes_per_rank; /* its state has the first, and the second for each rank */
    bool needs_inline;                  /* every input must be in its header */
    bool zero_copy;                     /* it can read inputs in place */
};

/* Memory that is the algorithm's until the call ends, for what depends on the call's size. */
void *am__scratch(struct am__collective *call, size_t bytes);

static inline bool am__reads_in_place(const struct am__collective *call, int peer)
{
    return call->zero_copy && !am__is_remote(call->link, peer);
}

/* Counts bytes as sent to every other rank of this host. */
void am__count_multicast(struct am__collective *call, size_t bytes);

/* Whether a transfer is complete. Also counts its chunks for the call's statistics. */
static inline bool am__is_complete(struct am__collective *call,
                                   const struct am__chunk_transfer *transfer)
{
    call->most_chunks = am__max(call->most_chunks, transfer->chunks);
    return !am__bytes_left(transfer);
}

/* Whether the output is written with non-temporal stores. Not where the call has just read the same
 * lines, which are then in the cache. */
static inline bool am__writes_non_temporal(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    return args->has_out &&
           am__max(args->out.bytes, call->task->whole_bytes) >= call->link->tuning.uncached &&
           !(args->in_place && (args->traits->reduces || args->traits->scatters));
}

/* The copy of a rank's own part from its input to its output, which no peer takes part in. */
struct am__own_copy {
    struct am__chunk_transfer transfer;
    struct am__view source;
};

void am__start_own_copy(const struct am__collective *call, struct am__own_copy *copy);

/* For collectives that only move data: set a transfer to all that goes to a peer, or that comes
 * from it, which may be nothing. Both count it in the call's statistics. Nothing goes out if peers
 * read inputs in place, and then `source`, unless NULL, is set to where the peer's part lies. */
void am__start_outgoing(struct am__collective *call, int peer, struct am__chunk_transfer *transfer);
am_status am__start_incoming(struct am__collective *call, int peer,
                             struct am__chunk_transfer *transfer, struct am__view *source);

/* Finds what this rank needs of a peer's input, in the peer's header or its exported buffer. `part`
 * has the shape of that. */
am_status am__locate_input(struct am__collective *call, int peer, const struct am__layout *part,
                           struct am__view *source);
