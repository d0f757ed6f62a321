#include "comm/deadlines.h"

#include "allmesh/collectives.h"
#include "comm/comm.h"
#include "fault/deadline.h"
#include "fault/detector.h"

#define CHECK_INTERVAL (5 * AM__MILLISECOND)
#define LIVENESS_INTERVAL (100 * AM__MILLISECOND)
#define LONGEST_SILENCE AM__SECOND         /* of a rank that polls: several of its longest sleeps */
#define FIRST_LEVEL (16 * AM__MILLISECOND) /* each later one reaches 4 times as far */

static pthread_mutex_t relatives_lock;

/* A child's communicators are no relatives of those that it inherits. */
static void reset_lock(void)
{
    pthread_mutex_init(&relatives_lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    reset_lock();
    pthread_atfork(NULL, NULL, reset_lock);
}

void am__deadlines_init(am_comm *comm, am_comm *parent)
{
    struct am__deadlines *deadlines = &comm->deadlines;
    am__list_init(&deadlines->due);
    for (int level = 0; level < AM__DEADLINE_LEVELS; level++)
        am__list_init(&deadlines->levels[level].tasks);
    am__list_init(&deadlines->relatives);
    pthread_mutex_lock(&relatives_lock);
    if (parent)
        am__list_append(&parent->deadlines.relatives, &deadlines->relatives);
    pthread_mutex_unlock(&relatives_lock);
}

void am__deadlines_release(am_comm *comm)
{
    pthread_mutex_lock(&relatives_lock);
    am__list_remove(&comm->deadlines.relatives);
    pthread_mutex_unlock(&relatives_lock);
}

static uint64_t moves_of(const am_comm *comm)
{
    return am__next_collective(&comm->link) + comm->p2p.started + comm->p2p.moves;
}

static uint64_t moves_of_rank(am_comm *comm)
{
    uint64_t moves = moves_of(comm);
    pthread_mutex_lock(&relatives_lock);
    AM__EACH (node, &comm->deadlines.relatives)
        moves += moves_of(AM__ITEM(node, am_comm, deadlines.relatives));
    pthread_mutex_unlock(&relatives_lock);
    return moves;
}

void am__check_peers(am_comm *comm, int64_t now)
{
    comm->deadlines.next_liveness_check = now + LIVENESS_INTERVAL;
    am__share_liveness_check(&comm->link, now);
    if (comm->link.remote)
        am__check_connections(&comm->link, now, comm->p2p.from_anyone);
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static void time_out(am_comm *comm, struct am__task *task, int64_t now)
{
    struct am__link *link = &comm->link;
    int64_t timeout = am__timeout_of(comm, task);
    int64_t since = now - earlier(timeout / 2, LONGEST_SILENCE);
    bool suspects[AM_MAX_RANKS] = {0}, is_message = am__is_message(task->call.kind);
    if (!is_message)
        am__engine_suspects(&comm->engine, since, suspects);
    else
        for (int rank = 0; rank < link->size; rank++)
            suspects[rank] = task->stats.peer == AM_ANY_SOURCE
                                 ? rank != link->rank && !am__has_left(link, rank)
                                 : rank == task->stats.peer;
    am__mark_stalled(link, suspects, since);
    am__blame(link, suspects, timeout, since);
    if (is_message)
        am__explain_wait(&comm->p2p, task);
    am__task_report(task, link, AM_ERR_TIMEOUT);
}

/* Fails the communicator once it is known whom to blame, and until then gives when that will be. */
static int64_t handle_overdue(am_comm *comm, struct am__task *task, int64_t now)
{
    int64_t *query = &comm->deadlines.status_query;
    *query = *query ? *query : now;
    int64_t known = comm->link.remote ? am__query_status(&comm->link, now, *query) : now;
    if (known <= now) {
        am__check_liveness(&comm->link); /* a death is the better explanation */
        time_out(comm, task, comm->link.remote ? *query : now);
    }
    return known;
}

/* A deadline runs from the last move. After a gap the whole job may have been suspended, and it
 * runs afresh; but only once, or a rare tester would wait for ever. */
static int64_t deadline_of(struct am__task_deadline *deadline, int64_t moved_at, int64_t last_gap,
                           int64_t timeout)
{
    if (moved_at > deadline->quiet_since) {
        deadline->quiet_since = moved_at;
        deadline->restarted = false;
    }
    if (last_gap > deadline->quiet_since && !deadline->restarted) {
        deadline->quiet_since = last_gap;
        deadline->restarted = true;
    }
    return deadline->quiet_since + timeout;
}

static int64_t deadline_of_task(const am_comm *comm, struct am__task *task, int64_t now)
{
    const struct am__deadlines *deadlines = &comm->deadlines;
    int64_t moved_at = !task->deadline.quiet_since       ? now
                       : am__is_message(task->call.kind) ? am__p2p_moved_at(&comm->p2p, task)
                                                         : deadlines->collectives.at;
    return deadline_of(&task->deadline,
                       moved_at > deadlines->resumed ? moved_at : deadlines->resumed,
                       deadlines->last_gap, am__timeout_of(comm, task));
}

static bool tested_task_is_overdue(am_comm *comm, int64_t now)
{
    __typeof__(comm->deadlines.tested) *tested = &comm->deadlines.tested;
    if (tested->since_check) {
        tested->last_gap = now - tested->at > LONGEST_SILENCE ? now : tested->last_gap;
        tested->at = now;
        tested->since_check = false;
    }
    if (!tested->task || am__list_empty(&tested->task->unfinished) ||
        now - tested->at > LONGEST_SILENCE)
        return false;
    am__observe(&tested->rank, moves_of_rank(comm), now);
    int64_t resumed = comm->deadlines.resumed;
    int64_t deadline =
        deadline_of(&tested->deadline, tested->rank.at > resumed ? tested->rank.at : resumed,
                    tested->last_gap, comm->settings.timeout);
    comm->deadlines.next = deadline;
    return deadline <= now;
}

static void move_to(struct am__node *list, struct am__node *node)
{
    am__list_remove(node);
    am__list_append(list, node);
}

static void schedule(struct am__deadlines *deadlines, struct am__task *task, int64_t deadline,
                     int64_t now)
{
    int index = 0;
    while (index < AM__DEADLINE_LEVELS - 1 && deadline - now >= FIRST_LEVEL << 2 * index)
        index++;
    struct am__deadline_level *level = &deadlines->levels[index];
    level->earliest = am__list_empty(&level->tasks) ? deadline : earlier(level->earliest, deadline);
    move_to(&level->tasks, &task->deadline.node);
}

/* Returns the first whose deadline has passed, or NULL. */
static struct am__task *review_tasks(am_comm *comm, int64_t now)
{
    struct am__deadlines *deadlines = &comm->deadlines;
    struct am__task *overdue = NULL;
    for (int level = 0; level < AM__DEADLINE_LEVELS; level++)
        if (deadlines->levels[level].earliest <= now)
            AM__EACH (node, &deadlines->levels[level].tasks)
                move_to(&deadlines->due, node);
    AM__EACH (node, &deadlines->due) {
        struct am__task *task = AM__ITEM(node, struct am__task, deadline.node);
        int64_t deadline = deadline_of_task(comm, task, now);
        if (deadline > now)
            schedule(deadlines, task, deadline, now);
        else if (!overdue)
            overdue = task;
    }
    for (int level = 0; level < AM__DEADLINE_LEVELS; level++)
        if (!am__list_empty(&deadlines->levels[level].tasks))
            deadlines->next = earlier(deadlines->next, deadlines->levels[level].earliest);
    return overdue;
}

bool am__check_deadlines(am_comm *comm, int64_t now)
{
    struct am__deadlines *deadlines = &comm->deadlines;
    if (now < deadlines->next_check || am__list_empty(&comm->unfinished))
        return false;
    if (now - deadlines->next_check > LONGEST_SILENCE)
        deadlines->last_gap = now;
    deadlines->next_check = now + CHECK_INTERVAL;
    if (now >= deadlines->next_liveness_check)
        am__check_peers(comm, now);

    const struct am__task *newest =
        AM__ITEM(comm->unfinished.previous, struct am__task, unfinished);
    am__show_waiting(&comm->link, now,
                     am__is_message(newest->call.kind) ? newest->stats.peer
                                                       : am__engine_awaited(&comm->engine));
    am__observe(&deadlines->collectives, am__engine_moves(&comm->engine), now);
    am__p2p_observe(&comm->p2p, now);
    deadlines->next = now + AM__NEVER;
    bool tests_in_vain = tested_task_is_overdue(comm, now);
    struct am__task *overdue = review_tasks(comm, now);
    if (overdue || tests_in_vain)
        deadlines->next = handle_overdue(comm, overdue ? overdue : deadlines->tested.task, now);
    else
        deadlines->status_query = 0;
    return true;
}
