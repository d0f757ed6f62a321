/* A buffer holds one UCX active message. Buffers are pooled by size, so UCX registers each once. */
#pragma once

#include <stdint.h>
#include <ucp/api/ucp.h>

#include "util/list.h"

enum {
    SMALLEST_BUFFER = 256,
    BUFFER_SIZES = 11, /* each twice the one before */
    LARGEST_BUFFER = SMALLEST_BUFFER << (BUFFER_SIZES - 1)
};

/* A message without data is an ack. */
struct header {
    uint64_t tag, reply_tag;
    uint64_t number;  /* the data's place in the stream */
    uint64_t arrived; /* messages that the sender has got from the other direction, without a gap */
    uint64_t freed;   /* the room of those that it has read */
};

struct buffer {
    struct am__node node;
    struct worker *worker;
    struct connection *conn; /* while UCX has the buffer; NULL if nobody waits for it */
    ucp_ep_h sender;         /* while it is being fetched */
    struct header header;
    size_t bytes, read;
    char data[];
};

struct pool {
    struct am__node spare[BUFFER_SIZES];
    size_t spare_bytes;
};

/* What a buffer for that many bytes takes, in memory and of a stream's window. */
static inline size_t room_for(size_t bytes)
{
    return bytes <= SMALLEST_BUFFER ? SMALLEST_BUFFER
                                    : (size_t)2 << (63 - __builtin_clzl(bytes - 1));
}

void pool_init(struct pool *pool);
void pool_clear(struct pool *pool);

/* NULL without memory. */
struct buffer *buffer_take(struct pool *pool, size_t bytes);

/* Takes it out of its list too. */
void buffer_return(struct pool *pool, struct buffer *buffer);

void buffers_free(struct am__node *list);

static inline struct buffer *buffer_at(struct am__node *node)
{
    return AM__ITEM(node, struct buffer, node);
}
