/* The records in a communicator's segment of shared memory: a control block, and for each rank a
 * doorbell and a member record. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "allmesh/comm.h"
#include "os/cpu.h"
#include "os/doorbell.h"
#include "topo/tuning.h"
#include "util/error.h"
#include "util/rank_set.h"

enum { AM__WIRE_VERSION = 3, AM__CALL_NAME_BYTES = 112 };

#define AM__NO_CALL UINT64_MAX

/* Why the communicator failed. */
struct am__cause {
    am_status status;
    int rank;                       /* that found it */
    uint64_t id;                    /* of the call that found it, or 0 */
    char call[AM__CALL_NAME_BYTES]; /* its title; "" for a death or an abort */
    char text[AM__ERROR_BYTES];
};

/* Read by every call, and written only when something ends. */
struct am__control_block {
    _Atomic uint64_t failed_from; /* the first collective that must fail; AM__NO_CALL if none */
    _Atomic int reporter;         /* 1 + the index of the cause that came first */
    _Atomic bool anyone_left;
    _Atomic uint64_t first_leaver; /* of those that finished fewest collectives: see below */
    _Atomic int decider;           /* 1 + the rank whose proposal holds */
    _Atomic uint64_t successor;    /* the range of the survivors' segment */
    /* Written often, so kept apart. */
    _Alignas(AM__LINE_PAIR) _Atomic int64_t liveness_checked;
    _Atomic uint64_t pool_taken; /* bytes: see slot_pool.h */
};

/* A leaver is its count of finished collectives and its rank, in one word. */
#define AM__NO_LEAVER UINT64_MAX

static inline uint64_t am__leaver_finished(uint64_t leaver)
{
    return leaver / AM_MAX_RANKS;
}

static inline int am__leaver_rank(uint64_t leaver)
{
    return (int)(leaver % AM_MAX_RANKS);
}

/* The outcome of a shrink. */
struct am__decision {
    uint64_t id; /* of the new communicator; never 0 */
    struct am__rank_set survivors;
};

enum am__peer_state {
    AM__EXITED = 1,
    AM__UNREACHABLE = 2,
    AM__STALLED = 4, /* at a deadline */
    AM__RESET = 8,   /* by its exit, most likely; but a firewall can do the same */
    AM__DISCONNECTED = AM__UNREACHABLE | AM__RESET
};

/* Written by its own rank; for one on another host, by the network. Anyone may add to its state. */
struct am__member {
    _Alignas(AM__LINE_PAIR) _Atomic bool arrived; /* the fields below it are set */
    _Atomic bool ready;                           /* its slots are backed by pages */
    _Atomic bool left;
    _Atomic int state;
    uint32_t process;
    int pid;
    _Atomic uint64_t finished;       /* collectives */
    _Atomic uint64_t entered;        /* likewise, but kept only when ranks span hosts */
    _Atomic uint64_t moves;          /* its engine's, kept only in calls with zero copy */
    _Atomic bool reading;            /* a peer thread's buffer */
    _Atomic int64_t seen_waiting;    /* when it last polled for a peer */
    _Atomic int waits_for;           /* which one, or -1 */
    _Atomic int64_t shrinking_since; /* 0 unless it is in a shrink */
};

_Static_assert(sizeof(struct am__member) == AM__LINE_PAIR, "each host has one for every rank");

/* What only the ranks of its own host need to know of a rank. Its rank writes it. */
struct am__local_member {
    struct am__cpus cpus;
    struct am__domain domain;       /* for forming teams; it may be a described one */
    struct am__domain location;     /* of the thread that attached it */
    _Atomic int pool_node;          /* where its rings and buffers lie; set before it has any */
    _Atomic bool keeps_lines_clean; /* it has found that dirtying cache lines is slow */
    struct am__decision proposal;   /* read only once it is the decider */
    struct am__cause causes[2];     /* that it found, and that it heard of */
};

/* Where a segment lies in the arena, and all that is needed to lay it out. */
struct am__segment_desc {
    uint64_t range;
    struct am__tuning_params params;
    int size, local_size; /* ranks in all, and on this host */
    uint64_t id;          /* of the communicator: 0 if it was joined, else from am__draw_id */
};
