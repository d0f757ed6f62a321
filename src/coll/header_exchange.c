#include "coll/header_exchange.h"

#include <stdlib.h>

#include "coll/header_doubling.h"

bool am__exchange_init(struct am__header_exchange *exchange, struct am__link *link)
{
    *exchange = (struct am__header_exchange){
        .link = link,
        .headers = calloc((size_t)link->size, sizeof(struct am__header *)),
        .doubling = link->remote ? am__header_doubling_create(link) : NULL};
    return exchange->headers && (exchange->doubling || !link->remote);
}

void am__exchange_release(struct am__header_exchange *exchange)
{
    am__header_doubling_destroy(exchange->doubling);
    free(exchange->headers);
}

struct am__header *am__header_slot(struct am__header_exchange *exchange)
{
    return exchange->doubling ? am__header_doubling_slot(exchange->doubling)
                              : am__reserve(exchange->link, AM__HEADERS, AM__EVERYONE);
}

void am__exchange_post(struct am__header_exchange *exchange, size_t bytes,
                       const struct am__reduction *partials)
{
    struct am__link *link = exchange->link;
    if (exchange->doubling) {
        am__header_doubling_start(exchange->doubling, bytes, partials);
        return;
    }
    exchange->headers[link->rank] = am__header_slot(exchange);
    am__publish(link, AM__HEADERS, AM__EVERYONE, bytes);
}

bool am__exchange_step(struct am__header_exchange *exchange, struct am__task *task)
{
    struct am__link *link = exchange->link;
    if (exchange->doubling)
        return am__header_doubling_step(exchange, task);
    int before = exchange->arrived;
    for (; exchange->arrived < link->size; exchange->arrived++) {
        int rank = exchange->arrived;
        if (rank == link->rank)
            continue;
        const void *header = am__peek(link, AM__HEADERS, rank);
        if (!header)
            break;
        exchange->headers[rank] = header;
        am__release(link, AM__HEADERS, rank);
    }
    return exchange->arrived > before;
}
