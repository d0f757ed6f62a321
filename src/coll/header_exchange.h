/* The header exchange: every rank posts one header, and learns whether all ranks' agree. In a flat
 * communicator each rank reads every header. With teams, header_tree.c does the exchange. */
#pragma once

#include "coll/header_bundle.h"
#include "task/task.h"

struct am__header_exchange {
    struct am__link *link;
    struct am__header_tree *tree; /* NULL if the communicator is flat */
    int arrived; /* the number of ranks once it is complete; if flat, those below have come */

    /* The outcome, which is valid until this rank posts its next header. */
    uint64_t word;        /* the signature with the flags that all ranks set, or AM__MISMATCHED */
    unsigned local_flags; /* that all ranks of this host set */
    const char *partial;  /* with teams: the unrounded result of an inline reduction, or NULL */

    /* For am__header_from. */
    const struct am__header **headers;
    uint64_t number;
    bool has_remote_headers;
    struct {
        struct am__record record;
        uint64_t words[sizeof(struct am__header) / sizeof(uint64_t)];
    } bare; /* stands for the headers that stayed on other hosts */
};

bool am__exchange_init(struct am__header_exchange *exchange, struct am__link *link);
void am__exchange_release(struct am__header_exchange *exchange);

/* Where to write the next header. */
static inline struct am__header *am__header_slot(struct am__header_exchange *exchange)
{
    return am__reserve(exchange->link, AM__HEADERS, AM__EVERYONE);
}

/* Posts it. `inlined` is NULL, or says how teams reduce the inputs in their headers. */
void am__exchange_post(struct am__header_exchange *exchange, size_t bytes,
                       const struct am__inline_reduction *inlined);

/* Posts a bare header, for an exchange among the ranks of this host alone. */
void am__exchange_post_within_host(struct am__header_exchange *exchange);

/* Returns whether anything moved. It is complete once `arrived` is the number of ranks. */
bool am__exchange_step(struct am__header_exchange *exchange);

/* Adds a complete exchange to a call's statistics, and unless NULL to its trace. */
void am__exchange_count(const struct am__header_exchange *exchange, am_stats *stats,
                        struct am__sent *sent);

/* The rank of this host whose header or summary this rank waits for, or -1. */
int am__exchange_awaited(const struct am__header_exchange *exchange);

/* Whether a rank of this host has posted its header for the exchange at hand. */
bool am__has_posted(const struct am__header_exchange *exchange, int rank);

static inline const struct am__header *am__bare_header(const struct am__header_exchange *exchange)
{
    return (const struct am__header *)exchange->bare.words;
}

/* That of a remote rank is bare if it had the flag AM__STAYS. */
static inline const struct am__header *am__header_from(const struct am__header_exchange *exchange,
                                                       int rank)
{
    if (AM__LIKELY(!exchange->tree))
        return exchange->headers[rank];
    if (!am__is_remote(exchange->link, rank))
        return am__slot_at(exchange->link, AM__HEADERS, rank, exchange->number);
    return exchange->has_remote_headers ? exchange->headers[rank] : am__bare_header(exchange);
}
