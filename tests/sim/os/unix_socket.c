/* Simulates os/unix_socket.h. Each host has its own names, and packets arrive at once. */
#include "os/unix_socket.h"

#include <errno.h>
#include <stdlib.h>

#include "sim/kernel/file.h"
#include "sim/kernel/scheduler.h"
#include "util/compiler.h"

/* A listener's packets carry the sockets that it has yet to accept. */
struct packet {
    struct packet *next;
    struct file *file;
    size_t bytes;
    char data[];
};

struct unix_socket {
    struct file file;
    char *name; /* of a listener */
    struct unix_socket *next_listener, *peer;
    int pid;
    bool is_closed;
    struct packet *packets;
};

static uint32_t socket_events(struct file *file)
{
    const struct unix_socket *socket = (struct unix_socket *)file;
    return (socket->packets ? EPOLLIN : 0) | (!socket->peer             ? 0
                                              : socket->peer->is_closed ? EPOLLIN | EPOLLHUP
                                                                        : EPOLLOUT);
}

static void hang_up(struct unix_socket *socket)
{
    socket->is_closed = true;
    if (socket->peer)
        file_changed(&socket->peer->file);
}

static void close_socket(struct file *file, struct process *process)
{
    (void)process;
    struct unix_socket *socket = (struct unix_socket *)file;
    hang_up(socket);
    for (struct packet *packet = socket->packets; packet && socket->name; packet = packet->next)
        hang_up((struct unix_socket *)packet->file);
}

static const struct file_ops unix_ops = {socket_events, close_socket};

static struct unix_socket *new_socket(int pid)
{
    struct unix_socket *socket = allocate(sizeof *socket);
    *socket = (struct unix_socket){{.ops = &unix_ops}, .pid = pid};
    return socket;
}

static struct unix_socket *find_listener(const char *name)
{
    struct unix_socket *listener = current->process->host->unix_listeners;
    while (listener && (listener->is_closed || strcmp(listener->name, name) != 0))
        listener = listener->next_listener;
    return listener;
}

static void enqueue(struct unix_socket *socket, const void *data, size_t bytes, struct file *file)
{
    struct packet **place = &socket->packets, *packet = allocate(sizeof *packet + bytes);
    *packet = (struct packet){NULL, file, bytes};
    memcpy(packet->data, data, bytes);
    while (*place)
        place = &(*place)->next;
    *place = packet;
    file_changed(&socket->file);
}

int am__unix_listen(const char *name)
{
    enter_kernel();
    struct host *host = current->process->host;
    errno = EADDRINUSE;
    if (!can_open_file() || find_listener(name))
        return -1;
    struct unix_socket *listener = new_socket(current->process->pid);
    listener->name = strdup(name);
    listener->next_listener = host->unix_listeners;
    host->unix_listeners = listener;
    return open_file(&listener->file);
}

int am__unix_connect(const char *name)
{
    enter_kernel();
    struct unix_socket *listener = find_listener(name);
    errno = ECONNREFUSED;
    if (!can_open_file() || !listener)
        return -1;
    struct unix_socket *socket = new_socket(current->process->pid);
    socket->peer = new_socket(listener->pid);
    socket->peer->peer = socket;
    enqueue(listener, "", 0, &socket->peer->file);
    return open_file(&socket->file);
}

int am__unix_accept(int listener)
{
    int descriptor = -1;
    char nothing;
    if (can_open_file())
        am__unix_receive(listener, &nothing, 0, &descriptor);
    return descriptor;
}

void am__unix_close(int socket)
{
    close_file(socket);
}

bool am__unix_is_listening(const char *name)
{
    int socket = am__unix_connect(name);
    am__unix_close(socket);
    return socket >= 0;
}

int am__unix_peer_pid(int socket)
{
    return ((struct unix_socket *)file_at(socket, &unix_ops))->peer->pid;
}

bool am__unix_send(int socket, const void *packet, size_t bytes, int descriptor)
{
    enter_kernel();
    struct unix_socket *peer = ((struct unix_socket *)file_at(socket, &unix_ops))->peer;
    if (peer->is_closed)
        errno = EPIPE;
    else
        enqueue(peer, packet, bytes, descriptor < 0 ? NULL : file_at(descriptor, NULL));
    return !peer->is_closed;
}

ssize_t am__unix_receive(int socket, void *packet, size_t bytes, int *descriptor)
{
    enter_kernel();
    struct unix_socket *receiver = file_at(socket, &unix_ops);
    struct packet *first = receiver->packets;
    if (descriptor)
        *descriptor = first && first->file && can_open_file() ? open_file(first->file) : -1;
    if (!first) {
        errno = EAGAIN;
        return receiver->peer && receiver->peer->is_closed ? 0 : -1;
    }
    bytes = am__min(bytes, first->bytes);
    memcpy(packet, first->data, bytes);
    receiver->packets = first->next;
    free(first);
    return (ssize_t)bytes;
}
