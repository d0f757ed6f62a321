/* How ranks on one host come by the job's shared memory: each knocks at rank 0's socket, says who
 * it is, and is handed the descriptor. */
#pragma once

#include <poll.h>

#include "bootstrap/settings.h"
#include "transport/link.h"

enum { AM__MOST_CALLERS = 64 };

struct am__door {
    const struct am__bootstrap_config *config;
    struct am__link *link; /* NULL if there is no memory to hand out: then all are refused */
    int admitted;          /* and seen to take their place; rank 0 included */
    bool taken[AM_MAX_RANKS];
    int socket_count; /* the listener, then callers */
    struct pollfd sockets[1 + AM__MOST_CALLERS];
    int ranks[1 +
              AM__MOST_CALLERS]; /* of callers that have been let in, and are attaching; else 0 */
    int64_t next_check;          /* for ranks that have left without calling */
    am_status status;            /* without a link: what all are told, once there is a failure */
    struct am__text refusal;
};

/* Without a link it is for a rank 0 that listens on the network. A member that calls here instead
 * sets the door's status. */
am_status am__door_open(struct am__door *door, const struct am__bootstrap_config *config,
                        struct am__link *link);
/* Answers those who call within `patience`. A caller that contradicts the job fails the link. */
void am__door_serve(struct am__door *door, int64_t patience);
void am__door_close(struct am__door *door);

/* Asks rank 0 for the job's memory, and attaches to it. */
am_status am__knock(const struct am__bootstrap_config *config, int64_t deadline,
                    struct am__link *link);

/* For a rank that calls rank 0 over the network: fails if rank 0 waits here instead. */
am_status am__check_no_door(const struct am__bootstrap_config *config);

/* As am__tell_of_exit and am__stand_in, at rank 0's socket. */
void am__door_tell_of_exit(const struct am__bootstrap_config *config, int wait_status);
void am__door_stand_in(const struct am__bootstrap_config *config, am_status status);
