#include "transport/tls_session.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/module.h"
#include "os/socket.h"

#define TLS_MODULE "liballmesh_tls.so"

enum {
    /* Records go to the kernel many at a time, but few enough to stay in a core's cache. */
    BATCH_BYTES = 20 * AM__TLS_RECORD_BYTES,
    FIRST_ROOM = 1 << 10,
    JOINED_BYTES = 8 << 10 /* pieces of no more than this in all share one record */
};

/* The ciphertext start..end waits. */
struct buffer {
    char *bytes;
    size_t start, end, room;
};

struct am__tls {
    struct am__tls_wire wire;
    const struct am__tls_module *module;
    void *session;
    int socket;
    struct am__stream *stream; /* or NULL */
    struct buffer in, out;
    size_t held;     /* of plaintext that is encrypted, but not yet reported as sent */
    bool is_starved; /* the session has no plaintext, and has used all ciphertext that has come */
    int error;       /* why the last pull gave nothing; 0 at the end of the connection */
    int failure;     /* of the session itself, which is final */
};

am_status am__tls_load(struct am__tls_context *context, const unsigned char key[AM__TLS_KEY_BYTES])
{
    const struct am__tls_module *module = am__load_module(TLS_MODULE, "am_tls");
    if (!module)
        return am__fail(AM_ERR_UNSUPPORTED, "encryption needs the TLS module: %s", dlerror());
    if (module->version != AM__TLS_MODULE_VERSION)
        return am__fail(AM_ERR_UNSUPPORTED, TLS_MODULE " is of another version of allmesh");
    context->state = module->open_context(key);
    if (!context->state)
        return am__fail(AM_ERR_SYSTEM, "OpenSSL cannot start: %s", module->failure());
    context->module = module;
    return AM_OK;
}

void am__tls_unload(struct am__tls_context *context)
{
    if (context->module)
        context->module->close_context(context->state);
    *context = (struct am__tls_context){0};
}

static bool make_room(struct buffer *buffer, size_t room)
{
    char *grown = room > buffer->room ? realloc(buffer->bytes, room) : buffer->bytes;
    if (!grown)
        return false;
    buffer->bytes = grown;
    buffer->room = am__max(room, buffer->room);
    return true;
}

/* The buffer grows for as long as reads fill it, so a quiet connection keeps a small one. */
static void read_ahead(struct am__tls *tls)
{
    struct buffer *in = &tls->in;
    if (in->end == in->room && in->room < BATCH_BYTES)
        make_room(in, am__min(am__max(4 * in->room, FIRST_ROOM), BATCH_BYTES));
    ssize_t bytes = in->room ? tls->stream->ops->receive(tls->stream, in->bytes, in->room) : 0;
    tls->error = !in->room ? ENOMEM : bytes == AM__ENDED ? 0 : EAGAIN;
    in->start = 0;
    in->end = bytes > 0 ? (size_t)bytes : 0;
}

static size_t pull(struct am__tls_wire *wire, void *to, size_t room)
{
    struct am__tls *tls = (struct am__tls *)wire;
    struct buffer *in = &tls->in;
    if (!tls->stream) {
        ssize_t bytes = am__receive_some(tls->socket, to, room);
        tls->error = bytes < 0 ? errno : 0;
        return bytes > 0 ? (size_t)bytes : 0;
    }
    if (in->start == in->end)
        read_ahead(tls);
    size_t bytes = am__min(in->end - in->start, room);
    if (bytes)
        memcpy(to, in->bytes + in->start, bytes);
    in->start += bytes;
    return bytes;
}

static bool push(struct am__tls_wire *wire, const void *data, size_t bytes)
{
    struct buffer *out = &((struct am__tls *)wire)->out;
    size_t needed = out->end + bytes;
    if (needed > out->room && !make_room(out, needed + needed / 4))
        return false;
    memcpy(out->bytes + out->end, data, bytes);
    out->end = needed;
    return true;
}

struct am__tls *am__tls_open(const struct am__tls_context *context, int socket, bool is_caller)
{
    struct am__tls *tls = malloc(sizeof *tls);
    if (!tls)
        return NULL;
    *tls = (struct am__tls){.wire = {pull, push}, .module = context->module, .socket = socket};
    tls->session = tls->module->open(context->state, is_caller, &tls->wire);
    if (tls->session)
        return tls;
    tls->module->failure();
    free(tls);
    return NULL;
}

