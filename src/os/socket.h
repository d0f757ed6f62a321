/* TCP sockets, and pollers (epoll sets) to wait for them. All descriptors are non-blocking, and a
 * forked child closes them, or it would keep a dead parent's connections open. Unless it says
 * otherwise, a function gives -1 and sets errno on failure. */
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/uio.h>

#include "os/address.h"
#include "os/clock.h"

/* How long a peer's kernel may leave a connection unanswered before the peer is unreachable. */
#define AM__LONGEST_SILENCE (8 * AM__SECOND)

/* Adds the addresses of this host's interfaces, or of the one with a given name or address, but for
 * link-local ones. Without a name, loopback comes last. */
am_status am__find_interfaces(const char *name, int port, struct am__addresses *addresses);

/* Listens on the first free port from address->port to `last_port`, and sets address->port. */
am_status am__listen(struct am__address *address, int last_port, int *listener);
/* Whether a program listens on a port of IPv4's loopback. Asking does not disturb it. */
bool am__port_is_taken(int port);

/* The kernel fails these sockets when the other kernel stops answering. That tells a cut link from
 * a rank that computes or is stopped, which no heartbeat of a thread's could. */
int am__accept(int listener);
int am__tcp_connect(const struct am__address *address); /* only starts to */
/* For a socket whose reader may be slow: unacknowledged data alone then no longer fails it. */
void am__allow_slow_reader(int socket);
/* How long the other end's kernel has not answered. */
int64_t am__tcp_silence(int socket);
/* The shortest that the kernel has seen lately; very long if it has seen none. */
int64_t am__tcp_round_trip(int socket);
struct am__address am__local_address(int socket);

/* As send, sendmsg and recv, but none raises SIGPIPE. */
ssize_t am__send_some(int socket, const void *data, size_t bytes);
ssize_t am__send_pieces(int socket, const struct iovec *pieces, int count);
ssize_t am__receive_some(int socket, void *to, size_t room);

/* Ends the sending. Gives the bytes that the other host has yet to acknowledge, where the end
 * counts as one; 0 if the connection has broken. */
size_t am__finish_sending(int socket);
void am__acknowledge_now(int socket);
void am__reset_on_close(int socket);
void am__close(int descriptor); /* -1 is fine; keeps errno */

int am__open_poller(void);
/* Adds a descriptor or changes its entry; removes it; and closes one that may have an entry. */
bool am__poller_set(int poller, int descriptor, uint32_t events, uint64_t tag);
void am__poller_remove(int poller, int descriptor);
void am__close_polled(int poller, int descriptor);
/* Both wait until a time of am__now at the latest, and give the number that are ready. */
int am__poller_wait(int poller, struct epoll_event *events, int room, int64_t until);
int am__poll(struct pollfd *descriptors, int count, int64_t until);

/* A descriptor that is readable from when it is raised until it is cleared. */
int am__open_wakeup(void);
void am__raise_wakeup(int wakeup);
void am__clear_wakeup(int wakeup);
