/* The general call. An am_call describes any collective, send or receive. am_run makes the call
 * and blocks; am_post starts it and gives a request to wait for. */
#ifndef ALLMESH_CALL_H
#define ALLMESH_CALL_H

#include "split.h"

typedef enum am_kind {
    AM_ALL_REDUCE = 1, /* out: the reduction of every in */
    AM_REDUCE,         /* the same, on the root alone */
    AM_ALL_GATHER,     /* out: every in, joined along dim; each in is its rank's share of out */
    AM_GATHER,         /* the same, on the root alone */
    AM_REDUCE_SCATTER, /* out: this rank's share, along dim, of the reduction */
    AM_SCATTER,        /* out: this rank's share, along dim, of the root's in */
    AM_ALL_TO_ALL,     /* out: this rank's share along dim of every in, joined along concat_dim */
    AM_BROADCAST,      /* out: the root's in; the root may give just one of the two */
    AM_BARRIER,
    AM_SEND,     /* in, to peer */
    AM_RECV,     /* out, from peer */
    AM_EXCHANGE, /* ragged: send_counts[r] rows of in go to rank r; out holds them in rank order */
    AM_SCAN,     /* out: the reduction of in over this rank and all lower ones */
    AM_EXCLUSIVE_SCAN /* the same without this rank's; on rank 0, the operation's identity */
} am_kind;

#define AM_MAX_PARTS 65536

/* Makes a reduction one over parts, with the bits of am_reduce_local over all of them, whichever
 * ranks hold them. Each part is laid out as the call's `in` says, whose `data` is ignored. */
typedef struct am_parts {
    int total;               /* 1 to AM_MAX_PARTS, and the same on all ranks */
    am_range held;           /* this rank's run of them, which may be empty */
    const void *const *data; /* for each held part */
    const double *factors;   /* AM_SCALED_SUM: for each held part */
} am_parts;

/* Sets out[i] to left[i] combined with right[i]; `left` comes from the lower ranks. The arrays are
 * in host memory, do not overlap, and are aligned for any type of the elements' size. Returns NULL,
 * or why the call must fail. Any thread that advances the call may run it, perhaps with the
 * communicator's lock held, so it must not call allmesh on a communicator. */
typedef const char *am_combine_function(const void *left, const void *right, void *out,
                                        size_t count, void *context);

/* A program's own operation, on elements of up to 4,096 bytes. It need not commute. */
typedef struct am_operation {
    const char *name; /* optional; ranks must agree on it */
    am_combine_function *combine;
    void *context;
} am_operation;

/* What a finished call did on this rank. The strings are static. */
typedef struct am_stats {
    size_t struct_size; /* sizeof(am_stats), set by the caller */
    const char *name;   /* "all_reduce" */
    const char *algorithm;
    const char *link;
    uint64_t number; /* among the communicator's collectives, or its sends and receives; from 1 */
    int participants;
    int peer;              /* the other end of a send or receive; otherwise -1 */
    size_t steps;          /* that follow one another: header exchange rounds, then chunks */
    size_t bytes_sent;     /* payload, counted once for each rank that it went to */
    size_t bytes_received; /* payload from other ranks */
    bool zero_copy;        /* ranks read each other's buffers directly */
} am_stats;

/* Describes a message. For AM_NULL_PEER it holds that peer, AM_ANY_TAG, and a count of 0. */
typedef struct am_envelope {
    int peer; /* the other end */
    int tag;
    size_t count; /* of elements */
    am_dtype dtype;
} am_envelope;

/* A message that a probe has claimed. */
typedef struct am_message am_message;

/* Fields that a kind does not use are ignored. A posted call is copied, its label too; the
 * buffers and arrays that it points to must stay valid, and unchanged, until it has finished. */
