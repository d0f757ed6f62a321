#include "coll/header_exchange.h"

#include <stdlib.h>

#include "coll/header_tree.h"

bool am__exchange_init(struct am__header_exchange *exchange, struct am__link *link)
{
    *exchange = (struct am__header_exchange){
        .link = link,
        .headers = calloc((size_t)link->size, sizeof(struct am__header *)),
        .tree = link->teams ? am__header_tree_create(link) : NULL,
        .bare.record.bytes = sizeof exchange->bare.words[0]};
    return exchange->headers && (exchange->tree || !link->teams);
}

void am__exchange_release(struct am__header_exchange *exchange)
{
    am__header_tree_destroy(exchange->tree);
    free(exchange->headers);
}

static void post(struct am__header_exchange *exchange, size_t bytes,
                 const struct am__inline_reduction *inlined, bool within_host)
{
    struct am__link *link = exchange->link;
    if (link->remote)
        am__mark_entered(link);
    exchange->arrived = 0;
    am__publish(link, AM__HEADERS, AM__EVERYONE, bytes);
    if (exchange->tree)
        am__header_tree_start(exchange->tree, inlined, within_host);
}

void am__exchange_post(struct am__header_exchange *exchange, size_t bytes,
                       const struct am__inline_reduction *inlined)
{
    post(exchange, bytes, inlined, false);
}

void am__exchange_post_within_host(struct am__header_exchange *exchange)
{
    am__header_slot(exchange)->word = AM__LATER_EXCHANGE | AM__STAYS;
    post(exchange, sizeof(uint64_t), NULL, true);
}

static uint64_t latest_exchange(const struct am__link *link)
{
    return link->posted[AM__HEADERS] - 1;
}

bool am__exchange_step(struct am__header_exchange *exchange)
{
    struct am__link *link = exchange->link;
    if (exchange->tree)
        return am__header_tree_step(exchange);
    int before = exchange->arrived;
    for (; exchange->arrived < link->size; exchange->arrived++) {
        int rank = exchange->arrived;
        const struct am__header *header =
            rank == link->rank ? am__slot_at(link, AM__HEADERS, rank, latest_exchange(link))
                               : am__peek(link, AM__HEADERS, rank);
        if (!header)
            break;
        exchange->headers[rank] = header;
        exchange->word = rank ? am__join_words(exchange->word, header->word) : header->word;
        exchange->local_flags = exchange->word & AM__FLAGS;
        am__release(link, AM__HEADERS, rank);
    }
    return exchange->arrived > before;
}

void am__exchange_count(const struct am__header_exchange *exchange, am_stats *stats,
                        struct am__sent *sent)
{
    if (exchange->tree)
        am__header_tree_count(exchange->tree, stats, sent);
    else
        stats->steps++;
}

int am__exchange_awaited(const struct am__header_exchange *exchange)
{
    return exchange->tree ? am__header_tree_awaited(exchange->tree) : exchange->arrived;
}

bool am__has_posted(const struct am__header_exchange *exchange, int rank)
{
    const struct am__link *link = exchange->link;
    return (!exchange->tree && rank < exchange->arrived) ||
           am__peek_at(link, AM__HEADERS, rank, latest_exchange(link));
}
