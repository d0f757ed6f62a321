/* Communicators: ordered groups of ranks.
 *
 * Any thread may use a communicator, but only one at a time; only am_comm_abort may overlap other
 * calls. With a progress thread, several threads may run, post and wait at once. */
#ifndef ALLMESH_COMM_H
#define ALLMESH_COMM_H

#include "status.h"

#define AM_MAX_RANKS 1024
#define AM_FOREVER (-1.0) /* as a timeout: no deadline; deaths are still noticed */
#define AM_NO_SPIN (-1.0) /* as a spin time: yield at once */
#define AM_NO_COLOR (-1)  /* in am_comm_split: this rank joins no group */

/* A program's own all-gather, to join through: puts each rank's `bytes` from `in` side by side in
 * `out`, in rank order, and returns 0. It is called up to three times. */
typedef int am_all_gather_function(const void *in, void *out, size_t bytes, void *context);

/* Each thread that sleeps in a call calls this at least five times a second, with no lock held.
 * Returning true ends the joining, or aborts the communicator. Use it to react to Ctrl-C. */
typedef bool am_interrupted_function(void *context);

/* A program's own parallel-for: calls piece(index, work) once for each index below `count`, in any
 * order and on any threads, and returns when all have returned. `count` is 2 to parallel_threads.
 * Pieces never block. Any thread that advances a call may call this, perhaps with the
 * communicator's lock held, so it must not call allmesh or wait for a thread that does. */
typedef void am_piece_function(int index, void *work);
typedef void am_parallel_for_function(int count, am_piece_function *piece, void *work,
                                      void *context);

/* Zero in a field asks for its default, which for most is a setting in the environment. */
typedef struct am_options {
    size_t struct_size;   /* sizeof(am_options) */
    int rank;             /* read only if size is set */
    int size;             /* default: as the launcher tells; without one, one rank */
    const char *address;  /* rank 0's host:port; default: ALLMESH_ADDR */
    const char *secret;   /* that ranks must share; default: ALLMESH_SECRET */
    double timeout;       /* seconds without progress; default: ALLMESH_TIMEOUT, or 600 */
    double join_timeout;  /* seconds to wait for all ranks to join; default: timeout */
    double spin;          /* seconds to spin in a wait; default: brief, or 0 if oversubscribed */
    size_t chunk_bytes;   /* the most that one thread moves in a step, 64 or more; rank 0's holds */
    bool progress_thread; /* advance posted calls in the background */
    bool always_copy;     /* never let peers read this rank's buffers directly */
    const char *link; /* "auto", "memory", "tcp", "ucx" or "memory,ucx"; default: ALLMESH_LINK */
    const char *interface;   /* to listen on, by name or address; default: ALLMESH_INTERFACE */
    const char *ports;       /* to listen on, as "5000-5015"; default: ALLMESH_PORTS */
    const char *advertise;   /* host or host:port to give peers; default: ALLMESH_ADVERTISE */
    const char *device_mode; /* see docs/devices.md; default: ALLMESH_DEVICE_MODE */
    am_all_gather_function *all_gather; /* to join through, instead of an address */
    am_interrupted_function *interrupted;
    void *context; /* for both functions; must outlive this communicator and its splits */
    /* The threads of parallel_for, the caller included. Rank 0's value sets the size of chunks. */
    int parallel_threads;
    am_parallel_for_function *parallel_for; /* to spread large copies and reductions over */
    void *parallel_context; /* for it; must outlive this communicator and its splits */
    /* For a subgroup of a job that is made by joining instead of splitting. Its errors and traces
     * then use the job's rank numbers. */
    const int *parent_ranks; /* each rank's number in `parent`, or without one, in the job */
    am_comm *parent;         /* on all ranks or on none; the group shares its trace */
    bool encrypt;            /* all traffic over TCP; needs a secret; default: ALLMESH_ENCRYPT */
} am_options;

/* Joins this process to its job. NULL options: everything from the environment. */
AM_API am_status am_comm_init(const am_options *options, am_comm **comm);

/* Makes comms[0..size), one for each thread that will act as a rank. */
AM_API am_status am_comm_init_threads(int size, const am_options *options, am_comm **comms);

/* Collective. Ranks of one color form a group, ordered by key and then by rank. The new
 * communicator inherits the options, and lives and fails apart from its parent. With AM_NO_COLOR,
 * *group is NULL. */
AM_API am_status am_comm_split(am_comm *comm, int color, int key, am_comm **group);

/* Local. Names a group in this rank's errors, as in: rank 2 (rank 1 of group "dp"). The name is
 * copied, up to 31 bytes. No other call may be using the communicator. */
AM_API am_status am_comm_set_name(am_comm *comm, const char *name);

/* Local: needs no call from a peer, except to write ALLMESH_TRACE's file; NULL is fine. Waits until
 * other hosts have what was sent, or for 2 s without progress. Waits for released requests, and
 * aborts if any other call but an unmatched receive is unfinished. Frees the requests and am_alloc
 * memory. A bound communicator waits for its GPU: see docs/devices.md. */
AM_API void am_comm_destroy(am_comm *comm);

/* Fails the calls in progress, and all later ones, on every rank. `reason` may be NULL. */
AM_API void am_comm_abort(am_comm *comm, const char *reason);

/* AM_OK, or the status that the communicator failed with. Looks for dead ranks; never waits. */
AM_API am_status am_comm_check(am_comm *comm);

/* How many ranks are known to have exited, to be unreachable, or to have caused a timeout. Writes
 * the first `room` of them to `ranks`, in order. */
AM_API int am_comm_failed_ranks(am_comm *comm, int *ranks, int room);

/* Collective among the survivors: makes a communicator of them, in the same order. Ranks that have
 * not called within `timeout` seconds (0: the communicator's) are left out. The survivors must be
 * a majority, unless all others have exited. `former_ranks` is optional, has room for
 * am_size(comm), and receives each new rank's old number. `comm` itself fails, and the caller must
 * still destroy it. */
AM_API am_status am_comm_shrink(am_comm *comm, double timeout, am_comm **shrunk, int *former_ranks);

AM_API int am_rank(const am_comm *comm);
AM_API int am_size(const am_comm *comm);

/* How this rank reaches a peer: "memory", "tcp" or "ucx". NULL if there is no such rank. */
AM_API const char *am_comm_link(const am_comm *comm, int peer);

/* The same, but once this rank has connected to the peer over UCX, with the transports and devices
 * that UCX chose: "ucx:tcp/eth0". With encryption, "tcp+tls". The text lasts as long as the
 * communicator. */
AM_API const char *am_comm_transport(const am_comm *comm, int peer);

#endif
