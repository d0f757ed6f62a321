#include "mesh/workers.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/cpu.h"
#include "os/thread.h"
#include "util/error.h"

struct worker {
    struct am__workers *team;
    pthread_t thread;
};

struct am__workers {
    pthread_mutex_t lock;
    pthread_cond_t called, finished;
    am__job *job; /* NULL between jobs */
    void *context;
    uint64_t jobs; /* given so far */
    int count, working;
    bool dismissed;
    struct worker workers[];
};

static void *work(void *subject)
{
    struct worker *self = subject;
    struct am__workers *team = self->team;
    pthread_mutex_lock(&team->lock);
    for (uint64_t done = 0; done < team->jobs || !team->dismissed;) {
        if (done == team->jobs) {
            pthread_cond_wait(&team->called, &team->lock);
            continue;
        }
        pthread_mutex_unlock(&team->lock);
        team->job((int)(self - team->workers), team->context);
        pthread_mutex_lock(&team->lock);
        done++;
        if (--team->working == 0)
            pthread_cond_signal(&team->finished);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

static am_status hire(struct am__workers *team, const cpu_set_t *cpus)
{
    struct worker *worker = &team->workers[team->count];
    worker->team = team;
    int error = am__create_thread(&worker->thread, work, worker);
    if (error) {
        errno = error;
        return am__fail_errno("cannot start the worker of rank %d", team->count);
    }
    char name[32];
    snprintf(name, sizeof name, "allmesh %d", team->count++);
    pthread_setname_np(worker->thread, name);
    if (cpus) /* a container may forbid it, which costs only speed */
        pthread_setaffinity_np(worker->thread, sizeof *cpus, cpus);
    return AM_OK;
}

am_status am__workers_start(int count, bool pinned, struct am__workers **workers)
{
    struct am__workers *team = calloc(1, sizeof *team + (size_t)count * sizeof *team->workers);
    cpu_set_t *shares = malloc((size_t)count * sizeof *shares);
    if (!team || !shares) {
        free(team);
        free(shares);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->called, NULL);
    pthread_cond_init(&team->finished, NULL);
    pinned = pinned && am__divide_cpus(count, shares);
    am_status status = AM_OK;
    while (team->count < count && status == AM_OK)
        status = hire(team, pinned ? &shares[team->count] : NULL);
    free(shares);
    if (status == AM_OK)
        *workers = team;
    else
        am__workers_destroy(team);
    return status;
}

am_status am__workers_run(struct am__workers *team, am__job *job, void *context)
{
    am_status status = AM_OK;
    pthread_mutex_lock(&team->lock);
    if (team->dismissed) {
        status = am__fail(AM_ERR_CLOSED, "the group is closed");
    } else if (team->job) {
        status = am__fail(AM_ERR_ARGUMENT, "the group's workers are already running a function");
    } else {
        team->job = job;
        team->context = context;
        team->working = team->count;
        team->jobs++;
        pthread_cond_broadcast(&team->called);
        while (team->working)
            pthread_cond_wait(&team->finished, &team->lock);
        team->job = NULL;
    }
    pthread_mutex_unlock(&team->lock);
    return status;
}

void am__workers_dismiss(struct am__workers *team)
{
    pthread_mutex_lock(&team->lock);
    team->dismissed = true;
    pthread_cond_broadcast(&team->called);
    pthread_mutex_unlock(&team->lock);
}

void am__workers_destroy(struct am__workers *team)
{
    am__workers_dismiss(team);
    for (int rank = 0; rank < team->count; rank++)
        pthread_join(team->workers[rank].thread, NULL);
    pthread_cond_destroy(&team->called);
    pthread_cond_destroy(&team->finished);
    pthread_mutex_destroy(&team->lock);
    free(team);
}
