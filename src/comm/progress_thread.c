#include "comm/progress_thread.h"

#include "comm/callback.h"
#include "comm/wait.h"
#include "os/thread.h"

static bool is_idle(const void *subject)
{
    const am_comm *comm = subject;
    return comm->progress.stopping || comm->progress.waiters ||
           (am__list_empty(&comm->unfinished) && !am__has_callbacks(comm));
}

static void *serve(void *subject)
{
    am_comm *comm = subject;
    am__lock(comm);
    while (!comm->progress.stopping) {
        if (is_idle(comm)) {
            pthread_cond_wait(&comm->progress.wake, &comm->lock);
        } else {
            am__unlock(comm);
            am__progress_until(comm, true, is_idle, comm);
            am__lock(comm);
        }
    }
    am__unlock(comm);
    return NULL;
}

am_status am__progress_thread_start(am_comm *comm)
{
    if (!comm->threaded || comm->progress.started)
        return AM_OK;
    AM__TRY(am__start_thread(&comm->progress.thread, "allmesh posts", serve, comm));
    comm->progress.started = true;
    return AM_OK;
}

void am__progress_thread_wake(am_comm *comm)
{
    if (comm->progress.started && !is_idle(comm))
        pthread_cond_signal(&comm->progress.wake);
}

void am__progress_thread_stop(am_comm *comm)
{
    if (!comm->progress.started)
        return;
    am__lock(comm);
    comm->progress.stopping = true;
    pthread_cond_signal(&comm->progress.wake);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
    am__join_thread(comm->progress.thread);
}
