#include "transport/slot_pool.h"

#include "transport/link.h"

enum { LARGEST_STEP = 256 << 10 };

/* The rest of an extent is left unused only if it is smaller than the request that follows. */
size_t am__pool_share(size_t bytes)
{
    return am__round_up(2 * bytes + am__min(bytes, LARGEST_STEP), am__page_bytes()) +
           am__page_bytes();
}

/* Extents grow with use, as each costs a look at the memory limits. */
static am_status add_extent(struct am__link *link, size_t needed)
{
    struct am__slot_pool *pool = &link->pool;
    size_t bytes =
        am__round_up(am__max(needed, am__min(pool->held / 4, LARGEST_STEP)), am__page_bytes());
    size_t start = pool->start + atomic_fetch_add(&link->control->pool_taken, bytes);
    AM__ASSUME(start + bytes <= link->segment->bytes);
    AM__TRY(am__arena_back(link->arena, link->segment, start, bytes));
    pool->at = start;
    pool->end = start + bytes;
    pool->held += bytes;
    return AM_OK;
}

char *am__pool_take(struct am__link *link, size_t bytes)
{
    struct am__slot_pool *pool = &link->pool;
    if (pool->exhausted)
        return NULL;
    am_status status = bytes > pool->end - pool->at ? add_extent(link, bytes) : AM_OK;
    if (status != AM_OK) {
        pool->exhausted = true;
        link->fail(link, am__fail(status, "rank %d %s", link->rank, am__last_error()));
        return NULL;
    }
    pool->at += bytes;
    return link->segment->base + pool->at - bytes;
}
