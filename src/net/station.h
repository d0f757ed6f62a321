/* A process's presence on the network: one listener, and one thread that sleeps until a connection
 * or a notice comes. It serves all communicators that descend from one joining, and ends with the
 * last of them. Data does not pass through it: callers use their own sockets. */
#ifndef AM_NET_STATION_H
#define AM_NET_STATION_H

#include "link/far.h"
#include "net/module.h"
#include "net/porter.h"
#include "net/post.h"

struct am__contact {
    struct am__addresses addresses;
    bool reached; /* at the one address that is left */
    bool dialing; /* for notices */
    int refusals; /* of calls for data, while its notices still flow */
    struct am__post post;
    int fate, error;  /* once it has gone */
    int64_t announce; /* when to say so; 0 once that is done */
};

struct am__station {
    struct am__network network;
    struct am__porter porter;
    struct am__module module;
    int self, size;
    struct am__contact *contacts; /* by process */

    pthread_mutex_t lock; /* all of this, the porter, and the notices of every link */
    struct am__link *links;
    int holders;
    int epoll, nudge;
    pthread_t thread;
    bool running;
    int64_t next_silence_check;
    int64_t closing; /* when the thread must end at the latest; 0 until then */
};

/* Joining makes it, uses its porter, fills in the contacts' addresses, starts it, and drops it. */
am_status am__station_create(int self, int size, const char *secret, uint64_t identity,
                             struct am__station **result);
am_status am__station_start(struct am__station *station);
void am__station_drop(struct am__station *station);

/* The rest is private to the station's own files, and needs the lock. */

enum am__event { AM__NUDGED, AM__PORTER_EVENT, AM__POST_EVENT, AM__WIRE_EVENT };

static inline uint64_t am__tag(enum am__event event, uint64_t value)
{
    return (value & ~(UINT64_C(3) << 62)) | (uint64_t)event << 62;
}

static inline uint64_t am__post_tag(int process)
{
    return am__tag(AM__POST_EVENT, 2 * (uint64_t)process);
}

void am__nudge(struct am__station *station);
struct am__link *am__find_link(const struct am__station *station, uint64_t id);
/* A process's rank in a link, or -1 if it is no member. */
int am__rank_of_process(const struct am__link *link, int process);

/* In gossip.c. */
void am__befriend(struct am__station *station, int process);
void am__befriend_neighbours(struct am__station *station, const struct am__link *link);
void am__spread(struct am__station *station, struct am__link *link, struct am__notice *notice);
void am__read_post(struct am__station *station, int process, int index);
void am__lose_contact(struct am__station *station, int process, int fate, int error);
/* Both return when they are next due. */
int64_t am__drop_silent_contacts(struct am__station *station, int64_t now);
int64_t am__announce_losses(struct am__station *station, int64_t now);

/* In calls.c. */
extern const struct am__porter_ops am__station_porter;
void am__fail_links(struct am__station *station, int error);
void am__dial_wire(struct am__station *station, struct am__wire *wire);

#endif
