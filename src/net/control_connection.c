#include "net/control_connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

bool am__control_add(struct am__control_connection *control, int socket, int poller, uint64_t tag)
{
    if (!control->incoming)
        control->incoming = calloc(AM__COUNT(control->sockets), sizeof *control->incoming);
    if (!control->incoming || control->count == AM__COUNT(control->sockets) ||
        !am__poller_set(poller, socket, EPOLLIN, tag + (uint64_t)control->count)) {
        am__reset_on_close(socket); /* an orderly close would tell of an exit */
        am__close(socket);
        return false;
    }
    control->sockets[control->count++] = socket;
    am__control_flush(control, poller, tag);
    return true;
}

void am__control_close(struct am__control_connection *control, int poller)
{
    while (control->count)
        am__close_polled(poller, control->sockets[--control->count]);
    free(control->incoming);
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
    ssize_t sent = am__send_some(control->sockets[0], control->outgoing, control->queued);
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

struct am__control_message *am__control_receive(struct am__control_connection *control, int index,
                                                int *error)
{
    struct am__control_message *message = &control->incoming[index].message;
    size_t *known = &control->incoming[index].known;
    for (;;) {
        size_t whole = AM__BYTES_BEFORE(news);
        if (*known >= whole)
            whole =
                message->bytes >= whole && message->bytes <= sizeof *message ? message->bytes : 0;
        if (whole && *known == whole) {
            memset((char *)message + whole, 0, sizeof *message - whole);
            *known = 0;
            return message;
        }
        ssize_t bytes = whole ? am__receive_some(control->sockets[index], (char *)message + *known,
                                                 whole - *known)
                              : 0;
        if (bytes <= 0) {
            *error = !whole           ? EPROTO
                     : !bytes         ? (control->error ? control->error : ESHUTDOWN)
                     : errno == EINTR ? EAGAIN
                                      : errno;
            return NULL;
        }
        *known += (size_t)bytes;
    }
}
