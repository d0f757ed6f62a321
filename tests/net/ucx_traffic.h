/* Sending and checking bytes on the UCX module's streams. A test fills `noise` first. */
#pragma once

#include "net/ucx_rig.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { NOISE = 3 << 20 };

static char noise[NOISE];

static inline ssize_t try_send(struct end *end, const char *from, size_t bytes)
{
    struct iovec pieces[] = {
        {(void *)from, bytes / 3}, {NULL, 0}, {(void *)(from + bytes / 3), bytes - bytes / 3}};
    return end->stream->ops->send(end->stream, pieces, COUNT(pieces));
}

static inline ssize_t try_receive(struct end *end, char *to, size_t room)
{
    return end->stream->ops->receive(end->stream, to, room);
}

static inline void send_noise(struct end *end, size_t from, size_t to)
{
    while (from < to) {
        ssize_t sent = try_send(end, noise + from, to - from);
        CHECK(sent >= 0);
        from += (size_t)sent;
        if (from < to)
            await(end, false, true);
    }
}

/* Gives where it got to before the stream ended. */
static inline size_t receive_noise(struct end *end, size_t from, size_t to)
{
    char part[50000];
    while (from < to) {
        ssize_t got = try_receive(end, part, am__min(to - from, sizeof part));
        if (got == AM__ENDED)
            break;
        CHECK_BYTES(part, noise + from, (size_t)got);
        from += (size_t)got;
        if (got == 0)
            await(end, true, false);
    }
    return from;
}

static inline void settle(struct end *end)
{
    while (!end->stream->ops->settled(end->stream))
        await(end, false, true);
}

static inline struct end *start_and_open(struct side *side)
{
    start_fabric(side);
    return open_end(side, 0);
}

static inline void greet(struct end *end)
{
    send_noise(end, 0, 8);
    CHECK_EQUAL(receive_noise(end, 0, 8), 8);
    settle(end);
}

static inline int use_loopback(void **state __attribute__((unused)))
{
    unsetenv("UCX_RNDV_THRESH");
    return setenv("UCX_TLS", "tcp", 1) || setenv("UCX_NET_DEVICES", "lo", 1);
}
