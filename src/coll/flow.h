/* The chunk-sized moves that the algorithms are made of. Each returns whether it moved. */
#pragma once

#include "coll/engine.h"

static inline void am__flow_open(struct am__engine *all, struct am__flow *flow, size_t start,
                                 size_t end)
{
    flow->at = start;
    flow->end = end;
    flow->chunks = 0;
    all->open_flows += start < end;
}

/* Not where the call has just read the same lines, which are then in the cache. */
static inline bool am__writes_past_caches(const struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    return args->has_out &&
           am__max(args->out.bytes, all->task->whole_bytes) >= all->link->tuning.uncached &&
           !(args->in_place && (args->traits->reduces || args->traits->scatters));
}

static inline void am__view_output(const struct am__engine *all, struct am__flow *flow,
                                   const struct am__layout *part)
{
    am__view_of(&flow->view, part);
    flow->view.uncached = am__writes_past_caches(all);
}

static inline size_t am__flow_next(const struct am__flow *flow, size_t chunk)
{
    return am__min(flow->end - flow->at, chunk);
}

static inline void am__flow_advance(struct am__engine *all, struct am__flow *flow, size_t bytes)
{
    flow->at += bytes;
    all->open_flows -= flow->at == flow->end;
    all->most_chunks = am__max(all->most_chunks, ++flow->chunks);
}

/* Copies a flow's next chunk, up to `limit`, into a slot. */
bool am__push(struct am__engine *all, struct am__flow *flow, enum am__channel channel, int peer,
              size_t limit);

/* Copies a peer's next slot to the output, if that ends at or before `limit`. */
bool am__receive(struct am__engine *all, enum am__channel channel, int peer, size_t limit);

/* Copies the next chunk of a peer's source to the output. */
bool am__pull(struct am__engine *all, int peer);

/* Points a peer's source at this rank's part of its input, which has the shape of `part`. */
am_status am__find_source(struct am__engine *all, int peer, const struct am__layout *part);

/* Around a read of sources. False: the collective has failed. Headers need no such care. */
static inline bool am__begin_pull(struct am__engine *all)
{
    return all->flags & AM__INLINED || am__begin_read(all->link, all->number);
}

static inline bool am__end_pull(struct am__engine *all)
{
    return all->flags & AM__INLINED || am__end_read(all->link, all->number);
}

/* Opens, and steps, the copy of this rank's own part from input to output. */
void am__open_own(struct am__engine *all);
bool am__copy_own(struct am__engine *all);

/* Once an exchange has moved: counts its rows and chunks for the trace. */
void am__tally_exchange(struct am__engine *all);

/* The algorithms. Each opens its flows and sets all->step, which is called until none is open. */
am_status am__start_moving(struct am__engine *all);
am_status am__start_reducing(struct am__engine *all);
