#include "transport/tls_stream.h"

#include <errno.h>
#include <stdlib.h>

struct tls_stream {
    struct am__stream stream;
    struct am__tls *tls;
    struct am__stream *tcp;
};

static struct am__stream *tcp_of(struct am__stream *stream)
{
    return ((struct tls_stream *)stream)->tcp;
}

static ssize_t ended_unless_stalled(struct am__stream *stream)
{
    if (errno == EBADMSG || errno == ENOMEM)
        stream->failure = errno;
    return errno == EAGAIN ? 0 : AM__ENDED;
}

static ssize_t tls_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    ssize_t bytes = am__tls_send(((struct tls_stream *)stream)->tls, pieces, count);
    return bytes >= 0 ? bytes : ended_unless_stalled(stream);
}

static ssize_t tls_receive(struct am__stream *stream, void *to, size_t room)
{
    ssize_t bytes = am__tls_receive(((struct tls_stream *)stream)->tls, to, room);
    stream->truncated = bytes == 0 && tcp_of(stream)->truncated;
    return bytes > 0 ? bytes : bytes == 0 ? AM__ENDED : ended_unless_stalled(stream);
}

/* The owner arms a stream that has stalled, and then no whole record waits above the socket. */
static void tls_arm(struct am__stream *stream, bool receiving, bool sending)
{
    tcp_of(stream)->ops->arm(tcp_of(stream), receiving, sending);
}

static void tls_close(struct am__stream *stream)
{
    am__tls_close(((struct tls_stream *)stream)->tls);
    tcp_of(stream)->ops->close(tcp_of(stream));
    free(stream);
}

static size_t tls_finish(struct am__stream *stream)
{
    return tcp_of(stream)->ops->finish(tcp_of(stream));
}

/* What is absorbed stays ciphertext, so no thread but the owner's touches the session. */
static bool tls_absorb(struct am__stream *stream, enum am__absorption how_long)
{
    return tcp_of(stream)->ops->absorb(tcp_of(stream), how_long);
}

static int64_t tls_round_trip(struct am__stream *stream)
{
    return tcp_of(stream)->ops->round_trip(tcp_of(stream));
}

struct am__stream *am__tls_stream(struct am__tls *tls, struct am__stream *tcp)
{
    static const struct am__stream_ops ops = {tls_send,  tls_receive, NULL,       tls_arm,
                                              tls_close, tls_finish,  tls_absorb, tls_round_trip};
    struct tls_stream *stream = tcp ? malloc(sizeof *stream) : NULL;
    if (!stream) {
        am__tls_close(tls);
        if (tcp)
            tcp->ops->close(tcp);
        return NULL;
    }
    *stream = (struct tls_stream){.stream.ops = &ops, .tls = tls, .tcp = tcp};
    am__tls_move_to_stream(tls, tcp);
    return &stream->stream;
}
