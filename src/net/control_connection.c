#include "net/control_connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

bool am__control_add(struct am__control_connection *control, int socket, struct am__tls *tls,
                     int poller, uint64_t tag)
{
    if (control->count == AM__COUNT(control->sockets) ||
        !am__poller_set(poller, socket, EPOLLIN, tag + (uint64_t)control->count)) {
        am__reset_on_close(socket); /* an orderly close would tell of an exit */
        am__close(socket);
        am__tls_close(tls);
        return false;
    }
    control->tls[control->count] = tls;
    control->sockets[control->count++] = socket;
    am__control_flush(control, poller, tag);
    return true;
}

void am__control_close(struct am__control_connection *control, int poller)
{
    while (control->count)
        am__close_polled(poller, control->sockets[--control->count]);
    for (size_t i = 0; i < AM__COUNT(control->partial); i++) {
        free(control->partial[i].bytes);
        am__tls_close(control->tls[i]);
    }
    free(control->outgoing);
    *control = (struct am__control_connection){0};
}

void am__control_mute(struct am__control_connection *control, int index, int poller)
{
    am__poller_remove(poller, control->sockets[index]);
    control->muted = am__now();
}

void am__control_flush(struct am__control_connection *control, int poller, uint64_t tag)
{
    if (!control->count || !control->queued)
        return;
    ssize_t sent =
        am__send_on(control->sockets[0], control->tls[0], control->outgoing, control->queued);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        /* This has consumed the socket's error, and the next read will see only an end. */
        control->error = control->error ? control->error : errno == EPIPE ? ESHUTDOWN : errno;
        sent = (ssize_t)control->queued;
    }
    sent = sent < 0 ? 0 : sent;
    control->queued -= (size_t)sent;
    memmove(control->outgoing, control->outgoing + sent, control->queued);
    if (control->muted)
        control->queued = 0;
    else
        am__poller_set(poller, control->sockets[0], EPOLLIN | (control->queued ? EPOLLOUT : 0),
                       tag);
}

void am__control_send(struct am__control_connection *control,
                      const struct am__control_message *message, int poller, uint64_t tag)
{
    size_t bytes = am__control_message_bytes(message), needed = control->queued + bytes;
    if (needed > control->room) {
        char *grown = realloc(control->outgoing, 2 * needed);
        if (!grown)
            return; /* news travels other ways too, and a lost vote is asked for again */
        control->outgoing = grown;
        control->room = 2 * needed;
    }
    memcpy(control->outgoing + control->queued, message, bytes);
    memcpy(control->outgoing + control->queued + AM__BYTES_BEFORE(bytes),
           &(uint16_t){(uint16_t)bytes}, sizeof message->bytes);
    control->queued = needed;
    am__control_flush(control, poller, tag);
}

/* Reads on from the `known` bytes of the message. */
static int read_rest(const struct am__control_connection *control, int index,
                     struct am__control_message *message, size_t *known)
{
    for (;;) {
        size_t whole = AM__BYTES_BEFORE(news);
        if (*known >= whole) {
            if (message->bytes < whole || message->bytes > sizeof *message)
                return EPROTO;
            whole = message->bytes;
        }
        if (*known == whole) {
            memset((char *)message + whole, 0, sizeof *message - whole);
            return 0;
        }
        ssize_t bytes = am__receive_on(control->sockets[index], control->tls[index],
                                       (char *)message + *known, whole - *known);
        if (bytes < 0)
            return errno == EINTR ? EAGAIN : errno;
        if (bytes == 0)
            return control->error ? control->error : ESHUTDOWN;
        *known += (size_t)bytes;
    }
}

/* Messages nearly always come whole, so a connection needs no buffer between them. */
int am__control_receive(struct am__control_connection *control, int index,
                        struct am__control_message *message)
{
    size_t known = control->partial[index].known;
    if (known)
        memcpy(message, control->partial[index].bytes, known);
    int error = read_rest(control, index, message, &known);
    free(control->partial[index].bytes);
    char *kept = control->partial[index].bytes = error && known ? malloc(known) : NULL;
    control->partial[index].known = kept ? known : 0;
    if (kept)
        memcpy(kept, message, known);
    return error && known && !kept ? ENOMEM : error;
}
