#include "transport/ucx/message_buffer.h"

#include <stdlib.h>

enum { MOST_SPARE_BYTES = 32 << 20 };

static struct am__node *spares_for(struct pool *pool, size_t bytes)
{
    return &pool->spare[__builtin_ctzl(room_for(bytes) / SMALLEST_BUFFER)];
}

void pool_init(struct pool *pool)
{
    for (int size = 0; size < BUFFER_SIZES; size++)
        am__list_init(&pool->spare[size]);
    pool->spare_bytes = 0;
}

void pool_clear(struct pool *pool)
{
    for (int size = 0; size < BUFFER_SIZES; size++)
        buffers_free(&pool->spare[size]);
    pool->spare_bytes = 0;
}

/* The spare that was used last is the likeliest to be in a cache. */
struct buffer *buffer_take(struct pool *pool, size_t bytes)
{
    struct am__node *spares = spares_for(pool, bytes);
    struct buffer *buffer;
    if (am__list_empty(spares)) {
        buffer = malloc(sizeof *buffer + room_for(bytes));
        if (!buffer)
            return NULL;
    } else {
        buffer = buffer_at(spares->previous);
        am__list_remove(&buffer->node);
        pool->spare_bytes -= room_for(bytes);
    }
    *buffer = (struct buffer){.node = {&buffer->node, &buffer->node}, .bytes = bytes};
    return buffer;
}

void buffer_return(struct pool *pool, struct buffer *buffer)
{
    am__list_remove(&buffer->node);
    if (pool->spare_bytes >= MOST_SPARE_BYTES) {
        free(buffer);
        return;
    }
    pool->spare_bytes += room_for(buffer->bytes);
    am__list_append(spares_for(pool, buffer->bytes), &buffer->node);
}

void buffers_free(struct am__node *list)
{
    AM__EACH (node, list)
        free(buffer_at(node));
    am__list_init(list);
}
