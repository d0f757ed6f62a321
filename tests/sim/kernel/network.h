/* The links between simulated hosts: how long a packet takes, and whether it gets through. */
#pragma once

#include "sim/kernel/process.h"

/* Each link's latency and bandwidth lie between these bounds, as the seed decides. */
extern struct network {
    int64_t least_latency, most_latency;
    int64_t least_bandwidth, most_bandwidth; /* bytes in a second */
    size_t buffer_bytes;                     /* of a socket, for each direction */
    bool fragments;                          /* reads, writes and segments are often short */
} network;

enum cut_kind {
    NO_CUT,
    REFUSES,  /* a firewall rejects new connections, and lets the old ones be */
    DROPS,    /* silently */
    NO_HOST,  /* a router drops, and answers that the host is unreachable */
    NO_ROUTE, /* the sender's own kernel knows */
};

/* Stops the packets from some hosts to some others, but never those within a host. */
struct cut {
    enum cut_kind kind;
    bool is_one_way;
    bool from[AM_MAX_RANKS], to[AM_MAX_RANKS];
    struct cut *next;
};

/* These take a cut, or the last a host, and suit call_at. */
void begin_cut(void *subject);
void end_cut(void *subject);
/* Its kernel answers no more, and its processes are killed. */
void remove_host(void *subject);

enum cut_kind cut_on_link(const struct host *from, const struct host *to);
int64_t latency_between(const struct host *from, const struct host *to);

/* All connections of a host share its link, which has a queue in each direction that never
 * overflows. The first function gives the time at which a packet's first byte reaches the
 * receiver's queue. The second is called then, and gives the time at which its last byte has
 * arrived. */
int64_t send_over_link(struct host *from, const struct host *to, size_t bytes);
int64_t receive_over_link(const struct host *from, struct host *to, size_t bytes);
