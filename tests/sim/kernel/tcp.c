#include "sim/kernel/tcp.h"

#include <errno.h>
#include <stdlib.h>

#include "os/socket.h"
#include "sim/kernel/cpu_time.h"
#include "sim/kernel/network.h"

#define KEEP_ALIVE_IDLE (2 * AM__SECOND)
#define KEEP_ALIVE_INTERVAL AM__SECOND
#define FIRST_SYN_RETRY AM__SECOND
#define FIRST_RETRY (200 * AM__MILLISECOND)
#define LONGEST_RETRY (120 * AM__SECOND)
#define RETRY_LIMIT (924 * AM__SECOND) /* tcp_retries2, for a socket without a user timeout */

enum packet_kind { SEGMENT, ACKNOWLEDGEMENT, PROBE, RESET };

struct packet {
    struct timer timer;
    enum packet_kind kind;
    struct socket *sender;
    uint64_t start, end, acknowledged;
};

static struct socket *newest;

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static uint64_t stream_end(const struct socket *socket)
{
    return socket->written + socket->is_finishing;
}

static bool has_unacknowledged(const struct socket *socket)
{
    return socket->acknowledged < stream_end(socket);
}

static bool is_cut_off(const struct socket *socket)
{
    return cut_on_link(socket->host, socket->remote_host) >= DROPS ||
           cut_on_link(socket->remote_host, socket->host) >= DROPS;
}

static int64_t time_to_give_up(const struct socket *socket)
{
    if (socket->state == CONNECTED && !has_unacknowledged(socket))
        return socket->last_heard + AM__LONGEST_SILENCE;
    if (!socket->allows_slow_reader)
        return socket->last_progress + AM__LONGEST_SILENCE;
    return socket->last_heard + RETRY_LIMIT;
}

static void set_timer(struct socket *socket)
{
    if (!socket->is_troubled || socket->state == CLOSED) {
        timer_cancel(&socket->timer);
        return;
    }
    int64_t due = socket->retry_at;
    if (socket->state == CONNECTED && !has_unacknowledged(socket))
        for (due = socket->last_heard + KEEP_ALIVE_IDLE; due <= sim_now;)
            due += KEEP_ALIVE_INTERVAL;
    timer_set(&socket->timer, earlier(due, time_to_give_up(socket)));
}

static void note_progress(struct socket *socket)
{
    socket->last_progress = sim_now;
    socket->retry_interval = FIRST_RETRY + 2 * latency_between(socket->host, socket->remote_host);
    socket->retry_at = sim_now + socket->retry_interval;
}

int64_t tcp_silence(struct socket *socket)
{
    if (socket->state == CONNECTED && !socket->is_troubled)
        socket->last_heard = sim_now - (sim_now - socket->last_heard) % KEEP_ALIVE_IDLE;
    return sim_now - socket->last_heard;
}

static void expect_trouble(struct socket *socket)
{
    if (socket->is_troubled)
        return;
    tcp_silence(socket);
    socket->is_troubled = true;
    set_timer(socket);
}

void tcp_notice_cuts(void)
{
    for (struct socket *socket = newest; socket; socket = socket->older)
        if (socket->state == CONNECTED && is_cut_off(socket))
            expect_trouble(socket);
}

static void end_connection(struct socket *socket, int error)
{
    if (socket->state == CLOSED)
        return;
    tcp_silence(socket);
    socket->state = CLOSED;
    socket->error = error;
    set_timer(socket);
    file_changed(&socket->file);
}

static void deliver(void *subject);

static void enter_receivers_link(void *subject)
{
    struct packet *packet = subject;
    const struct socket *sender = packet->sender;
    packet->timer.fire = deliver;
    timer_set(&packet->timer,
              receive_over_link(sender->host, sender->remote_host, packet->end - packet->start));
}

static void send_packet(struct socket *socket, enum packet_kind kind, uint64_t start, uint64_t end)
{
    struct packet *packet = malloc(sizeof *packet);
    CHECK(packet);
    *packet = (struct packet){{enter_receivers_link, packet, 0},          kind, socket, start, end,
                              socket->received + socket->has_received_end};
    timer_set(&packet->timer, send_over_link(socket->host, socket->remote_host, end - start));
}

static void abort_connection(struct socket *socket, int error)
{
    if (socket->state == CONNECTED)
        send_packet(socket, RESET, 0, 0);
    end_connection(socket, error);
}

