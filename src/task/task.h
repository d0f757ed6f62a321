/* A task is one call, blocking or posted, from its submission until its result is handed to the
 * caller. Each layer that works on it has a part of its own here. */
#pragma once

#include "fault/failure_state.h"
#include "os/clock.h"
#include "task/kinds.h"
#include "trace/rows.h"
#include "transport/chunk_transfer.h"
#include "transport/zero_copy.h"
#include "util/keyed_queues.h"

/* In place of a time, to keep reading the clock off a short call's critical path. */
enum { AM__ONCE_POSTED = -1, AM__AT_THE_END = -2 };

/* A collective on fewer bytes ends sooner after its headers arrive than the clock can be read. */
enum { AM__WORTH_TIMING = 256 };

/* What the trace wants to know of a call, beyond its statistics. */
struct am__task_trace {
    int64_t entered; /* 0 if tracing was off, and then nothing below is kept */
    int64_t matched;
    bool counted;
    uint64_t rows_received, chunks_received;
    struct am__sent *sent; /* of a collective, by rank: `few`, on the heap, or NULL */
    struct am__sent few[8];
};

/* When a count of moves was last seen to change. */
struct am__activity {
    uint64_t moves;
    int64_t at;
};

static inline void am__observe(struct am__activity *activity, uint64_t moves, int64_t now)
{
    if (moves != activity->moves)
        *activity = (struct am__activity){moves, now};
}

struct am__task_deadline {
    struct am__node node; /* in no list while it has no deadline */
    int64_t quiet_since;  /* 0 until it is first checked */
    bool restarted;       /* once since then, after a gap between checks */
};

/* Ranks check and match a call for a device's backend as any other, but move no data. Then the task
 * is handed off. If that gives true, another thread finishes it. */
struct am__task_device {
    struct am__device_op *op;                                /* NULL for all other calls */
    bool (*hand_off)(struct am__device_op *op, bool agreed); /* NULL once it has run */
    bool agreed;
    bool blocks;     /* its caller waits for nothing else, and so can enqueue it */
    bool captured;   /* into a graph */
    bool holds_post; /* its post returns only once it is enqueued */
    size_t kernels;  /* that the op has launched */
};

enum am__probe { AM__NO_PROBE, AM__LOOKS, AM__CLAIMS };

struct am__task_p2p {
    enum am__probe probe; /* a probe is a receive that takes no data */
    int state;      /* 0 until a receive is matched; else the kind of its next or last envelope */
    bool unflushed; /* its last envelope is published, but not yet on its way */
    bool is_kept;   /* by the matcher */
    bool is_deferred, is_explained;
    uint32_t ahead; /* as in its envelope */
    struct am__keyed kept;
    uint64_t order; /* among the receives that have been kept */
    struct am__chunk_transfer data;
    struct am__staging staging;
    size_t count;           /* of elements: those of the message, once it is matched */
    uint64_t send_id;       /* the number of the matching send */
    struct am__token token; /* of that send's buffer, if it is exported */
};

struct am__task {
    am_call call;
    const char *purpose; /* of a collective that the library runs for itself: "alloc" */
    uint64_t salt;       /* more for the ranks to agree on */
    size_t batch;        /* how many collectives its batch has, or 0 */
    size_t whole_bytes;  /* if the output is one piece of what nobody reads until the end */
    const struct am__given_parts *parts; /* of a call with counts and displacements */
    bool header_posted;                  /* by the fast path, which then gave up waiting */
    bool finished;
    am_status status; /* before it has finished: an error that was found early */
    char *error;      /* on the heap, and only with a bad status */
    am_stats stats;
    am_request *request; /* NULL if it blocks */
    void (*on_finish)(am_request *request);
    struct am__node unfinished; /* in the communicator's list */
    struct am__node queued;     /* in the list of whatever it waits for */

    struct am__task_deadline deadline;
    struct am__task_device device;
    struct am__task_trace trace;
    struct am__task_p2p p2p;
};

static inline bool am__task_hand_off(struct am__task *task, bool agreed)
{
    bool (*hand_off)(struct am__device_op *, bool) = task->device.hand_off;
    if (AM__LIKELY(!hand_off))
        return false;
    task->device.hand_off = NULL;
    return hand_off(task->device.op, agreed);
}

/* Everything but `call`, which the caller fills in. */
static inline void am__task_init(struct am__task *task)
{
    task->purpose = NULL;
    task->parts = NULL;
    task->salt = task->batch = task->whole_bytes = 0;
    task->request = NULL;
    task->p2p.probe = AM__NO_PROBE;
    task->device = (struct am__task_device){0};
    task->trace.entered = 0;
    task->trace.sent = NULL;
    task->header_posted = task->finished = false;
    task->status = AM_OK;
    task->error = NULL;
    am__list_init(&task->deadline.node);
    am__list_init(&task->unfinished);
    am__list_init(&task->queued);
}

/* Frees its trace part. */
void am__task_release(struct am__task *task);

static inline struct am__task *am__first_task(const struct am__node *queue)
{
    return am__list_empty(queue) ? NULL : AM__ITEM(queue->next, struct am__task, queued);
}

static inline void am__task_posted(struct am__task *task)
{
    if (AM__UNLIKELY(task->trace.entered == AM__ONCE_POSTED))
        task->trace.entered = am__now();
}

/* All of its ranks have come, so the rest is transfer and not waiting. */
static inline void am__task_matched(struct am__task *task)
{
    if (AM__UNLIKELY(task->trace.entered) && !task->trace.matched)
        task->trace.matched = am__now();
}

static inline void am__add_sent(am_stats *stats, struct am__sent *sent, int peer, size_t bytes)
{
    stats->bytes_sent += bytes;
    if (AM__UNLIKELY(sent))
        sent[peer].bytes += bytes;
}

static inline void am__count_sent(struct am__task *task, int peer, size_t bytes)
{
    am__add_sent(&task->stats, task->trace.sent, peer, bytes);
}

/* With a bad status, these keep this thread's error. */
void am__task_set_error(struct am__task *task, am_status status);
void am__task_finish(struct am__task *task, am_status status);

/* Makes the task's error this thread's again, and returns its status. */
am_status am__task_error(const struct am__task *task);

/* `all_reduce #41 "layer 7"`. */
void am__task_title(const struct am__task *task, char title[AM__CALL_NAME_BYTES]);

static inline uint64_t am__task_id(const struct am__task *task)
{
    return task->stats.number | (am__is_message(task->call.kind) ? AM__OWN_CALL : 0);
}

/* Fails the communicator, on behalf of a task, with this thread's error. */
void am__task_report(const struct am__task *task, struct am__link *link, am_status status);
