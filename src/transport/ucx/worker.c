#include "transport/ucx/worker.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "os/descriptor.h"

enum { NAP_MILLISECONDS = 1, SLEEP_MILLISECONDS = 1000, MOST_VAIN_ROUNDS = 256 };

static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static struct am__node running = {&running, &running};

/* On its way to sleep, a caller looks at each stream once or twice more. */
static bool callers_poll(const struct worker *worker)
{
    return worker->polls > 16 + 2 * worker->channel_count;
}

static void rouse(struct worker *worker)
{
    worker->rest = AWAKE;
    eventfd_write(worker->alarm, 1);
}

void worker_stir(struct worker *worker)
{
    if (worker->rest == SLEEPING)
        rouse(worker);
}

static bool progress(struct worker *worker)
{
    bool moved = ucp_worker_progress(worker->handle) > 0;
    if (moved)
        worker->vain_rounds = 0;
    return moved;
}

bool worker_poll(struct worker *worker)
{
    bool moved = progress(worker);
    worker->polls++;
    if (moved || callers_poll(worker))
        worker_stir(worker);
    return moved;
}

void worker_hand_over(struct worker *worker)
{
    worker->polls = 0;
    if (worker->rest == NAPPING)
        rouse(worker);
}

static enum rest work(struct worker *worker)
{
    worker->rest = AWAKE;
    if (callers_poll(worker)) {
        worker->polls = 0;
        return NAPPING;
    }
    if (progress(worker))
        return AWAKE;
    /* UCX's descriptor stays ready while it waits for a frozen peer to accept a connection. */
    if (++worker->vain_rounds > MOST_VAIN_ROUNDS && worker->vain_rounds % 2)
        return NAPPING;
    ucs_status_t status = ucp_worker_arm(worker->handle);
    return status == UCS_OK ? SLEEPING : status == UCS_ERR_BUSY ? AWAKE : NAPPING;
}

/* Gives whether the alarm ended it. */
static bool take_rest(const struct worker *worker, enum rest rest)
{
    struct pollfd watched[] = {{worker->alarm, POLLIN, 0}, {worker->events, POLLIN, 0}};
    if (rest == NAPPING)
        poll(watched, 1, NAP_MILLISECONDS);
    else if (rest == SLEEPING)
        poll(watched, 2, SLEEP_MILLISECONDS);
    return watched[0].revents && eventfd_read(worker->alarm, &(eventfd_t){0}) == 0;
}

/* Queueing for the lock after a nap would slow the caller who holds it, and who does the work. */
static void rest_then_lock(struct worker *worker, enum rest rest)
{
    while (!take_rest(worker, rest) && rest == NAPPING)
        if (pthread_mutex_trylock(&worker->lock) == 0)
            return;
    pthread_mutex_lock(&worker->lock);
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "allmesh-ucx");
    pthread_mutex_lock(&worker->lock);
    while (!worker->halting) {
        enum rest rest = worker->rest = work(worker);
        pthread_mutex_unlock(&worker->lock);
        rest_then_lock(worker, rest);
    }
    worker->rest = AWAKE;
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

int worker_start_thread(struct worker *worker)
{
    worker->process = getpid();
    worker->alarm = am__avoid_standard_streams(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (worker->alarm < 0)
        return errno;
    int error = pthread_create(&worker->thread, NULL, run, worker);
    if (error) {
        close(worker->alarm);
        return error;
    }
    pthread_mutex_lock(&running_lock);
    am__list_append(&running, &worker->running);
    pthread_mutex_unlock(&running_lock);
    return 0;
}

static void halt(struct worker *worker)
{
    am__list_remove(&worker->running);
    if (worker->process != getpid()) /* a forked child has no such thread */
        return;
    pthread_mutex_lock(&worker->lock);
    worker->halting = true;
    rouse(worker);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    close(worker->alarm);
}

void worker_halt_thread(struct worker *worker)
{
    pthread_mutex_lock(&running_lock);
    if (!am__list_empty(&worker->running))
        halt(worker);
    pthread_mutex_unlock(&running_lock);
}

/* A program may exit without stopping the fabric, and UCX's destructors come next. This does not
 * wait for the lock, which in a forked child may never be released. */
__attribute__((destructor)) static void halt_all(void)
{
    if (pthread_mutex_trylock(&running_lock) != 0)
        return;
    AM__EACH (node, &running)
        halt(AM__ITEM(node, struct worker, running));
    pthread_mutex_unlock(&running_lock);
}