void am__tls_close(struct am__tls *tls)
{
    if (!tls)
        return;
    tls->module->close(tls->session);
    free(tls->in.bytes);
    free(tls->out.bytes);
    free(tls);
}

void am__tls_move_to_stream(struct am__tls *tls, struct am__stream *stream)
{
    tls->stream = stream;
    tls->module->keep_buffers(tls->session);
}

static int fail_with(int error)
{
    errno = error;
    return error ? -1 : 0;
}

static int fail_session(struct am__tls *tls, int error)
{
    tls->module->failure();
    return fail_with(tls->failure = error);
}

/* Returns 0 once all ciphertext has left, or else an errno. */
static int flush(struct am__tls *tls)
{
    struct buffer *out = &tls->out;
    if (out->start < out->end) {
        struct iovec rest = {out->bytes + out->start, out->end - out->start};
        ssize_t sent = tls->stream ? tls->stream->ops->send(tls->stream, &rest, 1)
                                   : am__send_pieces(tls->socket, &rest, 1);
        if (sent < 0)
            return tls->stream ? EPIPE : errno;
        if ((out->start += (size_t)sent) < out->end)
            return EAGAIN;
    }
    if (!tls->stream) { /* such connections are many, and mostly idle */
        free(out->bytes);
        *out = (struct buffer){0};
    }
    out->start = out->end = 0;
    return 0;
}

int am__tls_handshake(struct am__tls *tls)
{
    int result = tls->module->handshake(tls->session);
    flush(tls); /* a fresh connection has room; a failure's alert tells the other end why */
    return result < 0 ? fail_session(tls, EBADMSG) : result ? 1 : fail_with(tls->error);
}

static bool encrypt_batch(struct am__tls *tls, const struct iovec *pieces, int count, size_t total)
{
    if (count > 1 && total && total <= JOINED_BYTES) {
        char joined[JOINED_BYTES];
        for (int i = 0; i < count; tls->held += pieces[i++].iov_len)
            memcpy(joined + tls->held, pieces[i].iov_base, pieces[i].iov_len);
        return tls->module->write(tls->session, joined, total);
    }
    for (int i = 0; i < count && tls->held < BATCH_BYTES; i++) {
        size_t bytes = am__min(pieces[i].iov_len, BATCH_BYTES);
        if (bytes && !tls->module->write(tls->session, pieces[i].iov_base, bytes))
            return false;
        tls->held += bytes;
    }
    return true;
}

ssize_t am__tls_send(struct am__tls *tls, const struct iovec *pieces, int count)
{
    if (tls->failure)
        return fail_with(tls->failure);
    size_t offered = 0;
    for (int i = 0; i < count; i++)
        offered += pieces[i].iov_len;
    if (!tls->held && !encrypt_batch(tls, pieces, count, offered))
        return fail_session(tls, ENOMEM);
    int error = flush(tls);
    if (error)
        return fail_with(error);
    size_t sent = am__min(tls->held, offered);
    tls->held -= sent;
    return (ssize_t)sent;
}

/* Whether the session can get further. Owners poll, and an idle session is costly to ask. */
static bool has_input(struct am__tls *tls)
{
    if (!tls->stream || !tls->is_starved)
        return true;
    read_ahead(tls);
    return tls->in.end;
}

ssize_t am__tls_receive(struct am__tls *tls, void *to, size_t room)
{
    if (tls->failure)
        return fail_with(tls->failure);
    if (!has_input(tls))
        return fail_with(tls->error);
    size_t done = 0;
    ssize_t bytes;
    do {
        bytes = tls->module->read(tls->session, (char *)to + done, room - done);
        done += bytes > 0 ? (size_t)bytes : 0;
    } while (bytes > 0 && done < room && tls->in.start < tls->in.end);
    /* A read that stops short of its room has taken the whole record. */
    tls->is_starved = done < room && tls->in.start == tls->in.end;
    if (bytes < 0) {
        flush(tls); /* the alert */
        fail_session(tls, EBADMSG);
    }
    return done ? (ssize_t)done : fail_with(bytes ? EBADMSG : tls->error);
}

ssize_t am__send_on(int socket, struct am__tls *tls, const void *data, size_t bytes)
{
    return tls ? am__tls_send(tls, &(struct iovec){(void *)data, bytes}, 1)
               : am__send_some(socket, data, bytes);
}

ssize_t am__receive_on(int socket, struct am__tls *tls, void *to, size_t room)
{
    return tls ? am__tls_receive(tls, to, room) : am__receive_some(socket, to, room);
}
