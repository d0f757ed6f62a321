#include "comm/fast_path.h"

#include "comm/callback.h"
#include "comm/progress.h"

enum { CALLS_PER_CHECK = 256 };

bool am__fast_lock(am_comm *comm)
{
    am__lock(comm);
    if (am__is_contended(comm))
        return true;
    am__unlock(comm); /* another thread has finished the last posted call meanwhile */
    return false;
}

/* A call that has finished may be one that another thread sleeps on. */
static void wake_if(am_comm *comm, bool moved)
{
    if (moved)
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
}

void am__fast_step_messages(am_comm *comm)
{
    wake_if(comm, am__progress(comm));
}

/* In a run of calls that never wait, nothing else would see to deadlines and callbacks. */
void am__fast_unlock(am_comm *comm)
{
    if (AM__UNLIKELY(comm->p2p.tasks && comm->engine.started % CALLS_PER_CHECK == 0))
        wake_if(comm, am__progress_and_check(comm, am__now()));
    bool has_callbacks = am__has_callbacks(comm);
    am__unlock(comm);
    if (AM__UNLIKELY(has_callbacks))
        am__run_callbacks_unless_nested(comm);
}
