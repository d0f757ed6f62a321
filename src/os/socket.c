#include "os/socket.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "os/descriptor.h"

enum { IDLE_SECONDS = 2 }; /* before the first keep-alive probe; then one goes each second */

/* Held from opening to recording, so that no fork falls between them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *is_ours;
static int known;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    for (int descriptor = 0; descriptor < known; descriptor++) {
        if (is_ours[descriptor])
            close(descriptor);
        is_ours[descriptor] = false;
    }
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, close_in_child);
}

static bool make_room(int descriptor)
{
    int count = 2 * descriptor + 64;
    bool *grown = realloc(is_ours, (size_t)count);
    if (grown) {
        memset(grown + known, 0, (size_t)(count - known));
        is_ours = grown;
        known = count;
    }
    return grown;
}

static int record_and_unlock(int descriptor)
{
    descriptor = am__avoid_standard_streams(descriptor);
    int cause = errno;
    if (descriptor >= known && !make_room(descriptor)) {
        close(descriptor);
        descriptor = -1;
        cause = ENOMEM;
    }
    if (descriptor >= 0)
        is_ours[descriptor] = true;
    drop_lock();
    errno = cause;
    return descriptor;
}

static bool is_wanted(const struct ifaddrs *entry, int family, const char *name,
                      struct am__address *address)
{
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != family || !(entry->ifa_flags & IFF_UP))
        return false;
    char ip[INET6_ADDRSTRLEN];
    *address = am__from_sockaddr(entry->ifa_addr);
    am__ip_text(address, ip);
    bool link_local = address->ip[0] == 0xFE && (address->ip[1] & 0xC0) == 0x80;
    return !link_local && (*name ? !strcasecmp(name, entry->ifa_name) || !strcasecmp(name, ip)
                                 : !am__is_loopback(address));
}

am_status am__find_interfaces(const char *name, int port, struct am__addresses *addresses)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return am__fail_errno("cannot list the network interfaces");
    struct am__address address;
    bool found = false;
    for (int pass = 0; pass < 2; pass++) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            if (!is_wanted(entry, pass ? AF_INET6 : AF_INET, name, &address))
                continue;
            address.port = (uint16_t)port;
            am__add_address(addresses, address);
            found = true;
        }
    }
    freeifaddrs(entries);
    if (!*name)
        am__add_address(addresses, am__ipv4(INADDR_LOOPBACK, port));
    else if (!found)
        return am__fail(
            AM_ERR_ARGUMENT,
            "no interface that is up has the name or address \"%s\" (ALLMESH_INTERFACE)", name);
    return AM_OK;
}

static void set(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

/* SO_REUSEADDR also lets a listener bind a port that a connecting socket happens to be given. */
static int open_socket(int family)
{
    take_lock();
    int result = record_and_unlock(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (result >= 0)
        set(result, SOL_SOCKET, SO_REUSEADDR, 1);
    return result;
}

static bool is_everywhere(const struct am__address *address)
{
    return memcmp(address->ip, &in6addr_any, sizeof address->ip) == 0;
}

static int listen_at(const struct am__address *address)
{
    struct sockaddr_storage name;
    socklen_t length = am__to_sockaddr(address, &name);
    int listener = open_socket(name.ss_family);
    if (listener < 0)
        return -1;
    if (is_everywhere(address))
        set(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener, (struct sockaddr *)&name, length) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    am__close(listener);
    return -1;
}

am_status am__listen(struct am__address *address, int last_port, int *listener)
{
    int first_port = address->port;
    while ((*listener = listen_at(address)) < 0) {
        if (errno == EAFNOSUPPORT && is_everywhere(address))
            *address = am__ipv4(INADDR_ANY, address->port);
        else if (errno == EADDRINUSE && address->port < last_port)
            address->port++;
        else if (last_port)
            return am__fail_errno("cannot listen on a port from %d to %d (ALLMESH_PORTS)",
                                  first_port, last_port);
        else
            return am__fail_errno("cannot listen on %s",
                                  am__address_text(address, (char[AM__ADDRESS_TEXT_BYTES]){0}));
    }
    address->port = am__local_address(*listener).port;
    return AM_OK;
}

bool am__port_is_taken(int port)
{
    struct sockaddr_storage name;
    struct am__address address = am__ipv4(INADDR_LOOPBACK, port);
    socklen_t length = am__to_sockaddr(&address, &name);
    int socket = open_socket(AF_INET);
    bool taken = bind(socket, (struct sockaddr *)&name, length) != 0 && errno == EADDRINUSE;
    am__close(socket);
    return taken;
}

static int keep_alive(int socket)
{
    if (socket < 0)
        return -1;
    set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set(socket, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
    set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, AM__LONGEST_SILENCE / AM__MILLISECOND);
    return socket;
}

int am__accept(int listener)
{
    take_lock();
    return keep_alive(
        record_and_unlock(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

int am__tcp_connect(const struct am__address *address)
{
    struct sockaddr_storage name;
    socklen_t length = am__to_sockaddr(address, &name);
    int socket = keep_alive(open_socket(name.ss_family));
    if (socket < 0)
        return -1;
    if (connect(socket, (struct sockaddr *)&name, length) == 0 || errno == EINPROGRESS) {
        /* With nobody listening there, TCP can connect a socket to itself. */
        struct am__address own = am__local_address(socket);
        if (memcmp(&own, address, sizeof own) != 0)
            return socket;
        errno = ECONNREFUSED;
    }
    am__close(socket);
    return -1;
}

/* The probes stay, or a firewall might forget an idle connection. */
void am__allow_slow_reader(int socket)
{
    set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    set(socket, IPPROTO_TCP, TCP_KEEPCNT, AM__LONGEST_SILENCE / AM__SECOND - IDLE_SECONDS);
}

int64_t am__tcp_silence(int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    /* A reader's full window is probed ever more rarely, and it is enough that it answers. */
    if (info.tcpi_backoff && !info.tcpi_unacked && info.tcpi_probes < 2)
        return 0;
    return (int64_t)am__min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * AM__MILLISECOND;
}

int64_t am__tcp_round_trip(int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_min_rtt ? info.tcpi_min_rtt * AM__MICROSECOND : AM__NEVER;
}

struct am__address am__local_address(int socket)
{
    struct sockaddr_storage name = {0};
    getsockname(socket, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    return am__from_sockaddr((struct sockaddr *)&name);
}

ssize_t am__send_some(int socket, const void *data, size_t bytes)
{
    return send(socket, data, bytes, MSG_NOSIGNAL);
}

ssize_t am__send_pieces(int socket, const struct iovec *pieces, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    return count == 1 ? am__send_some(socket, pieces->iov_base, pieces->iov_len)
                      : sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t am__receive_some(int socket, void *to, size_t room)
{
    return recv(socket, to, room, 0);
}

size_t am__finish_sending(int socket)
{
    int unacknowledged = 0;
    if (shutdown(socket, SHUT_WR) != 0 || ioctl(socket, TIOCOUTQ, &unacknowledged) != 0)
        return 0;
    return (size_t)unacknowledged;
}

void am__acknowledge_now(int socket)
{
    set(socket, IPPROTO_TCP, TCP_QUICKACK, 1);
}

void am__reset_on_close(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

int am__open_poller(void)
{
    take_lock();
    return record_and_unlock(epoll_create1(EPOLL_CLOEXEC));
}

int am__open_wakeup(void)
{
    take_lock();
    return record_and_unlock(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void am__close(int descriptor)
{
    if (descriptor < 0)
        return;
    int cause = errno;
    take_lock();
    if (descriptor < known)
        is_ours[descriptor] = false;
    close(descriptor);
    drop_lock();
    errno = cause;
}

bool am__poller_set(int poller, int descriptor, uint32_t events, uint64_t tag)
{
    struct epoll_event event = {events, {.u64 = tag}};
    return epoll_ctl(poller, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
           epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void am__poller_remove(int poller, int descriptor)
{
    epoll_ctl(poller, EPOLL_CTL_DEL, descriptor, NULL);
}

/* Closing alone would leave it in the set while a child that is being forked still holds it. */
void am__close_polled(int poller, int descriptor)
{
    int cause = errno;
    am__poller_remove(poller, descriptor);
    errno = cause;
    am__close(descriptor);
}

/* Rounded up, and at most an hour. */
static int milliseconds_until(int64_t time)
{
    int64_t left = time ? (time - am__now() + AM__MILLISECOND - 1) / AM__MILLISECOND : 0;
    return left < 0 ? 0 : left < 3600000 ? (int)left : 3600000;
}

int am__poller_wait(int poller, struct epoll_event *events, int room, int64_t until)
{
    return epoll_wait(poller, events, room, milliseconds_until(until));
}

int am__poll(struct pollfd *descriptors, int count, int64_t until)
{
    int64_t left = until - am__now();
    struct timespec timeout = am__timespec(left > 0 ? left : 0);
    return ppoll(descriptors, (nfds_t)count, &timeout, NULL);
}

void am__raise_wakeup(int wakeup)
{
    eventfd_write(wakeup, 1);
}

void am__clear_wakeup(int wakeup)
{
    eventfd_read(wakeup, &(eventfd_t){0});
}
