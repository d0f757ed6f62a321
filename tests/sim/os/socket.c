/* Simulates the TCP sockets of os/socket.h, and counts their traffic. Host n has loopback and one
 * interface, at 10.0.0.1 plus n. */
#include "os/socket.h"

#include <errno.h>

#include "net/handshake.h"
#include "sim/kernel/cpu_time.h"
#include "sim/kernel/network.h"
#include "sim/kernel/scheduler.h"
#include "sim/kernel/tcp.h"

enum { FIRST_HOST_IP = 0x0A000001, FIRST_FREE_PORT = 32768, FREE_PORTS = 28000 };

static int fail_with(int error)
{
    errno = error;
    return -1;
}

static struct am__address own_address(int port)
{
    return am__ipv4(FIRST_HOST_IP + (uint32_t)current->process->host->index, port);
}

static struct host *host_at(const struct am__address *address)
{
    uint32_t ip;
    memcpy(&ip, address->ip + sizeof address->ip - sizeof ip, sizeof ip);
    if (am__is_loopback(address))
        return current->process->host;
    CHECK(ntohl(ip) - FIRST_HOST_IP < AM_MAX_RANKS);
    return &hosts[ntohl(ip) - FIRST_HOST_IP];
}

static int free_port(struct host *host)
{
    return FIRST_FREE_PORT + host->ports_used++ % FREE_PORTS;
}

static struct socket *enter_with(int descriptor)
{
    enter_kernel();
    return file_at(descriptor, &tcp_ops);
}

am_status am__find_interfaces(const char *name, int port, struct am__addresses *addresses)
{
    am__add_address(addresses, own_address(port));
    if (!*name)
        am__add_address(addresses, am__ipv4(INADDR_LOOPBACK, port));
    return AM_OK;
}

am_status am__listen(struct am__address *address, int last_port, int *listener)
{
    enter_kernel();
    struct host *host = current->process->host;
    *listener = -1;
    if (!address->port)
        address->port = (uint16_t)free_port(host);
    while (tcp_find_listener(host, address->port) && address->port < last_port)
        address->port++;
    errno = EADDRINUSE;
    if (tcp_find_listener(host, address->port) || !can_open_file())
        return am__fail_errno("cannot listen on port %d", address->port);
    *listener = open_file(&tcp_listen(host, *address)->file);
    return AM_OK;
}

bool am__port_is_taken(int port)
{
    enter_kernel();
    return tcp_find_listener(current->process->host, port);
}

int am__accept(int listener)
{
    struct socket *listening = enter_with(listener), *socket = listening->backlog;
    if (!can_open_file())
        return -1;
    if (!socket)
        return fail_with(EAGAIN);
    listening->backlog = socket->next;
    return open_file(&socket->file);
}

int am__tcp_connect(const struct am__address *address)
{
    enter_kernel();
    struct host *host = current->process->host;
    if (!can_open_file())
        return -1;
    if (sim_now < host->no_ports_until) {
        current->process->failed_opens++;
        return fail_with(EADDRNOTAVAIL);
    }
    if (cut_on_link(host, host_at(address)) == NO_ROUTE)
        return fail_with(ENETUNREACH);
    int port = free_port(host);
    struct am__address own =
        am__is_loopback(address) ? am__ipv4(INADDR_LOOPBACK, port) : own_address(port);
    return open_file(&tcp_connect(host, own, host_at(address), *address)->file);
}

void am__allow_slow_reader(int socket)
{
    enter_with(socket)->allows_slow_reader = true;
}

int64_t am__tcp_silence(int socket)
{
    struct socket *tcp = enter_with(socket);
    bool waits_for_window = tcp->acknowledged == tcp->sent && tcp->sent < tcp->written;
    if (waits_for_window && tcp->window_probes < 2)
        return 0;
    return tcp_silence(tcp) / AM__MILLISECOND * AM__MILLISECOND;
}

int64_t am__tcp_round_trip(int socket)
{
    const struct socket *tcp = enter_with(socket);
    return latency_between(tcp->host, tcp->remote_host) +
           latency_between(tcp->remote_host, tcp->host);
}

struct am__address am__local_address(int socket)
{
    return enter_with(socket)->address;
}

/* A caller sends a hello, and a listener a challenge and a verdict. TLS adds to both. */
static bool is_in_handshake(const struct socket *socket)
{
    return socket->packets <
           (socket->has_dialed ? (socket->encrypts ? 4 : 1) : 2 + socket->encrypts);
}

/* The caller's first packet tells what the connection is for. An encrypted one counts as data. */
static void classify(struct socket *socket, const struct iovec *packet)
{
    struct am__hello hello = {.params.kind = AM__FOR_DATA};
    CHECK(packet->iov_len == sizeof hello || packet->iov_len == 1);
    memcpy(&hello, packet->iov_base, packet->iov_len);
    socket->encrypts = socket->peer->encrypts = packet->iov_len == 1;
    socket->traffic_kind = socket->peer->traffic_kind = hello.params.kind == AM__TO_JOIN ? JOINING
                                                        : hello.params.kind == AM__FOR_DATA
                                                            ? DATA
                                                            : CONTROL;
    socket->file.owner->traffic[socket->traffic_kind].sockets++;
    socket->peer->file.owner->traffic[socket->traffic_kind].sockets++;
}

static size_t perhaps_fewer(size_t bytes)
{
    return network.fragments && bytes && one_in(&sim_rng, 4)
               ? (size_t)random_between(1, (int64_t)bytes)
               : bytes;
}

ssize_t am__send_pieces(int socket, const struct iovec *pieces, int count)
{
    struct socket *tcp = enter_with(socket);
    bool is_handshake = is_in_handshake(tcp); /* which a fresh buffer always has room for */
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += pieces[i].iov_len;
        if (on_read)
            on_read(pieces[i].iov_base, pieces[i].iov_len);
    }
    charge_socket_call(bytes);
    ssize_t sent = tcp_write(tcp, pieces, is_handshake ? bytes : perhaps_fewer(bytes));
    if (sent < 0)
        return fail_with((int)-sent);
    add_to_digest((uint64_t)sent);
    if (!is_handshake) {
        struct traffic *traffic = &current->process->traffic[tcp->traffic_kind];
        traffic->messages += !tcp->is_mid_message;
        traffic->bytes += sent;
        tcp->is_mid_message = (size_t)sent < bytes;
    } else if (tcp->packets++ == 0 && tcp->has_dialed) {
        classify(tcp, pieces);
    }
    return sent;
}

ssize_t am__send_some(int socket, const void *data, size_t bytes)
{
    return am__send_pieces(socket, &(struct iovec){(void *)data, bytes}, 1);
}

ssize_t am__receive_some(int socket, void *to, size_t room)
{
    struct socket *tcp = enter_with(socket);
    ssize_t bytes = tcp_read(tcp, to, perhaps_fewer(room));
    if (bytes > 0 && on_write)
        on_write(to, (size_t)bytes);
    if (bytes > 0)
        charge_socket_call((size_t)bytes);
    return bytes < 0 ? fail_with((int)-bytes) : bytes;
}

size_t am__finish_sending(int socket)
{
    struct socket *tcp = enter_with(socket);
    tcp_finish(tcp);
    return tcp->state == CONNECTED ? tcp->written + 1 - tcp->acknowledged : 0;
}

void am__acknowledge_now(int socket)
{
    enter_with(socket);
}

void am__reset_on_close(int socket)
{
    enter_with(socket)->resets_on_close = true;
}

void am__close(int descriptor)
{
    close_file(descriptor);
}
