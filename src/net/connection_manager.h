/* The connection manager: accepts and dials a process's TCP connections, and takes each through its
 * handshake. Many are under way at once, so a silent or garbled peer delays nobody. One thread at a
 * time may use it. */
#pragma once

#include "net/handshake.h"
#include "os/socket.h"
#include "transport/tls_session.h"
#include "util/list.h"

/* A connection on which both ends have proved the secret. */
struct am__new_connection {
    int socket;
    struct am__tls *tls; /* NULL without encryption; the owner's to close, like the socket */
    bool dialed;
    int process; /* at the other end */
    struct am__connect_params params;
    struct am__address address;  /* that worked, if it was dialed */
    uint64_t own_tag, their_tag; /* random, and known to both ends */
};

/* A round of attempts on all addresses that came to nothing. This thread's error says why. */
struct am__dial_failure {
    int process;
    struct am__connect_params params;
    int status; /* a verdict's, AM_ERR_MISMATCH for another secret or version, or AM__NOT_YET */
    int error;  /* else: an errno; ECONNREFUSED if some address had no such process */
    int first_error; /* the errno at the likeliest address */
    int64_t since;   /* when the dial began, or the process last answered */
};

struct am__cm_ops {
    /* Gives a verdict. With AM_OK, `arrived` follows at once, if both ends agree on encryption. */
    int (*admit)(void *owner, const struct am__connect_params *params);
    void (*arrived)(void *owner, const struct am__new_connection *made);
    /* Returns whether to dial again, after a pause. */
    bool (*dial_failed)(void *owner, const struct am__dial_failure *failure);
};

struct am__connection_manager {
    const struct am__cm_ops *ops;
    void *owner;
    struct am__key key;
    struct am__tls_context tls;
    uint64_t identity;
    uint64_t job; /* that its dials name, once the ranks have met */
    int poller;   /* readable when there is work */
    int listener;
    bool saw_wrong_secret;
    int accept_error; /* for the owner to clear */
    int64_t paused_until;
    struct am__node dials, incoming;
    int incoming_count;
    /* Ranks that may dial at once. With room for fewer, they would push each other out for ever. */
    int most_callers;
};

am_status am__cm_open(struct am__connection_manager *manager, const char *secret, bool encrypts,
                      uint64_t identity);
/* Gives up any earlier listener. */
am_status am__cm_listen(struct am__connection_manager *manager, struct am__address *address,
                        int last_port);
void am__cm_close(struct am__connection_manager *manager);

static inline bool am__cm_encrypts(const struct am__connection_manager *manager)
{
    return manager->tls.module;
}

/* False if out of memory. Nothing happens before the next step. */
bool am__cm_dial(struct am__connection_manager *manager, int process,
                 const struct am__addresses *addresses, const struct am__connect_params *params);

/* Does what can be done, and returns when to be called again at the latest. */
int64_t am__cm_step(struct am__connection_manager *manager);
