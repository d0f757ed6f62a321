#include "comm/progress_thread.h"

#include "comm/callback.h"
#include "comm/wait.h"
#include "os/thread.h"

/* Waking the thread costs as much as a small call. A wait that comes this soon after its post has
 * gained nothing by it. */
#define PROMPT_WAIT (50 * AM__MICROSECOND)
#define NAP AM__MILLISECOND

static bool is_idle(const void *subject)
{
    const am_comm *comm = subject;
    return comm->progress.stopping || comm->progress.waiters ||
           (am__list_empty(&comm->unfinished) && !am__has_callbacks(comm));
}

static void rest(am_comm *comm)
{
    struct am__progress_thread *progress = &comm->progress;
    int64_t now = am__now();
    progress->naps = progress->waits_promptly && now - progress->last_post < NAP;
    struct timespec until = am__timespec(now + NAP);
    if (progress->naps)
        pthread_cond_timedwait(&progress->wake, &comm->lock, &until);
    else
        pthread_cond_wait(&progress->wake, &comm->lock);
    progress->naps = false;
}

static void *serve(void *subject)
{
    am_comm *comm = subject;
    am__lock(comm);
    while (!comm->progress.stopping) {
        if (is_idle(comm)) {
            rest(comm);
        } else {
            comm->progress.waits_promptly &= am__now() - comm->progress.last_post < PROMPT_WAIT;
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

void am__progress_thread_note_post(am_comm *comm)
{
    if (is_idle(comm))
        return;
    comm->progress.last_post = am__now();
    if (!comm->progress.naps || !comm->progress.waits_promptly)
        am__progress_thread_wake(comm);
}

void am__progress_thread_note_wait(am_comm *comm)
{
    comm->progress.waits_promptly = am__now() - comm->progress.last_post < PROMPT_WAIT;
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
