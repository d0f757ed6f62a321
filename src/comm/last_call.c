#include "comm/last_call.h"

#include <stdio.h>
#include <stdlib.h>

#include "os/thread.h"
#include "util/sized.h"

struct am__thread_record {
    struct am__thread_record *next;
    /* A new thread may get the id of one that has ended, and then takes over its record. So
     * there are about as many records as threads that ever ran at once. */
    uintptr_t id;
    uint64_t thread;
    am_stats stats;
    char error[AM__ERROR_BYTES];
};

static _Thread_local uint64_t this_thread; /* a number that no other has had; 0 until needed */

static struct am__thread_record *record_with_own_id(const am_comm *comm)
{
    struct am__thread_record *record = comm->thread_records;
    while (record && record->id != am__thread_id())
        record = record->next;
    return record;
}

static const struct am__thread_record *find_record(const am_comm *comm)
{
    const struct am__thread_record *record = record_with_own_id(comm);
    return record && record->thread == this_thread ? record : NULL;
}

/* NULL if there is no memory. */
static struct am__thread_record *take_record(am_comm *comm)
{
    static _Atomic uint64_t threads;
    if (!this_thread)
        this_thread = atomic_fetch_add(&threads, 1) + 1;
    struct am__thread_record *record = record_with_own_id(comm);
    if (!record && (record = calloc(1, sizeof *record))) {
        record->next = comm->thread_records;
        comm->thread_records = record;
    }
    if (record && record->thread != this_thread)
        *record = (struct am__thread_record){record->next, am__thread_id(), .thread = this_thread};
    return record;
}

am_stats *am__stats_in_record(am_comm *comm)
{
    struct am__thread_record *own = take_record(comm);
    return own ? &own->stats : NULL;
}

void am__set_last_error(am_comm *comm)
{
    struct am__thread_record *own = comm->settings.progress_thread ? take_record(comm) : NULL;
    snprintf(comm->error, sizeof comm->error, "%s", am__last_error());
    if (own)
        memcpy(own->error, comm->error, sizeof own->error);
}

void am__free_thread_records(am_comm *comm)
{
    for (struct am__thread_record *record; (record = comm->thread_records);) {
        comm->thread_records = record->next;
        free(record);
    }
}

const char *am_error(const am_comm *comm)
{
    static _Thread_local char copy[AM__ERROR_BYTES];
    if (!comm || comm->forks != am__forks)
        return am__last_error();
    pthread_mutex_t *lock = (pthread_mutex_t *)&comm->lock;
    pthread_mutex_lock(lock);
    const struct am__thread_record *own = find_record(comm);
    memcpy(copy, own && *own->error ? own->error : comm->error, sizeof copy);
    pthread_mutex_unlock(lock);
    return copy;
}

am_status am_last_stats(const am_comm *comm, am_stats *stats)
{
    AM__TRY(am__check_handle(comm));
    AM__CHECK_ARG(stats, "stats is NULL");
    pthread_mutex_t *lock = (pthread_mutex_t *)&comm->lock;
    pthread_mutex_lock(lock);
    const struct am__thread_record *own = find_record(comm);
    am_stats last = own && own->stats.name ? own->stats : comm->last;
    pthread_mutex_unlock(lock);
    AM__CHECK_ARG(last.name, "no call has succeeded on the communicator yet");
    am__write_sized(stats, &last, sizeof last, AM__SIZE_THROUGH(am_stats, zero_copy));
    return AM_OK;
}
