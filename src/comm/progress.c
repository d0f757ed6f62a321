#include "comm/progress.h"

#include "allmesh/collectives.h"
#include "comm/device_submit.h"
#include "comm/trace_hook.h"
#include "transport/remote.h"

static void submit_message(am_comm *comm, struct am__task *task)
{
    /* A small send never waits, and so would otherwise never notice a death. */
    if (task->call.kind == AM_SEND &&
        AM__UNLIKELY(am__coarse_now() >= comm->deadlines.next_liveness_check))
        am__check_peers(comm, am__now());
    /* A rank may have sent its last message and exited before this rank asks for it. */
    bool last_chance = am__has_failed(&comm->link, AM__ANY_CALL) && !comm->failure_reported &&
                       am__fail_with_cause(&comm->link, 0) == AM_ERR_DEAD;
    am__p2p_submit(&comm->p2p, task, last_chance);
}

static bool moves_nothing(const struct am__task *task)
{
    return am__is_message(task->call.kind) && (task->p2p.probe || task->call.peer == AM_NULL_PEER);
}

void am__submit(am_comm *comm, struct am__task *task)
{
    bool is_message = am__is_message(task->call.kind);
    task->stats = (am_stats){
        .name = task->purpose ? task->purpose : am_kind_name(task->call.kind),
        .link = am__link_name(&comm->link, -1),
        .participants = comm->link.size,
        .peer = -1,
    };
    if (AM__UNLIKELY(task->call.message) && task->call.kind == AM_RECV)
        am__address_claimed(&comm->p2p, task);
    if ((task->header_posted ? comm->fast_entered : am__is_tracing(comm->tracer)) &&
        !moves_nothing(task))
        am__trace_task(comm, task);
    if (AM__UNLIKELY(task->call.in.device.kind | task->call.out.device.kind))
        am__device_submit(comm, task);
    am__list_append(&comm->unfinished, &task->unfinished);
    if (is_message)
        submit_message(comm, task);
    else
        am__engine_submit(&comm->engine, task);
    if (!is_message || !task->request || task->call.timeout != 0)
        am__start_deadline(&comm->deadlines, task);
}

bool am__progress_and_check(am_comm *comm, int64_t now)
{
    bool moved = am__progress(comm);
    return (am__check_deadlines(comm, now) && am__has_failed(&comm->link, AM__ANY_CALL) &&
            am__progress(comm)) ||
           moved;
}
