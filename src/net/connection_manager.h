/* Makes and takes a process's connections, and sees each through its handshake. Many are under way
 * at once, so a silent or garbled caller delays nobody. One thread at a time may use it. */
#pragma once

#include "net/address.h"
#include "net/handshake.h"
#include "os/clock.h"
#include "util/list.h"

/* How long a peer's kernel may leave a connection unanswered before the peer is unreachable. */
#define AM__LONGEST_SILENCE (8 * AM__SECOND)

/* A connection on which both ends have proved the secret. */
struct am__visit {
    int socket;
    bool dialed;
    int process; /* at the other end */
    struct am__purpose purpose;
    struct am__address address;  /* that worked, if it was dialed */
    uint64_t own_tag, their_tag; /* random, and known to both ends */
};

/* A round of attempts on all addresses that came to nothing. This thread's message says why. */
struct am__rebuff {
    int process;
    struct am__purpose purpose;
    int status; /* a verdict's, AM_ERR_MISMATCH for another secret or version, or AM__NOT_YET */
    int error;  /* else: an errno; ECONNREFUSED if some address had no such process */
};

struct am__porter_ops {
    /* Gives a verdict. With AM_OK, `arrived` follows at once. */
    int (*admit)(void *owner, const struct am__purpose *purpose);
    void (*arrived)(void *owner, const struct am__visit *visit);
    /* Returns whether to dial again, after a pause. */
    bool (*rebuffed)(void *owner, const struct am__rebuff *rebuff);
};

struct am__porter {
    const struct am__porter_ops *ops;
    void *owner;
    struct am__key key;
    uint64_t identity;
    int epoll; /* readable when there is work */
    int listener;
    bool saw_wrong_secret;
    int accept_error; /* for the owner to clear */
    int64_t deaf_until;
    struct am__node dials, callers;
    int caller_count;
};

am_status am__porter_open(struct am__porter *porter, const char *secret, uint64_t identity);
/* Gives up any earlier listener. */
am_status am__porter_listen(struct am__porter *porter, struct am__address *address, int last_port);
void am__porter_close(struct am__porter *porter);

/* False if out of memory. Nothing happens before the next step. */
bool am__porter_dial(struct am__porter *porter, int process, const struct am__addresses *addresses,
                     const struct am__purpose *purpose);

/* Does what can be done, and returns when to be called again at the latest. */
int64_t am__porter_step(struct am__porter *porter);
