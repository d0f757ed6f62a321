/* The start of a communicator's segment of shared memory: a control block, and for each rank a
 * doorbell and a member record. Each local rank's slots follow. Any change here needs a new
 * AM__WIRE_VERSION. */
#pragma once

#include "allmesh/comm.h"
#include "os/cpu.h"
#include "os/doorbell.h"
#include "topo/tuning.h"
#include "util/error.h"

enum { AM__WIRE_VERSION = 2, AM__CALL_NAME_BYTES = 112, AM__RANK_WORDS = AM_MAX_RANKS / 64 };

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
    _Atomic int departures;
    _Atomic int decider;        /* 1 + the rank whose set of survivors holds */
    _Atomic uint64_t successor; /* the range of the survivors' segment */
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
    _Atomic int left;                             /* 1 + the departures before its own */
    _Atomic int state;
    uint32_t process;
    int pid;
    struct am__cpus cpus;

    /* Changed by every call, so kept apart from what peers read often. */
    _Alignas(AM__LINE_PAIR) _Atomic uint64_t finished; /* collectives */
    _Atomic uint64_t entered;     /* likewise, but kept only when ranks span hosts */
    _Atomic bool reading;         /* a peer thread's buffer */
    _Atomic int64_t seen_waiting; /* when it last polled for a peer */
    _Atomic int waits_for;        /* which one, or -1 */
    _Atomic uint64_t ballot;      /* while shrinking; it only grows */
    _Atomic uint64_t survivors[AM__RANK_WORDS], successor_id; /* the decision that it has told */
    struct am__cause causes[2]; /* that it found, and that it heard of */
};

/* The outcome of a shrink. */
struct am__decision {
    uint64_t id; /* of the new communicator */
    uint64_t survivors[AM__RANK_WORDS];
};

/* Where a segment lies in the arena, and all that is needed to lay it out. */
struct am__segment_desc {
    uint64_t range;
    struct am__tuning_params params;
    int size, local_size; /* ranks in all, and on this host */
    uint64_t id;          /* of the communicator: 0 if it was joined, else from am__draw_id */
};
