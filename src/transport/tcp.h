/* TCP sockets, and streams over them. */
#pragma once

#include "net/address.h"
#include "transport/stream.h"

/* Has the kernel fail the socket when the other kernel stops answering. That tells a cut link from
 * a rank that computes or is stopped, which no heartbeat of a thread's could. */
void am__tcp_watch(int socket);
/* Of a watched socket: how long the other end's kernel has not answered. */
int64_t am__tcp_silence(int socket);
void am__tcp_reset_on_close(int socket);

/* Starts to connect, watched. Gives -1 and sets errno on failure. */
int am__tcp_connect(const struct am__address *address);

/* Takes over the socket, on failure too. Arming puts it in the epoll set once, under the tag. */
struct am__stream *am__tcp_stream(int socket, int epoll, uint64_t tag);