/* Sends what the peer's window has room for. */
static void transmit(struct socket *socket)
{
    uint64_t window = socket->peer->read + network.buffer_bytes;
    uint64_t end = window < socket->written ? window : stream_end(socket);
    if (socket->state != CONNECTED)
        return;
    while (socket->sent < end) {
        uint64_t start = socket->sent;
        bool splits = network.fragments && one_in(&sim_rng, 4);
        socket->sent = splits ? (uint64_t)random_between((int64_t)start + 1, (int64_t)end) : end;
        send_packet(socket, SEGMENT, start, socket->sent);
    }
    if (socket->sent < stream_end(socket)) /* it probes the window */
        expect_trouble(socket);
    set_timer(socket);
}

static void take_acknowledgement(struct socket *socket, uint64_t position)
{
    socket->last_heard = sim_now;
    socket->soft_error = socket->window_probes = 0;
    if (position > socket->acknowledged) {
        socket->acknowledged = position;
        note_progress(socket);
        if (socket->sent < position || socket->has_lost) /* then what follows is sent again */
            socket->sent = position;
        socket->has_lost = false;
        if (socket->is_troubled)
            transmit(socket);
    }
    if (socket->is_troubled && !has_unacknowledged(socket) && socket->peer->state != CLOSED)
        socket->is_troubled = is_cut_off(socket);
    set_timer(socket);
}

static void take_segment(struct socket *socket, const struct packet *packet)
{
    uint64_t end = am__min(packet->end, socket->peer->written);
    if (packet->start <= socket->received) {
        if (end > socket->received && socket->is_orphan) {
            abort_connection(socket, 0);
            return;
        }
        socket->received = am__max(socket->received, end);
        socket->has_received_end |= packet->end > end;
    }
    send_packet(socket, ACKNOWLEDGEMENT, 0, 0);
}

static bool has_ended_in_order(const struct socket *socket)
{
    return socket->has_received_end && socket->is_finishing && !has_unacknowledged(socket);
}

static void receive_packet(struct socket *socket, const struct packet *packet)
{
    if (packet->kind == RESET) {
        end_connection(socket, socket->has_received_end ? EPIPE : ECONNRESET);
    } else if (socket->state == CLOSED) {
        if (packet->kind != ACKNOWLEDGEMENT)
            send_packet(socket, has_ended_in_order(socket) ? ACKNOWLEDGEMENT : RESET, 0, 0);
    } else if (packet->kind == PROBE) { /* which does not count as hearing from the peer */
        send_packet(socket, ACKNOWLEDGEMENT, 0, 0);
    } else {
        take_acknowledgement(socket, packet->acknowledged);
        if (packet->kind == SEGMENT)
            take_segment(socket, packet);
        if (has_ended_in_order(socket))
            end_connection(socket, 0);
        file_changed(&socket->file);
    }
}

static int error_of(enum cut_kind cut)
{
    return cut == REFUSES    ? ECONNREFUSED
           : cut == NO_HOST  ? EHOSTUNREACH
           : cut == NO_ROUTE ? ENETUNREACH
                             : 0;
}

static void deliver(void *subject)
{
    struct packet *packet = subject;
    struct socket *sender = packet->sender;
    enum cut_kind cut = cut_on_link(sender->host, sender->remote_host);
    if (cut < DROPS)
        receive_packet(sender->peer, packet);
    else
        sender->soft_error = error_of(cut);
    sender->has_lost |= cut >= DROPS && packet->kind == SEGMENT;
    free(packet);
}

static void send_syn(struct socket *socket);

static void give_up(struct socket *socket)
{
    int error = socket->soft_error ? socket->soft_error : ETIMEDOUT;
    if (socket->peer)
        expect_trouble(socket->peer);
    /* Only a failed keep-alive tells the peer. */
    (has_unacknowledged(socket) ? end_connection : abort_connection)(socket, error);
}

static void on_timer(void *subject)
{
    struct socket *socket = subject;
    if (sim_now >= time_to_give_up(socket)) {
        give_up(socket);
        return;
    }
    if (socket->state == CONNECTING || has_unacknowledged(socket)) {
        socket->retry_interval = earlier(2 * socket->retry_interval, LONGEST_RETRY);
        socket->retry_at = sim_now + socket->retry_interval;
    }
    if (socket->state == CONNECTING) {
        send_syn(socket);
    } else {
        socket->sent = socket->acknowledged;
        transmit(socket);
        if (socket->sent == socket->acknowledged) {
            socket->window_probes += has_unacknowledged(socket);
            send_packet(socket, PROBE, 0, 0);
        }
    }
    set_timer(socket);
}

