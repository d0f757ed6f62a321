/* One active message and its buffer. Buffers are reused, so UCX registers each of them once. */
#pragma once

#include <stdint.h>
#include <ucp/api/ucp.h>

#include "util/list.h"

enum {
    SMALLEST_PARCEL = 256,
    PARCEL_SIZES = 11, /* each twice the one before */
    LARGEST_PARCEL = SMALLEST_PARCEL << (PARCEL_SIZES - 1)
};

/* A parcel without data is a receipt: it only reports. */
struct label {
    uint64_t tag, reply_tag;
    uint64_t number;  /* the data's place in the stream */
    uint64_t arrived; /* parcels that the sender has got from the other direction, without a gap */
    uint64_t freed;   /* the room of those that it has read */
};

struct parcel {
    struct am__node node;
    struct worker *worker;
    struct channel *channel; /* while UCX has the parcel; NULL if nobody waits for it */
    ucp_ep_h sender;         /* while it is being fetched */
    struct label label;
    size_t bytes, read;
    char data[];
};

struct pool {
    struct am__node spare[PARCEL_SIZES];
    size_t spare_bytes;
};

/* What a parcel of that many bytes takes, in memory and of a stream's window. */
static inline size_t room_for(size_t bytes)
{
    return bytes <= SMALLEST_PARCEL ? SMALLEST_PARCEL
                                    : (size_t)2 << (63 - __builtin_clzl(bytes - 1));
}

void pool_init(struct pool *pool);
void pool_clear(struct pool *pool);

/* NULL without memory. */
struct parcel *parcel_take(struct pool *pool, size_t bytes);

/* Takes it out of its list too. */
void parcel_return(struct pool *pool, struct parcel *parcel);

void parcels_free(struct am__node *list);

static inline struct parcel *parcel_at(struct am__node *node)
{
    return AM__ITEM(node, struct parcel, node);
}
