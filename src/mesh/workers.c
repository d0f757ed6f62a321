#include "mesh/workers.h"

#include <stdio.h>
#include <stdlib.h>

#include "allmesh/info.h"
#include "os/cpu.h"
#include "os/thread.h"
#include "util/error.h"

struct worker {
    struct am__workers *pool;
    pthread_t thread;
};

struct am__workers {
    pthread_mutex_t lock;
    pthread_cond_t has_work, finished;
    am__worker_function *function;
    void *context;
    uint64_t runs; /* started so far */
    int count, working;
    bool stopping;
    struct worker workers[];
};

static void *worker_main(void *subject)
{
    struct worker *self = subject;
    struct am__workers *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    for (uint64_t done = 0; done < pool->runs || !pool->stopping;) {
        if (done == pool->runs) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        pool->function((int)(self - pool->workers), pool->context);
        pthread_mutex_lock(&pool->lock);
        done++;
        if (--pool->working == 0)
            pthread_cond_signal(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static am_status start_worker(struct am__workers *pool, const cpu_set_t *cpus)
{
    struct worker *worker = &pool->workers[pool->count];
    worker->pool = pool;
    char name[32];
    snprintf(name, sizeof name, "allmesh %d", pool->count);
    if (!am__create_thread(&worker->thread, name, cpus, worker_main, worker))
        return am__fail_errno("cannot start the worker of rank %d", pool->count);
    pool->count++;
    return AM_OK;
}

am_status am__workers_start(int count, bool pinned, struct am__workers **workers)
{
    struct am__workers *pool = calloc(1, sizeof *pool + (size_t)count * sizeof *pool->workers);
    cpu_set_t *shares = malloc((size_t)count * sizeof *shares);
    if (!pool || !shares) {
        free(pool);
        free(shares);
        return am__fail_memory();
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->finished, NULL);
    pinned = pinned && count <= am_usable_cpus() && am__divide_cpus(count, shares);
    am_status status = AM_OK;
    while (pool->count < count && status == AM_OK)
        status = start_worker(pool, pinned ? &shares[pool->count] : NULL);
    free(shares);
    if (status == AM_OK)
        *workers = pool;
    else
        am__workers_destroy(pool);
    return status;
}

am_status am__workers_run(struct am__workers *pool, am__worker_function *function, void *context)
{
    am_status status = AM_OK;
    pthread_mutex_lock(&pool->lock);
    if (pool->stopping) {
        status = am__fail(AM_ERR_CLOSED, "the group is closed");
    } else {
        pool->function = function;
        pool->context = context;
        pool->working = pool->count;
        pool->runs++;
        pthread_cond_broadcast(&pool->has_work);
        while (pool->working)
            pthread_cond_wait(&pool->finished, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void am__workers_stop(struct am__workers *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
}

void am__workers_destroy(struct am__workers *pool)
{
    am__workers_stop(pool);
    for (int rank = 0; rank < pool->count; rank++)
        am__join_thread(pool->workers[rank].thread);
    pthread_cond_destroy(&pool->has_work);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
