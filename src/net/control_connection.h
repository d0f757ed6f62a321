/* The control connection between this process and one other, which carries control messages. Both
 * may dial at once, so it can have two sockets; messages go out on the first. Its end is how a
 * process's end is seen. */
#pragma once

#include "fault/control_message.h"
#include "transport/tls_session.h"

struct am__control_connection {
    int sockets[2];
    struct am__tls *tls[2]; /* NULL without encryption */
    int count;
    int64_t muted; /* since when, or 0 */
    bool hung_up;  /* the other end has closed a socket */
    int error;     /* that a send met */
    /* For each socket, the start of a message that is not whole yet; else NULL and 0. */
    struct {
        char *bytes;
        size_t known;
    } partial[2];
    char *outgoing;
    size_t queued, room;
};

/* Events come under tag + the socket's index. Takes over socket and session, on failure too. */
bool am__control_add(struct am__control_connection *control, int socket, struct am__tls *tls,
                     int poller, uint64_t tag);
void am__control_close(struct am__control_connection *control, int poller);

/* Stops the events of one socket, which has ended. */
void am__control_mute(struct am__control_connection *control, int index, int poller);

/* Sends what it can, and keeps the rest for am__control_flush. */
void am__control_send(struct am__control_connection *control,
                      const struct am__control_message *message, int poller, uint64_t tag);
void am__control_flush(struct am__control_connection *control, int poller, uint64_t tag);

/* Reads the next whole control message and returns 0, or returns an errno: EAGAIN, or why the
 * connection has ended, which is ESHUTDOWN if the other end closed it, and EBADMSG if encrypted
 * bytes were altered. */
int am__control_receive(struct am__control_connection *control, int index,
                        struct am__control_message *message);
