#include "comm/abort_group.h"

#include <stdlib.h>

struct am__abort_group {
    pthread_mutex_t lock;
    struct am__node members;
    bool dropped;
    am_status status; /* of its first failure */
    struct am__text cause;
};

struct am__abort_group *am__abort_group_create(void)
{
    struct am__abort_group *abort_group = calloc(1, sizeof *abort_group);
    if (abort_group) {
        pthread_mutex_init(&abort_group->lock, NULL);
        am__list_init(&abort_group->members);
    }
    return abort_group;
}

static void unlock_or_free(struct am__abort_group *abort_group)
{
    bool unused = abort_group->dropped && am__list_empty(&abort_group->members);
    pthread_mutex_unlock(&abort_group->lock);
    if (unused) {
        pthread_mutex_destroy(&abort_group->lock);
        free(abort_group);
    }
}

void am__abort_group_release(struct am__abort_group *abort_group)
{
    if (!abort_group)
        return;
    pthread_mutex_lock(&abort_group->lock);
    abort_group->dropped = true;
    unlock_or_free(abort_group);
}

void am__abort_group_add(am_comm *comm, struct am__abort_group *abort_group)
{
    if (!abort_group)
        return;
    comm->abort_group = abort_group;
    pthread_mutex_lock(&abort_group->lock);
    am__list_append(&abort_group->members, &comm->in_abort_group);
    if (abort_group->status != AM_OK)
        am__report_now(&comm->link, am__fail(abort_group->status, "%s", abort_group->cause.chars));
    pthread_mutex_unlock(&abort_group->lock);
}

void am__abort_group_remove(am_comm *comm)
{
    if (!comm->abort_group)
        return;
    pthread_mutex_lock(&comm->abort_group->lock);
    am__list_remove(&comm->in_abort_group);
    unlock_or_free(comm->abort_group);
}

/* The lock also keeps a released rank's echo from overtaking the cause. */
void am__abort_group_fail(struct am__abort_group *abort_group, am_status status)
{
    pthread_mutex_lock(&abort_group->lock);
    if (abort_group->status == AM_OK) {
        abort_group->status = status;
        am__append(&abort_group->cause, "%s", am__last_error());
    }
    AM__EACH (node, &abort_group->members)
        am__report_now(&AM__ITEM(node, am_comm, in_abort_group)->link, status);
    pthread_mutex_unlock(&abort_group->lock);
}

am_status am__abort_group_check(const am_comm *comm)
{
    struct am__abort_group *abort_group = comm->abort_group;
    if (!abort_group)
        return AM_OK;
    pthread_mutex_lock(&abort_group->lock);
    am_status status = abort_group->status;
    pthread_mutex_unlock(&abort_group->lock);
    return status == AM_OK ? AM_OK : am__fail(status, "%s", abort_group->cause.chars);
}
