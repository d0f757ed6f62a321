/* A model of Linux's TCP, with the options that os/socket.c sets. The kernel's part goes on while
 * a process is stopped, and after it has closed the socket. Left out are congestion control,
 * delayed acknowledgements and the delay of window updates. */
#pragma once

#include <sys/uio.h>

#include "os/address.h"
#include "sim/kernel/file.h"

struct socket {
    struct file file;
    enum { LISTENING, CONNECTING, CONNECTED, CLOSED } state;
    struct host *host, *remote_host;
    struct am__address address, remote_address;
    struct socket *peer;
    struct socket *next; /* among a host's listeners, or in one's backlog */
    struct socket *backlog, *backlog_last;
    struct socket *older; /* among all */
    bool has_dialed, is_orphan, resets_on_close, allows_slow_reader;
    int error, soft_error; /* the second replaces ETIMEDOUT */

    /* Positions in the outgoing stream, where its end counts as a byte. The buffer holds the bytes
     * from `buffered` to `written`, and the peer reads them there. */
    uint64_t buffered, acknowledged, sent, written;
    char *buffer;
    size_t room;
    bool is_finishing;
    /* Positions in the incoming stream. */
    uint64_t read, received;
    bool has_received_end;

    /* The timer runs only for a socket that may have lost a packet. For the others, the effect of
     * keep-alive probes is computed when someone asks. */
    bool is_troubled;
    bool has_lost;     /* a segment, since the last acknowledgement */
    int window_probes; /* unanswered */
    struct timer timer;
    int64_t last_heard, last_progress, retry_at, retry_interval;

    enum traffic_kind traffic_kind;
    bool is_mid_message;
    bool encrypts;
    int packets; /* of its handshake, sent so far */
};

extern const struct file_ops tcp_ops;

struct socket *tcp_find_listener(const struct host *host, int port);
struct socket *tcp_listen(struct host *host, struct am__address address);
struct socket *tcp_connect(struct host *host, struct am__address address, struct host *remote_host,
                           struct am__address remote_address);

/* These two give a count of bytes, or an errno negated. */
ssize_t tcp_write(struct socket *socket, const struct iovec *pieces, size_t bytes);
ssize_t tcp_read(struct socket *socket, void *to, size_t room);
void tcp_finish(struct socket *socket);
int64_t tcp_silence(struct socket *socket);

/* Starts the timers of the connections that a new cut crosses. */
void tcp_notice_cuts(void);
/* As a firewall does, to both ends of each connection between two processes, with some chance. */
void tcp_reset_between(const struct process *one, const struct process *other, int one_in_how_many);