typedef struct am_call {
    size_t struct_size; /* sizeof(am_call) */
    am_kind kind;
    am_op op;
    am_tensor in;
    am_tensor out;
    int root;
    int peer;
    int tag;
    int dim;
    int concat_dim;
    /* Gather and all-gather: lengths along dim may differ freely, and out's is a capacity. */
    bool ragged;
    am_split split;            /* of the whole tensor along dim */
    am_split concat_split;     /* all-to-all with two dimensions: of out along concat_dim */
    double factor;             /* AM_SCALED_SUM: this rank's */
    const size_t *send_counts; /* exchange: rows for each rank */
    size_t *recv_counts;       /* ragged calls, optional: receives each rank's length */
    size_t budget;             /* exchange, optional: the most payload bytes in one chunk */
    double timeout;            /* seconds without progress; default: the communicator's */
    const char *label;         /* optional, for messages; not compared between ranks */
    void *stream;              /* of the tensors' device; NULL on the CPU */
    const char *refusal;   /* for bindings: why the arguments are bad; the call fails with that */
    am_stats *stats;       /* optional: filled in on success */
    am_envelope *envelope; /* send and receive, optional: filled in on success */
    am_message *message;   /* receive, optional: this one, whatever peer and tag say */
    bool up_to; /* receive: out is a capacity, and a shorter message fills its first elements */
    const am_parts *parts;         /* all-reduce, reduce and reduce-scatter, optional */
    const am_operation *operation; /* AM_CUSTOM */
    /* A reduction's out may have another float type than its in. In a reduce, the ranks that have
     * no out then give that type here. */
    am_dtype out_dtype;
} am_call;

typedef struct am_request am_request;

AM_API am_status am_run(am_comm *comm, const am_call *call);

/* Starts a call. Its result, a bad argument included, comes from am_test or am_wait. Collectives
 * match in the order of posting or running. Without a progress thread, a request advances while
 * the thread that posted it tests or waits for anything. */
AM_API am_status am_post(am_comm *comm, const am_call *call, am_request **request);

/* A batch is several calls, started in order, with one result: that of the first that fails. Ranks
 * must agree on how many collectives it has. All of `calls` have the same struct_size. */
AM_API am_status am_run_batch(am_comm *comm, const am_call *calls, size_t count);
AM_API am_status am_post_batch(am_comm *comm, const am_call *calls, size_t count,
                               am_request **request);

/* These free a request when they report that it has finished, whether or not it succeeded. */
AM_API am_status am_test(am_request *request, bool *finished);
AM_API am_status am_wait(am_request *request);
/* Returns after `seconds`, and at most a quarter more. An unfinished request stays valid. */
AM_API am_status am_wait_for(am_request *request, double seconds, bool *finished);
/* Waits for all, on any communicators, skipping NULLs. Returns the first failure in the array. */
AM_API am_status am_wait_all(am_request *const *requests, size_t count);

/* Both give the result of one request that has finished, on any communicator. They free it, and put
 * NULL in its place. `*index` is that place, or `count` if all are NULL or the test found none. */
AM_API am_status am_wait_any(am_request **requests, size_t count, size_t *index);
AM_API am_status am_test_any(am_request **requests, size_t count, size_t *index);

/* Ends a request's receives that no message has matched yet, and does nothing to other calls. Wait
 * for the request as usual: it gives AM_ERR_CANCELLED if a receive was ended. */
AM_API am_status am_cancel(am_request *request);

/* Gives up a request, which goes on and is freed when it has finished. If it fails and has no
 * callback to tell, the communicator fails. */
AM_API void am_request_release(am_request *request);

/* Has `callback` called once, when the request has finished and its results are written: at once,
 * or by the thread that advances it then. A wait or a test reports the request only after that.
 * `error` is "" on success, and valid while the callback runs. A callback may call the library, but
 * may not wait for its own request, or destroy its communicator or that of a call it interrupts. */
typedef void am_callback(void *context, am_status status, const char *error);
AM_API am_status am_on_finish(am_request *request, am_callback *callback, void *context);

/* Describes the last call that succeeded on this communicator. With a progress thread, that is the
 * calling thread's last call, if it has made one; the same goes for am_error. */
AM_API am_status am_last_stats(const am_comm *comm, am_stats *stats);

AM_API const char *am_kind_name(am_kind kind); /* "all_reduce", "invalid" */

#endif
