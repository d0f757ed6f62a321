#include "transport/ucx/parcel.h"

#include <stdlib.h>

enum { MOST_SPARE_BYTES = 32 << 20 };

static struct am__node *spares_for(struct pool *pool, size_t bytes)
{
    return &pool->spare[__builtin_ctzl(room_for(bytes) / SMALLEST_PARCEL)];
}

void pool_init(struct pool *pool)
{
    for (int size = 0; size < PARCEL_SIZES; size++)
        am__list_init(&pool->spare[size]);
    pool->spare_bytes = 0;
}

void pool_clear(struct pool *pool)
{
    for (int size = 0; size < PARCEL_SIZES; size++)
        parcels_free(&pool->spare[size]);
    pool->spare_bytes = 0;
}

/* The spare that was used last is the likeliest to be in a cache. */
struct parcel *parcel_take(struct pool *pool, size_t bytes)
{
    struct am__node *spares = spares_for(pool, bytes);
    struct parcel *parcel;
    if (am__list_empty(spares)) {
        parcel = malloc(sizeof *parcel + room_for(bytes));
        if (!parcel)
            return NULL;
    } else {
        parcel = parcel_at(spares->previous);
        am__list_remove(&parcel->node);
        pool->spare_bytes -= room_for(bytes);
    }
    *parcel = (struct parcel){.node = {&parcel->node, &parcel->node}, .bytes = bytes};
    return parcel;
}

void parcel_return(struct pool *pool, struct parcel *parcel)
{
    am__list_remove(&parcel->node);
    if (pool->spare_bytes >= MOST_SPARE_BYTES) {
        free(parcel);
        return;
    }
    pool->spare_bytes += room_for(parcel->bytes);
    am__list_append(spares_for(pool, parcel->bytes), &parcel->node);
}

void parcels_free(struct am__node *list)
{
    AM__EACH (node, list)
        free(parcel_at(node));
    am__list_init(list);
}
