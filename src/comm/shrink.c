/* Shrinking: after a failure the survivors agree on who goes on, and form a new communicator. */
#include <math.h>

#include "comm/abort_group.h"
#include "comm/progress.h"
#include "comm/split.h"
#include "fault/agreement.h"
#include "fault/detector.h"

static am_status check_interruption(void *context)
{
    am_comm *comm = context;
    AM__TRY(am__abort_group_check(comm));
    return am__check_interruption(&comm->settings.interruption, comm->link.rank);
}

static am_status regroup(am_comm *comm, const struct am__decision *decision, int64_t patience,
                         int *former_ranks, am_comm **shrunk)
{
    struct am__link *link = &comm->link;
    if (!am__has_rank(&decision->survivors, link->rank))
        return am__fail(AM_ERR_EXCLUDED, "the other ranks have gone on without rank %d",
                        link->rank);
    struct am__subgroup subgroup = {.id = decision->id};
    for (int rank = 0; rank < link->size; rank++) {
        if (rank == link->rank)
            subgroup.rank = subgroup.size;
        if (am__has_rank(&decision->survivors, rank))
            subgroup.parents[subgroup.size++] = rank;
    }
    struct am__segment_desc desc;
    AM__TRY(am__successor_segment(&desc, link, &subgroup));
    AM__TRY(am__create_subgroup(comm, &subgroup, &desc, shrunk));
    comm->shrunk = true;
    if (former_ranks)
        memcpy(former_ranks, subgroup.parents, (size_t)subgroup.size * sizeof *former_ranks);
    /* What fails from here on has failed the new communicator, which can be shrunk in its turn. */
    am_status status = am__link_back(&(*shrunk)->link);
    if (status != AM_OK)
        am__report_now(&(*shrunk)->link, status);
    am__await_registration(*shrunk, "shrink",
                           (double)(patience > AM__SETTLING_TIME ? patience : AM__SETTLING_TIME) /
                               1e9);
    return AM_OK;
}

static am_status shrink(am_comm *comm, double timeout, am_comm **shrunk, int *former_ranks)
{
    struct am__link *link = &comm->link;
    struct am__decision decision;
    AM__CHECK_ARG(shrunk && !isnan(timeout), shrunk ? "timeout is not a number" : "shrunk is NULL");
    AM__CHECK_ARG(!comm->shrunk, "this communicator has been shrunk already");
    am__check_liveness(link);
    am__report_now(link, am__fail(AM_ERR_ABORTED, "rank %d has begun to shrink", link->rank));
    am__lock(comm);
    am__progress(comm); /* ends what is posted, and waits for readers of its buffers */
    am__unlock(comm);
    int64_t patience = timeout != 0 ? am__duration(timeout) : comm->settings.timeout;
    struct am__agreement setup = {am__draw_id(comm->job_ranks[link->rank]), patience,
                                  check_interruption, .context = comm};
    AM__TRY(am__agree(link, &setup, &decision));
    return regroup(comm, &decision, patience, former_ranks, shrunk);
}

am_status am_comm_shrink(am_comm *comm, double timeout, am_comm **shrunk, int *former_ranks)
{
    if (shrunk)
        *shrunk = NULL;
    AM__TRY(am__check_handle(comm));
    am_status status = shrink(comm, timeout, shrunk, former_ranks);
    return am__record_error(comm, am__in_context(status, "%s", "shrink"));
}

int am_comm_failed_ranks(am_comm *comm, int *ranks, int room)
{
    if (am__check_handle(comm) != AM_OK)
        return 0;
    int count = 0;
    am__check_liveness(&comm->link);
    for (int rank = 0; rank < comm->link.size; rank++)
        if (atomic_load(&comm->link.members[rank].state) && count++ < room && ranks)
            ranks[count - 1] = rank;
    return count;
}
