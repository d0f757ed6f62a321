/* The all-gather that ranks join through when the program brings none: each calls rank 0 over TCP,
 * which collects their cards and sends all of them back. */
#pragma once

#include "bootstrap/door.h"
#include "bootstrap/settings.h"
#include "net/connection_manager.h"

struct am__star {
    const struct am__bootstrap_config *config;
    struct am__connection_manager *manager;
    int64_t deadline;
    int sockets[AM_MAX_RANKS]; /* by rank, or -1 */
    int present;
    struct am__address hub, own; /* the ends of this rank's connection to rank 0 */
    am_status status;
    struct am__text failure;
    struct am__door door; /* for ranks that take the job to be on one host; it may be closed */
    bool exited;          /* this is a launcher, whose rank ended with `wait_status` */
    int wait_status;
    bool told[AM_MAX_RANKS]; /* of the failure */
};

/* Rank 0 must be listening. Returns once it has all ranks, or this rank has rank 0. */
am_status am__star_open(struct am__star *star, const struct am__bootstrap_config *config,
                        struct am__connection_manager *manager, int64_t deadline);
am_status am__star_gather(struct am__star *star, const void *card, void *cards, size_t bytes);

/* With a bad status, rank 0 tells the others this thread's message. */
void am__star_close(struct am__star *star, am_status status);

/* As am__tell_of_exit and am__stand_in. For the second, the porter must be listening. */
void am__star_tell_of_exit(const struct am__bootstrap_config *config,
                           struct am__connection_manager *manager, int wait_status);
void am__star_stand_in(const struct am__bootstrap_config *config,
                       struct am__connection_manager *manager, am_status status);
