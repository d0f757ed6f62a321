#include "net/control_connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "os/socket.h"

bool am__post_add(struct am__post *post, int socket, int epoll, uint64_t tag)
{
    if (!post->incoming)
        post->incoming = calloc(AM__COUNT(post->sockets), sizeof *post->incoming);
    if (!post->incoming || post->count == AM__COUNT(post->sockets) ||
        !am__await(epoll, socket, EPOLLIN, tag + (uint64_t)post->count)) {
        am__close(socket);
        return false;
    }
    post->sockets[post->count++] = socket;
    am__post_flush(post, epoll, tag);
    return true;
}

void am__post_close(struct am__post *post, int epoll)
{
    while (post->count)
        am__close_in(epoll, post->sockets[--post->count]);
    free(post->incoming);
    free(post->outgoing);
    *post = (struct am__post){0};
}

void am__post_mute(struct am__post *post, int index, int epoll)
{
    epoll_ctl(epoll, EPOLL_CTL_DEL, post->sockets[index], NULL);
    post->muted = true;
}

void am__post_flush(struct am__post *post, int epoll, uint64_t tag)
{
    if (!post->count || !post->queued)
        return;
    ssize_t sent = send(post->sockets[0], post->outgoing, post->queued, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        /* This has consumed the socket's error, and the next read will see only an end. */
        post->error = post->error ? post->error : errno == EPIPE ? ESHUTDOWN : errno;
        sent = (ssize_t)post->queued;
    }
    sent = sent < 0 ? 0 : sent;
    post->queued -= (size_t)sent;
    memmove(post->outgoing, post->outgoing + sent, post->queued);
    if (post->muted)
        post->queued = 0;
    else
        am__await(epoll, post->sockets[0], EPOLLIN | (post->queued ? EPOLLOUT : 0), tag);
}

void am__post_send(struct am__post *post, const struct am__control_message *notice, int epoll,
                   uint64_t tag)
{
    size_t bytes = am__control_message_bytes(notice->kind), needed = post->queued + bytes;
    if (needed > post->room) {
        char *grown = realloc(post->outgoing, 2 * needed);
        if (!grown)
            return; /* the notice travels other ways too */
        post->outgoing = grown;
        post->room = 2 * needed;
    }
    memcpy(post->outgoing + post->queued, notice, bytes);
    post->queued = needed;
    am__post_flush(post, epoll, tag);
}

const struct am__control_message *am__post_receive(struct am__post *post, int index, int *error)
{
    struct am__control_message *notice = &post->incoming[index].notice;
    size_t *known = &post->incoming[index].known;
    for (;;) {
        size_t whole = *known < sizeof notice->kind ? sizeof notice->kind
                                                    : am__control_message_bytes(notice->kind);
        if (*known == whole) {
            *known = 0;
            return notice;
        }
        ssize_t bytes =
            whole ? recv(post->sockets[index], (char *)notice + *known, whole - *known, 0) : 0;
        if (bytes <= 0) {
            *error = !whole           ? EPROTO
                     : !bytes         ? (post->error ? post->error : ESHUTDOWN)
                     : errno == EINTR ? EAGAIN
                                      : errno;
            return NULL;
        }
        *known += (size_t)bytes;
    }
}