static struct socket *new_socket(struct host *host, struct am__address address)
{
    struct socket *socket = allocate(sizeof *socket);
    *socket = (struct socket){{.ops = &tcp_ops},
                              .host = host,
                              .address = address,
                              .older = newest,
                              .timer = {on_timer, socket, 0},
                              .last_heard = sim_now};
    return newest = socket;
}

struct socket *tcp_find_listener(const struct host *host, int port)
{
    struct socket *listener = host->listeners;
    while (listener && (listener->state != LISTENING || listener->address.port != port))
        listener = listener->next;
    return listener;
}

struct socket *tcp_listen(struct host *host, struct am__address address)
{
    struct socket *listener = new_socket(host, address);
    listener->state = LISTENING;
    listener->next = host->listeners;
    return host->listeners = listener;
}

static void establish(struct socket *socket)
{
    socket->state = CONNECTED;
    socket->last_heard = sim_now;
    socket->is_troubled = is_cut_off(socket);
    set_timer(socket);
    file_changed(&socket->file);
}

static void receive_last_of_handshake(void *subject)
{
    struct socket *socket = subject;
    struct socket *listener = tcp_find_listener(socket->host, socket->address.port);
    if (!listener || socket->peer->state == CLOSED) {
        abort_connection(socket, ECONNRESET);
        return;
    }
    *(listener->backlog ? &listener->backlog_last->next : &listener->backlog) = socket;
    listener->backlog_last = socket;
    file_changed(&listener->file);
}

static void receive_syn_ack(void *subject)
{
    struct socket *socket = subject;
    if (socket->state == CONNECTING && socket->peer)
        establish(socket);
    else if (socket->state == CONNECTING)
        end_connection(socket, socket->soft_error);
}

static bool is_listened_for(const struct socket *socket)
{
    static const uint8_t everywhere[sizeof socket->address.ip];
    const struct socket *listener =
        tcp_find_listener(socket->remote_host, socket->remote_address.port);
    return listener &&
           (!memcmp(listener->address.ip, everywhere, sizeof everywhere) ||
            !memcmp(listener->address.ip, socket->remote_address.ip, sizeof everywhere));
}

/* If the way there and back is open now, the rest of the handshake gets through too. */
static void receive_syn(void *subject)
{
    struct socket *socket = subject;
    int error = error_of(cut_on_link(socket->host, socket->remote_host));
    if (socket->state != CONNECTING || socket->peer || (!error && is_cut_off(socket)))
        return;
    int64_t answered = sim_now + latency_between(socket->remote_host, socket->host);
    call_at(answered, receive_syn_ack, socket);
    if (error || !is_listened_for(socket)) {
        socket->soft_error = error ? error : ECONNREFUSED;
        return;
    }
    struct socket *accepted = socket->peer =
        new_socket(socket->remote_host, socket->remote_address);
    accepted->peer = socket;
    accepted->remote_host = socket->host;
    establish(accepted);
    call_at(answered + latency_between(socket->host, socket->remote_host),
            receive_last_of_handshake, accepted);
}

static void send_syn(struct socket *socket)
{
    call_at(send_over_link(socket->host, socket->remote_host, 0), receive_syn, socket);
}

struct socket *tcp_connect(struct host *host, struct am__address address, struct host *remote_host,
                           struct am__address remote_address)
{
    struct socket *socket = new_socket(host, address);
    socket->state = CONNECTING;
    socket->has_dialed = socket->is_troubled = true;
    socket->remote_host = remote_host;
    socket->remote_address = remote_address;
    socket->last_progress = sim_now;
    socket->retry_interval = FIRST_SYN_RETRY;
    socket->retry_at = sim_now + FIRST_SYN_RETRY;
    send_syn(socket);
    set_timer(socket);
    return socket;
}

/* An error is reported once. */
static int take_error(struct socket *socket, int otherwise)
{
    int error = socket->error;
    socket->error = 0;
    return error ? error : otherwise;
}

