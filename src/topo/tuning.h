/* Every slot size, chunk size and switch point of a communicator, derived from a few parameters
 * that all ranks take from rank 0, so that all derive the same. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "os/cpu.h"

/* A channel is an ordered sequence of slots of its own, so traffic on one never blocks another.
 * "Everyone" is the ranks of the writer's host. */
enum am__channel {
    AM__HEADERS,   /* to everyone: what each collective starts with */
    AM__SUMMARIES, /* to everyone: what a team's leader has made of its headers */
    AM__MULTICAST, /* to everyone: chunks that all ranks of the host need */
    AM__COLL_DATA, /* to one peer: a collective's chunks */
    AM__RESULTS,   /* to one peer: results on their way to the root of a reduce */
    AM__ENVELOPES, /* to one peer: eager messages, and the rendezvous protocol's RTS, CTS and FIN */
    AM__P2P_DATA,  /* to one peer: chunks of matched messages */
    AM__CHANNELS
};

enum am__algorithm_name {
    AM__AUTOMATIC,
    AM__LOCAL,
    AM__ONE_SHOT,
    AM__TWO_SHOT,
    AM__DIRECT,
    AM__DOUBLING,
    AM__HALVING,
    AM__RELAY,
    AM__RING,
    AM__TREE,
    AM__HIERARCHICAL,
    AM__BINOMIAL,
    AM__ALGORITHM_NAMES
};

/* As am_stats and ALLMESH_ALGORITHM spell them. */
extern const char *const am__algorithm_names[AM__ALGORITHM_NAMES];

/* Up to this many ranks of a one-host communicator read each other's headers themselves. */
enum { AM__MOST_FLAT_RANKS = 16 };

/* A peer on another host is near if a round trip takes no more nanoseconds. */
enum { AM__NEAR_ROUND_TRIP = 20000 };

enum { AM__SMALLEST_CHUNK = 64, AM__DESCRIPTION_BYTES = 2048 };
enum { AM__LARGEST_INLINE = 64 << 10, AM__LARGEST_TILE = 2 << 20 }; /* between hosts */

struct am__tuning_params {
    uint32_t core_cache;
    uint32_t algorithm; /* that is forced */
    uint64_t last_cache;
    uint64_t chunk_limit;  /* 0: none */
    uint64_t domain_ranks; /* 0, or the ranks in each domain, in place of the real topology */
    uint64_t eager_budget; /* the cost of eager messages that may wait at one receiver */
    uint64_t threads;      /* of the program's parallel-for; 0 without one */
};

struct am__tuning {
    size_t slot_bytes[AM__CHANNELS];
    unsigned slots[AM__CHANNELS]; /* a power of two */
    size_t chunk;                 /* through a slot to everyone */
    size_t pair_chunk;            /* through a slot to one peer */
    size_t zero_copy_chunk;       /* read in place between looks at the failure flag */
    size_t least_piece;           /* of a chunk, for one of the program's threads */
    size_t eager;                 /* the largest send that does not wait for its receive */
    size_t credit_window;         /* the cost of eager messages by which a sender may be ahead */
    size_t credit_batch;          /* and after which their receiver tells it */
    size_t inline_bytes;          /* the largest input that travels in its header */
    size_t uncached;              /* the smallest output that gets non-temporal stores */
    size_t uncached_chunk;        /* likewise, of chunks to a reader that may have another cache */
    size_t least_buffer;          /* that a slot is given for a chunk; it grows from there */
    size_t remote_chunk;          /* in a frame to another host */
    size_t message_chunk;         /* likewise, of a contiguous message */
    size_t remote_eager;          /* as `eager`, to another host; never less than that */
    size_t routed_part;           /* the longest part of an all-to-all that is gathered by teams */
    size_t all_tables;            /* the most bytes of tables of counts that every rank reads */
    size_t result_lag;  /* of the vector, by which partials run ahead of results on a connection */
    size_t near_lag;    /* likewise, if all peers are near */
    size_t least_chunk; /* what a slot to one peer holds on any host */
    size_t tile;        /* of partials, reduced before the next are begun */
};

/* All hosts derive the same, apart from pair_chunk and the slots. */
void am__tune(struct am__tuning *tuning, const struct am__tuning_params *params, int size,
              int local_size);

/* With teams, the most bytes of inline partials or of an inline broadcast, given the ranks of the
 * largest host. Any host's slots have room for that. */
size_t am__team_inline_bytes(const struct am__tuning_params *params, int size, int host_ranks);

/* The domain of the host's rank with that index. A job of few ranks has no use for the real one. */
struct am__domain am__choose_domain(const struct am__tuning_params *params, int size, int index,
                                    const struct am__cpus *cpus);
