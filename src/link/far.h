/* The part of a link that reaches other hosts. Such a link still shares a segment with the ranks
 * on its own host; the network keeps that segment's records of the others up to date. */
#ifndef AM_LINK_FAR_H
#define AM_LINK_FAR_H

#include "link/link.h"
#include "link/notice.h"

enum { AM__HOST_NAME_BYTES = 64 };

struct am__seat {
    int process; /* the rank that it joined as, by which the network knows it */
    int host;    /* the same for ranks that share memory; below AM_MAX_RANKS */
    int pid;
    char host_name[AM__HOST_NAME_BYTES];
};

struct am__network {
    const struct am__network_ops *ops;
    const char *name;
};

/* None of these blocks for long, and any thread may call them. */
struct am__network_ops {
    /* From enrolling to withdrawing, the network connects the link's wires and brings it notices.
     */
    void (*enrol)(struct am__network *network, struct am__link *link);
    void (*withdraw)(struct am__network *network, struct am__link *link);
    /* Sooner or later calls am__connect, here and at the other end, unless the peer is gone. */
    void (*dial)(struct am__network *network, struct am__wire *wire);
    /* Makes sure that this very rank hears of the peer's end. */
    void (*watch)(struct am__network *network, struct am__link *link, int peer);
    /* Completes the notice with am__compose, and if it is news, brings it to every other rank. */
    void (*tell)(struct am__network *network, struct am__link *link, struct am__notice *notice);
    /* Optional. */
    struct am__transport (*transport)(struct am__network *network, int process);
};

/* What a communicator that spans hosts is made from. */
struct am__span {
    struct am__network *network;
    const struct am__seat *seats;
};

enum { AM__WIRES_PER_PEER = 4 };

struct am__far {
    struct am__network *network;
    struct am__seat *seats;
    struct am__wire *wires;
    struct am__wire *used;
    int unflushed[AM__LANES];
    struct am__heard heard;
    _Atomic int estranged;          /* 1 + a lower rank whose connection with this one is lost */
    struct am__link *next_enrolled; /* the network's to use */
    bool enrolled;
};

am_status am__far_create(struct am__link *link, const struct am__span *span);

/* Once the link lies where it will stay. */
void am__far_enrol(struct am__link *link);
void am__far_destroy(struct am__link *link);

/* For the network, as it withdraws a link: the streams are its own. */
void am__close_wires(struct am__link *link);

/* The wire that a peer's dialing opens, or NULL if it is not the peer's to open, or is open. */
struct am__wire *am__wire_dialed_by(struct am__link *link, int peer, int lane);
void am__connect(struct am__wire *wire, struct am__stream *stream);

/* For the network, at each event of a link's streams: takes in what ranks that have left are still
 * sending, and wakes the link's rank. */
void am__absorb_from_leavers(struct am__link *link);

/* Returns whether a wire that was behind has caught up. */
bool am__flush_lane(struct am__link *link, enum am__lane lane);

/* Before a sleep: has the link's bell rung when a stalled wire can move. */
void am__arm_wires(struct am__link *link);

/* Fails the link if a wire that it needs has long ended, with no word of why. */
void am__check_wires(struct am__link *link, int64_t now);

static inline void am__watch_peer(struct am__link *link, int peer)
{
    link->far->network->ops->watch(link->far->network, link, peer);
}

/* Its name is never NULL. */
struct am__transport am__transport_to(const struct am__link *link, int peer);

static inline const char *am__link_name(const struct am__link *link, int peer)
{
    return link->far && (peer < 0 || am__is_far(link, peer)) ? link->far->network->name : "memory";
}

#endif