static size_t room_to_write(const struct socket *socket)
{
    return network.buffer_bytes -
           am__min(socket->written - am__min(socket->acknowledged, socket->written),
                   network.buffer_bytes);
}

static char *extend_buffer(struct socket *socket, size_t bytes)
{
    size_t unread = socket->written - socket->peer->read;
    if (socket->written - socket->buffered + bytes > socket->room) {
        socket->room = unread ? 2 * (unread + bytes) : bytes;
        char *buffer = malloc(socket->room);
        CHECK(buffer);
        if (unread)
            __real_memcpy(buffer, socket->buffer + (socket->peer->read - socket->buffered), unread);
        free(socket->buffer);
        socket->buffer = buffer;
        socket->buffered = socket->peer->read;
    }
    socket->written += bytes;
    return socket->buffer + (socket->written - bytes - socket->buffered);
}

ssize_t tcp_write(struct socket *socket, const struct iovec *pieces, size_t bytes)
{
    if (socket->state == CLOSED || socket->is_finishing)
        return -take_error(socket, EPIPE);
    if (socket->state == CONNECTING || !room_to_write(socket))
        return -EAGAIN;
    if (!bytes)
        return 0;
    bytes = am__min(bytes, room_to_write(socket));
    if (!has_unacknowledged(socket))
        note_progress(socket);
    char *to = extend_buffer(socket, bytes);
    for (size_t left = bytes; left; pieces++) {
        size_t length = am__min(pieces->iov_len, left);
        if (length)
            __real_memcpy(to + bytes - left, pieces->iov_base, length);
        left -= length;
    }
    transmit(socket);
    return (ssize_t)bytes;
}

/* What came before a reset can still be read. */
ssize_t tcp_read(struct socket *socket, void *to, size_t room)
{
    struct socket *peer = socket->peer;
    if (socket->read == socket->received)
        return socket->has_received_end  ? 0
               : socket->state == CLOSED ? -take_error(socket, 0)
                                         : -EAGAIN;
    size_t bytes = am__min(room, socket->received - socket->read);
    __real_memcpy(to, peer->buffer + (socket->read - peer->buffered), bytes);
    socket->read += bytes;
    if (socket->read == peer->written) {
        free(peer->buffer);
        peer->buffer = NULL;
        peer->room = 0;
    }
    if (peer->sent < stream_end(peer) && !is_cut_off(socket))
        transmit(peer);
    return (ssize_t)bytes;
}

void tcp_finish(struct socket *socket)
{
    if (socket->state == CONNECTING)
        end_connection(socket, ECONNRESET);
    if (socket->state != CONNECTED || socket->is_finishing)
        return;
    if (!has_unacknowledged(socket))
        note_progress(socket);
    socket->is_finishing = true;
    transmit(socket);
}

static void close_socket(struct file *file, struct process *process)
{
    (void)process;
    struct socket *socket = (struct socket *)file;
    socket->is_orphan = true;
    for (struct socket *waiting = socket->backlog; waiting; waiting = waiting->next)
        abort_connection(waiting, 0);
    if (socket->state != CONNECTED || socket->resets_on_close || socket->read < socket->received)
        abort_connection(socket, 0);
    else
        tcp_finish(socket);
}

static uint32_t socket_events(struct file *file)
{
    const struct socket *socket = (struct socket *)file;
    if (socket->state == CLOSED)
        return EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLHUP | (socket->error ? EPOLLERR : 0);
    if (socket->state != CONNECTED)
        return socket->backlog ? EPOLLIN : 0;
    return (socket->read < socket->received ? EPOLLIN : 0) |
           (socket->has_received_end ? EPOLLIN | EPOLLRDHUP : 0) |
           (socket->has_received_end && socket->is_finishing ? EPOLLHUP : 0) |
           (socket->is_finishing || 3 * room_to_write(socket) >= network.buffer_bytes ? EPOLLOUT
                                                                                      : 0);
}

const struct file_ops tcp_ops = {socket_events, close_socket};

void tcp_reset_between(const struct process *one, const struct process *other, int one_in_how_many)
{
    for (struct socket *socket = newest; socket; socket = socket->older) {
        if (socket->state == CONNECTED && socket->file.owner == one &&
            socket->peer->file.owner == other && one_in(&sim_rng, one_in_how_many)) {
            send_packet(socket, RESET, 0, 0);
            send_packet(socket->peer, RESET, 0, 0);
        }
    }
}
