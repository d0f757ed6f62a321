/* Moves a range of a view's bytes one chunk at a time: to a peer's channel, from it, or from a
 * buffer that can be read in place. All collectives and messages move their data with these
 * functions. None blocks; each returns whether it moved a chunk, of at most `most` bytes.
 * They spread a large chunk over the program's threads, if the link has its parallel-for.
 *
 * Between hosts, a call that gives false may have moved a part of its chunk. So the next one that
 * way on the channel must be for the same transfer, and its `most` no less. */
#pragma once

#include "tensor/view.h"
#include "transport/link.h"

struct am__chunk_transfer {
    struct am__view view;
    size_t at, end; /* the bytes of the view that have yet to move */
    size_t chunks;  /* moved so far */
};

static inline void am__set_range(struct am__chunk_transfer *transfer, size_t start, size_t bytes)
{
    transfer->at = start;
    transfer->end = start + bytes;
    transfer->chunks = 0;
}

static inline size_t am__bytes_left(const struct am__chunk_transfer *transfer)
{
    return transfer->end - transfer->at;
}

/* The next of the fewest equal chunks, of at most `most` bytes, that hold the rest. A short last
 * chunk would leave most of its buffer in the wrong core's cache for the next long one. */
static inline size_t am__even_chunk(const struct am__chunk_transfer *transfer, size_t most)
{
    size_t left = am__bytes_left(transfer);
    if (left <= most)
        return left;
    return am__min(am__round_up(left / ((left - 1) / most + 1), AM__LINE), most);
}

static inline void am__count_chunk(struct am__chunk_transfer *transfer, size_t bytes)
{
    transfer->at += bytes;
    transfer->chunks++;
}

/* The chunk is also no larger than the channel's slots. False too if the view's device fails. */
bool am__send_chunk(struct am__link *link, enum am__channel channel, int peer,
                    struct am__chunk_transfer *transfer, size_t most);

/* The sender sets the size, so this leaves a chunk that is larger than `most` for later. */
bool am__receive_chunk(struct am__link *link, enum am__channel channel, int peer,
                       struct am__chunk_transfer *transfer, size_t most);

/* Receiving in two halves, for a caller that does something else with the chunk than copy it. */
const char *am__peek_chunk(struct am__link *link, enum am__channel channel, int peer,
                           const struct am__chunk_transfer *transfer, size_t *bytes);
void am__release_chunk(struct am__link *link, enum am__channel channel, int peer,
                       struct am__chunk_transfer *transfer, size_t bytes);

/* Copies from the same range of `source`. The second is for a peer's attached buffer, and gives
 * false once `collective` has failed: see zero_copy.h. */
bool am__copy_chunk(const struct am__link *link, struct am__chunk_transfer *transfer,
                    const struct am__view *source, size_t most);
bool am__read_chunk(struct am__link *link, uint64_t collective, struct am__chunk_transfer *transfer,
                    const struct am__view *source, size_t most);
