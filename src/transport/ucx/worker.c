#include "transport/ucx/worker.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "os/descriptor.h"

enum { BACKOFF_MILLISECONDS = 1, SLEEP_MILLISECONDS = 1000, MOST_IDLE_POLLS = 256 };

static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static struct am__node running = {&running, &running};

/* On its way to sleep, a caller looks at each stream once or twice more. */
static bool callers_spin(const struct worker *worker)
{
    return worker->polls > 16 + 2 * worker->connection_count;
}

static void wake_thread(struct worker *worker)
{
    worker->sleep_state = AWAKE;
    eventfd_write(worker->wakeup, 1);
}

void worker_notify(struct worker *worker)
{
    if (worker->sleep_state == SLEEPING)
        wake_thread(worker);
}

static bool progress(struct worker *worker)
{
    bool moved = ucp_worker_progress(worker->handle) > 0;
    if (moved)
        worker->idle_polls = 0;
    return moved;
}

bool worker_progress(struct worker *worker)
{
    bool moved = progress(worker);
    worker->polls++;
    if (moved || callers_spin(worker))
        worker_notify(worker);
    return moved;
}

void worker_prepare_sleep(struct worker *worker)
{
    worker->polls = 0;
    if (worker->sleep_state == BACKING_OFF)
        wake_thread(worker);
}

static enum sleep_state work(struct worker *worker)
{
    worker->sleep_state = AWAKE;
    if (callers_spin(worker)) {
        worker->polls = 0;
        return BACKING_OFF;
    }
    if (progress(worker))
        return AWAKE;
    /* UCX's descriptor stays ready while it waits for a frozen peer to accept a connection. */
    if (++worker->idle_polls > MOST_IDLE_POLLS && worker->idle_polls % 2)
        return BACKING_OFF;
    ucs_status_t status = ucp_worker_arm(worker->handle);
    return status == UCS_OK ? SLEEPING : status == UCS_ERR_BUSY ? AWAKE : BACKING_OFF;
}

/* Gives whether a wakeup ended it. */
static bool sleep_once(const struct worker *worker, enum sleep_state sleep_state)
{
    struct pollfd watched[] = {{worker->wakeup, POLLIN, 0}, {worker->events, POLLIN, 0}};
    if (sleep_state == BACKING_OFF)
        poll(watched, 1, BACKOFF_MILLISECONDS);
    else if (sleep_state == SLEEPING)
        poll(watched, 2, SLEEP_MILLISECONDS);
    return watched[0].revents && eventfd_read(worker->wakeup, &(eventfd_t){0}) == 0;
}

/* Queueing for the lock after a backoff would slow the caller who holds it and does the work. */
static void sleep_then_lock(struct worker *worker, enum sleep_state sleep_state)
{
    while (!sleep_once(worker, sleep_state) && sleep_state == BACKING_OFF)
        if (pthread_mutex_trylock(&worker->lock) == 0)
            return;
    pthread_mutex_lock(&worker->lock);
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "allmesh-ucx");
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        enum sleep_state sleep_state = worker->sleep_state = work(worker);
        pthread_mutex_unlock(&worker->lock);
        sleep_then_lock(worker, sleep_state);
    }
    worker->sleep_state = AWAKE;
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

int worker_start_thread(struct worker *worker)
{
    worker->process = getpid();
    worker->wakeup = am__avoid_standard_streams(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (worker->wakeup < 0)
        return errno;
    int error = pthread_create(&worker->thread, NULL, run, worker);
    if (error) {
        close(worker->wakeup);
        return error;
    }
    pthread_mutex_lock(&running_lock);
    am__list_append(&running, &worker->running);
    pthread_mutex_unlock(&running_lock);
    return 0;
}

static void stop_thread(struct worker *worker)
{
    am__list_remove(&worker->running);
    if (worker->process != getpid()) /* a forked child has no such thread */
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    wake_thread(worker);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    close(worker->wakeup);
}

void worker_stop_thread(struct worker *worker)
{
    pthread_mutex_lock(&running_lock);
    if (!am__list_empty(&worker->running))
        stop_thread(worker);
    pthread_mutex_unlock(&running_lock);
}

/* A program may exit without stopping the fabric, and UCX's destructors come next. This does not
 * wait for the lock, which in a forked child may never be released. */
__attribute__((destructor)) static void stop_all_threads(void)
{
    if (pthread_mutex_trylock(&running_lock) != 0)
        return;
    AM__EACH (node, &running)
        stop_thread(AM__ITEM(node, struct worker, running));
    pthread_mutex_unlock(&running_lock);
}
