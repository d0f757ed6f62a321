/* The all-gather that bootstrap uses when the program brings none. Every rank connects to rank 0,
 * the root, over TCP. Each time, the root collects one message from each and sends all back. */
#pragma once

#include "bootstrap/descriptor_server.h"
#include "net/connection_manager.h"

#define AM__WRONG_SECRET_HINT "; a caller had another secret (ALLMESH_SECRET)"

struct am__tcp_gather {
    const struct am__bootstrap_config *config;
    struct am__connection_manager *manager;
    int64_t deadline;
    int sockets[AM_MAX_RANKS];         /* by rank, or -1 */
    struct am__tls *tls[AM_MAX_RANKS]; /* NULL without encryption */
    int present;                       /* ranks, this one included */
    struct am__address root, own;      /* the ends of this rank's connection to the root */
    am__first_error error;
    bool told[AM_MAX_RANKS];             /* of the error */
    struct am__text dial_error;          /* why the root could not be reached, so far */
    struct am__descriptor_server server; /* for ranks that take the job to be on one host */
};

/* The root must be listening. Returns once it has all ranks, or this rank has the root. */
am_status am__tcp_gather_open(struct am__tcp_gather *tcp, const struct am__bootstrap_config *config,
                              struct am__connection_manager *manager);
am_status am__tcp_all_gather(struct am__tcp_gather *tcp, const void *own, void *all, size_t bytes);
/* With a bad status, the root sends the others this thread's error. */
void am__tcp_gather_close(struct am__tcp_gather *tcp, am_status status);
