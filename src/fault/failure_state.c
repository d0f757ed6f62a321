#include "fault/failure_state.h"

#include <stdio.h>

#include "fault/gossip.h"

enum { MOST_NAMED = 16 };
enum { OWN_CAUSE, HEARD_CAUSE };

/* Each writer has a cause of its own to fill in, so one that dies half way blocks nobody. */
static void fail(struct am__link *link, int slot, const struct am__cause *cause, uint64_t from)
{
    if (!atomic_load(&link->control->reporter)) {
        am__local_member(link, link->rank)->causes[slot] = *cause;
        atomic_compare_exchange_strong(&link->control->reporter, &(int){0},
                                       1 + 2 * link->rank + slot);
    }
    uint64_t earliest = atomic_load(&link->control->failed_from);
    while (from < earliest &&
           !atomic_compare_exchange_weak(&link->control->failed_from, &earliest, from))
        continue;
    if (from < earliest)
        am__wake_all(link);
}

void am__report_failure(struct am__link *link, am_status status, uint64_t from, const char *call,
                        uint64_t id)
{
    struct am__cause cause = {.status = status, .rank = link->rank, .id = id};
    snprintf(cause.call, sizeof cause.call, "%s", call);
    snprintf(cause.text, sizeof cause.text, "%s", am__last_error());
    /* Held to the end: the failure may set off a detach, which waits here for us. */
    pthread_mutex_lock(&link->report_lock);
    fail(link, OWN_CAUSE, &cause, from);
    if (link->remote && link->remote->registered) {
        am__lock_gossip(link);
        am__publish_failure(link);
        am__unlock_gossip(link);
    }
    pthread_mutex_unlock(&link->report_lock);
}

void am__report_now(struct am__link *link, am_status status)
{
    am__report_failure(link, status, am__next_collective(link), "", 0);
}

void am__adopt_cause(struct am__link *link, const struct am__cause *cause, uint64_t from)
{
    fail(link, HEARD_CAUSE, cause, from);
}

const struct am__cause *am__first_cause(const struct am__link *link)
{
    int reporter = atomic_load(&link->control->reporter) - 1;
    return &am__local_member(link, reporter / 2)->causes[reporter % 2];
}

am_status am__fail_with_cause(const struct am__link *link, uint64_t id)
{
    const struct am__cause *cause = am__first_cause(link);
    bool same_call = id && cause->id == id && (!(id & AM__OWN_CALL) || cause->rank == link->rank);
    if (!cause->call[0] || same_call)
        return am__fail(cause->status, "%s", cause->text);
    return am__fail(cause->status, "%s failed on rank %d: %s", cause->call, cause->rank,
                    cause->text);
}

void am__append_rank(struct am__text *text, const struct am__link *link, int rank)
{
    const struct am__peer_info *peer_info = link->remote ? &link->remote->peers[rank] : NULL;
    if (peer_info)
        am__append(text, "rank %d (pid %d on %s)", rank, peer_info->pid, peer_info->host_name);
    else
        am__append(text, "rank %d (pid %d)", rank, link->members[rank].pid);
}

int am__append_ranks(struct am__text *text, const bool *marked, int size)
{
    int count = 0, named = 0;
    for (int rank = 0; rank < size; rank++)
        count += marked[rank];
    for (int rank = 0; rank < size && named < MOST_NAMED; rank++)
        if (marked[rank] && ++named)
            am__append(text, "%srank %d", named == 1 ? "" : named == count ? " and " : ", ", rank);
    if (named < count)
        am__append(text, " and %d more", count - named);
    return count;
}
