/* How the ranks of one host get the job's shared memory. Rank 0 listens on a Unix socket that is
 * named after the job. Each other rank connects, says who it is, and is sent the descriptor. */
#pragma once

#include "bootstrap/settings.h"
#include "fault/failure_state.h"
#include "os/socket.h"

enum { AM__MOST_CLIENTS = 64 };

struct am__descriptor_server {
    const struct am__bootstrap_config *config;
    /* One of these is set. A server with no memory to hand out refuses every client, with the error
     * if there is one; it catches ranks that wrongly take the job to be on one host. */
    struct am__link *link;
    am__first_error *error;

    int attached; /* clients that were admitted and have hung up */
    bool taken[AM_MAX_RANKS];
    int socket_count; /* the listener, then clients */
    struct pollfd sockets[1 + AM__MOST_CLIENTS];
    int ranks[1 + AM__MOST_CLIENTS]; /* of admitted clients; else 0 */
    int64_t next_check;              /* for ranks that have left without connecting */
};

/* `config`, and `link` or `error`, must be set, and the rest zero. */
am_status am__server_open(struct am__descriptor_server *server);
/* Waits until a time at the latest, and answers clients. One that contradicts the job fails it. */
void am__server_step(struct am__descriptor_server *server, int64_t until);
void am__server_close(struct am__descriptor_server *server);

/* The client: asks rank 0 for the job's memory, and attaches to it. */
am_status am__request_segment(const struct am__bootstrap_config *config, int64_t deadline,
                              struct am__link *link);
/* For a rank that connects to rank 0 over the network: fails if rank 0 waits here instead. */
am_status am__check_no_server(const struct am__bootstrap_config *config);

/* While a rank of a multi-host job joins, it listens on a Unix socket of this name. Who can connect
 * to it shares its host, and can tell when it has left. */
#define AM__BEACON_NAME(identity) am__beacon_name(identity, (char[32]){0})
const char *am__beacon_name(uint64_t identity, char name[32]);

/* Gives this thread's error to every rank of the link that is still joining. */
static inline void am__fail_join(struct am__link *link, am_status status)
{
    am__report_failure(link, status, 0, "", 0);
}

/* These errors are the TCP all-gather's too. The second is rank 0's check of what a rank, or its
 * proxy, says of it. */
#define am__fail_lost(rank) am__fail(AM_ERR_DEAD, "rank %d failed or exited while joining", rank)
am_status am__check_member(const struct am__bootstrap_config *config, int rank, int size,
                           struct am__rank_exit exit, bool is_duplicate);
