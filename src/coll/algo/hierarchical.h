/* The three stages that the hierarchical collectives of hierarchical.c are made of. Each has a step
 * function, which does a bounded amount of work and returns whether it did any. */
#pragma once

#include "coll/algo/tiling.h"
#include "reduce/subtree.h"

/* One tile's partials, or its result, waiting in a queue. */
struct am__tile_buffer {
    struct am__tile_buffer *next;
    _Alignas(AM__LINE) char values[];
};

struct am__tile_queue {
    struct am__tile_buffer *first, *last;
    size_t room;
};

/* The reduce-scatter, in hierarchical_reduce.c: partials go up the teams to each tile's owner. */
struct am__upward {
    const struct am__tiling *tiling;
    const struct am__downward *down; /* NULL unless it is an all-reduce */
    struct am__reduction reduction;
    struct am__term *terms;
    size_t term_bytes;
    char *own_partials; /* in a reduction by subtrees, for a piece of level 1 */
    /* Buffers are taken from those last given back, which are still in the cache. */
    struct am__tile_buffer *spare;
    char *unused;
    size_t buffer_bytes, partial_bytes;
    struct am__upward_level {
        size_t piece;                    /* bytes of the vector in one chunk */
        int above;                       /* the next level at which this rank has teammates */
        struct am__tile_buffer *filling; /* with the tile that is being reduced */
        /* For each child, the tiles that go to its holder. This rank reduces its own child's. */
        struct am__upward_stream {
            size_t tile, at;
            struct am__tile_queue queue; /* from the level below */
        } streams[AM__MOST_TEAMMATES];
    } levels[AM__MOST_LEVELS];
    struct am__tile_queue results; /* in a reduce, of an owner that is not the root */
};

/* Returns the bytes of scratch memory that am__upward_start needs. */
size_t am__upward_init(struct am__upward *up, const struct am__collective *call,
                       const struct am__tiling *tiling);
am_status am__upward_start(struct am__upward *up, struct am__collective *call, char *scratch);
bool am__upward_step(struct am__upward *up, struct am__collective *call, bool *done);

void am__upward_dequeue(struct am__upward *up, struct am__tile_queue *queue);

struct am__result_stream {
    struct am__tile_filter filter;
    size_t tile;
    int level, child, peer;
    struct am__chunk_transfer transfer;
};

/* The all-gather, in hierarchical_spread.c: each tile goes down from its owner to every rank. */
struct am__downward {
    const struct am__tiling *tiling;
    const struct am__upward *up;                 /* NULL in an all-gather */
    struct am__result_stream to_host, from_host; /* by multicast */
    struct am__result_stream to[AM__MOST_LEVELS][AM__MOST_TEAMMATES],
        from[AM__MOST_LEVELS][AM__MOST_TEAMMATES];
};

am_status am__downward_start(struct am__downward *down, struct am__collective *call,
                             const struct am__tiling *tiling);
bool am__downward_step(struct am__downward *down, struct am__collective *call, bool *done);

/* The gather of a reduce, in hierarchical_gather.c: each result goes down to the root alone. */
struct am__rootward {
    size_t tile;
    int from, to; /* AM__NOBODY at the owner, and at the root */
    struct am__chunk_transfer in, out;
    char *relayed; /* room for a tile */
};

void am__rootward_start(struct am__rootward *gather, struct am__collective *call,
                        const struct am__tiling *tiling, char *scratch);
bool am__rootward_step(struct am__rootward *gather, struct am__collective *call,
                       struct am__upward *up, bool *done);
