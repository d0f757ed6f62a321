/* When a communicator's calls time out. A call has a deadline if it is a collective, has a timeout
 * of its own, or is being waited for. A message that is only tested has one while its rank makes no
 * progress at all. These need the right to touch the communicator, unless they say otherwise. */
#pragma once

#include "task/task.h"

enum { AM__DEADLINE_LEVELS = 12 };

struct am__deadlines {
    int64_t next_check, next_liveness_check;
    int64_t next;         /* no deadline is earlier */
    int64_t status_query; /* when a deadline passed, and ranks on other hosts were asked; or 0 */
    int64_t resumed;      /* after this process was found to have been stopped */
    int64_t last_gap;     /* the end of the latest long time without a check */
    struct am__activity collectives;

    struct am__node due; /* the tasks that the next check looks at: new and overdue ones */
    /* The others, by how far off their deadlines are, as in a hierarchical timing wheel. A level
     * is looked at only when its earliest may have passed, which is seldom for the long ones. */
    struct am__deadline_level {
        struct am__node tasks;
        int64_t earliest;
    } levels[AM__DEADLINE_LEVELS];

    struct {
        struct am__task *task; /* the latest, which stands for all; or NULL */
        bool since_check;
        int64_t at, last_gap;
        struct am__activity rank; /* on all of its communicators */
        struct am__task_deadline deadline;
    } tested;
    struct am__node relatives; /* the rank's other communicators, under a lock of their own */
};

/* Neither needs that right. A communicator that joins has no parent. */
void am__deadlines_init(am_comm *comm, am_comm *parent);
void am__deadlines_release(am_comm *comm);

/* Does nothing if the task has one already, or has left the communicator's hands. */
static inline void am__start_deadline(struct am__deadlines *deadlines, struct am__task *task)
{
    if (am__list_empty(&task->deadline.node) && !am__list_empty(&task->unfinished)) {
        task->deadline.quiet_since = 0;
        am__list_append(&deadlines->due, &task->deadline.node);
    }
}

static inline bool am__lacks_deadline(const struct am__task *task)
{
    return am__list_empty(&task->deadline.node) && task->call.timeout == 0;
}

/* Whoever frees the task must first put NULL in its place. */
static inline void am__note_test(struct am__deadlines *deadlines, struct am__task *task)
{
    if (task && am__lacks_deadline(task)) {
        deadlines->tested.task = task;
        deadlines->tested.since_check = true;
    }
}

/* Looks for dead ranks and broken connections. */
void am__check_peers(am_comm *comm, int64_t now);

/* Looks for dead ranks and passed deadlines, if it is time to. Returns whether it has looked. */
bool am__check_deadlines(am_comm *comm, int64_t now);
