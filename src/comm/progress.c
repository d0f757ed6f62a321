#include "comm/progress.h"

#include "allmesh/collectives.h"
#include "comm/device_submit.h"
#include "comm/trace_hook.h"
#include "fault/deadline.h"
#include "fault/detector.h"
#include "fault/membership.h"
#include "transport/remote.h"

#define DEADLINE_INTERVAL (5 * AM__MILLISECOND)
#define LIVENESS_INTERVAL (100 * AM__MILLISECOND)
#define LONGEST_SILENCE AM__SECOND /* of a rank that polls: several of its longest sleeps */

static void check_peers(am_comm *comm, int64_t now)
{
    comm->next_liveness_check = now + LIVENESS_INTERVAL;
    am__share_liveness_check(&comm->link, now);
    if (comm->link.remote)
        am__check_connections(&comm->link, now, comm->p2p.from_anyone);
}

void am__submit(am_comm *comm, struct am__task *task)
{
    task->stats = (am_stats){
        .name = task->purpose ? task->purpose : am_kind_name(task->call.kind),
        .link = am__link_name(&comm->link, -1),
        .participants = comm->link.size,
        .peer = -1,
    };
    if (task->header_posted ? comm->fast_entered : am__is_tracing(comm->tracer))
        am__trace_task(comm, task);
    if (AM__UNLIKELY(comm->device_state) && am__device_submit(comm, task))
        return;
    am__list_append(&comm->unfinished, &task->unfinished);
    if (!am__is_message(task->call.kind)) {
        am__engine_submit(&comm->engine, task);
        return;
    }
    /* A small send never waits, and so would never look. */
    if (task->call.kind == AM_SEND && am__coarse_now() >= comm->next_liveness_check)
        check_peers(comm, am__now());
    /* A rank may have sent its last message and exited before this rank asks for it. */
    bool last_chance = am__has_failed(&comm->link, AM__ANY_CALL) && !comm->failure_reported &&
                       am__fail_with_cause(&comm->link, 0) == AM_ERR_DEAD;
    am__p2p_submit(&comm->p2p, task, last_chance);
}

bool am__progress(am_comm *comm)
{
    bool moved = !am__list_empty(&comm->engine.queue) && am__engine_step(&comm->engine);
    return (comm->p2p.tasks && am__p2p_step(&comm->p2p)) || moved;
}

static void time_out(am_comm *comm, const struct am__task *task, int64_t now)
{
    struct am__link *link = &comm->link;
    int64_t timeout = am__timeout_of(comm, task);
    int64_t since = now - (timeout / 2 < LONGEST_SILENCE ? timeout / 2 : LONGEST_SILENCE);
    bool suspects[AM_MAX_RANKS] = {0};
    if (!am__is_message(task->call.kind))
        am__engine_suspects(&comm->engine, since, suspects);
    else
        for (int rank = 0; rank < link->size; rank++)
            suspects[rank] = task->stats.peer == AM_ANY_SOURCE
                                 ? rank != link->rank && !am__has_left(link, rank)
                                 : rank == task->stats.peer;
    am__mark_stalled(link, suspects, since);
    am__blame(link, suspects, timeout, since);
    am__task_report(task, link, AM_ERR_TIMEOUT);
}

static int64_t deadline_of(const am_comm *comm, struct am__task *task, int64_t now, bool after_gap)
{
    uint64_t moves = am__is_message(task->call.kind) ? am__p2p_moves(&comm->p2p, task)
                                                     : am__engine_moves(&comm->engine);
    if (!task->deadline.quiet_since || moves != task->deadline.moves_seen) {
        task->deadline.quiet_since = now;
        task->deadline.moves_seen = moves;
        task->deadline.restarted = false;
    } else if (after_gap && !task->deadline.restarted) {
        /* The whole job may have been suspended. Only once, or a rare tester would wait for ever.
         */
        task->deadline.quiet_since = now;
        task->deadline.restarted = true;
    }
    return task->deadline.quiet_since + am__timeout_of(comm, task);
}

/* Returns when it is known whom to blame. */
static int64_t query_status(am_comm *comm, int64_t now)
{
    comm->status_query = comm->status_query ? comm->status_query : now;
    return comm->link.remote ? am__query_status(&comm->link, now, comm->status_query) : now;
}

bool am__check_deadlines(am_comm *comm, int64_t now)
{
    if (now < comm->next_deadline_check || am__list_empty(&comm->unfinished))
        return false;
    bool after_gap = now - comm->next_deadline_check > LONGEST_SILENCE;
    comm->next_deadline_check = now + DEADLINE_INTERVAL;
    if (now >= comm->next_liveness_check)
        check_peers(comm, now);

    const struct am__task *newest =
        AM__ITEM(comm->unfinished.previous, struct am__task, unfinished);
    am__show_waiting(&comm->link, now,
                     am__is_message(newest->call.kind) ? newest->stats.peer
                                                       : am__engine_awaited(&comm->engine));
    comm->next_deadline = now + AM__NEVER;
    bool overdue = false;
    AM__EACH (node, &comm->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        int64_t deadline = deadline_of(comm, task, now, after_gap);
        overdue |= deadline <= now;
        if (deadline <= now && (deadline = query_status(comm, now)) <= now) {
            am__check_liveness(&comm->link); /* a death is the better explanation */
            time_out(comm, task, comm->link.remote ? comm->status_query : now);
            break;
        }
        comm->next_deadline = deadline < comm->next_deadline ? deadline : comm->next_deadline;
    }
    if (!overdue)
        comm->status_query = 0;
    return am__has_failed(&comm->link, AM__ANY_CALL) && am__progress(comm);
}

void am__restart_deadlines(am_comm *comm)
{
    AM__EACH (node, &comm->unfinished)
        AM__ITEM(node, struct am__task, unfinished)->deadline.quiet_since = 0;
}
