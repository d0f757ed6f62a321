/* Splitting, in three control gathers: colours and keys; where each group's first rank on each host
 * has put its segment; and whether everyone has attached. */
#include "comm/split.h"

#include <stdlib.h>

#include "comm/control_gather.h"
#include "fault/membership.h"

static int compare_keys(const void *one, const void *other, void *answers)
{
    int a = *(const int *)one, b = *(const int *)other;
    int key_a = ((struct am__contribution *)answers)[a].key,
        key_b = ((struct am__contribution *)answers)[b].key;
    return key_a != key_b ? (key_a > key_b) - (key_a < key_b) : a - b;
}

static void find_group(struct am__subgroup *group, const struct am__control_gather *gather)
{
    const struct am__link *parent = &gather->comm->link;
    group->rank = group->size = 0;
    for (int rank = 0; rank < parent->size; rank++)
        if (gather->answers[rank].color == gather->own.color)
            group->parents[group->size++] = rank;
    qsort_r(group->parents, (size_t)group->size, sizeof(int), compare_keys, gather->answers);
    for (int rank = 0; rank < group->size; rank++)
        if (group->parents[rank] == parent->rank)
            group->rank = rank;
    group->id = gather->answers[group->parents[0]].id;
}

am_status am__create_subgroup(am_comm *parent, const struct am__subgroup *subgroup,
                              const struct am__segment_desc *desc, am_comm **comm)
{
    struct am__link link;
    AM__TRY(am__subgroup_attach(&link, &parent->link, subgroup, desc));
    return am__comm_create(&link, &parent->settings, parent, subgroup, comm);
}

static am_status split(struct am__control_gather *gather, am_status status,
                       struct am__mapping **segment, am_comm **comm)
{
    const struct am__link *parent = &gather->comm->link;
    bool takes_part = gather->own.color != AM_NO_COLOR;
    AM__TRY(am__control_gather(gather, status));

    struct am__subgroup group;
    find_group(&group, gather);
    int first = am__first_on_host(parent, &group);
    if (takes_part && first == parent->rank)
        status = am__subgroup_segment(&gather->own.desc, parent, &group, segment);
    AM__TRY(am__control_gather(gather, status));

    if (takes_part)
        status = am__create_subgroup(gather->comm, &group, &gather->answers[first].desc, comm);
    return am__control_gather(gather, *comm ? am__link_back(&(*comm)->link) : status);
}

am_status am_comm_split(am_comm *comm, int color, int key, am_comm **result)
{
    if (result)
        *result = NULL;
    AM__TRY(am__check_handle(comm));
    am_status status = AM_OK;
    if (!result)
        status = am__fail(AM_ERR_ARGUMENT, "group is NULL");
    else if (color < AM_NO_COLOR)
        status = am__fail(AM_ERR_ARGUMENT, "color is %d, not AM_NO_COLOR, 0 or more", color);

    struct am__control_gather gather = {
        .comm = comm, .purpose = "split", .own = {.color = color, .key = key}};
    gather.own.id = am__draw_id(comm->job_ranks[comm->link.rank]);
    am_comm *group = NULL;
    struct am__mapping *segment = NULL;
    status = split(&gather, status, &segment, &group);
    am__arena_unmap(comm->link.arena, segment);
    free(gather.answers);
    if (status == AM_OK && group)
        am__note_all_registered(&group->link);
    if (status == AM_OK && result)
        *result = group;
    else
        am_comm_destroy(group);
    return status;
}

am_status am__keep_if_ok(am_comm **comms, int size, am_status status)
{
    for (int rank = 0; rank < size && status != AM_OK; rank++) {
        am_comm_destroy(comms[rank]);
        comms[rank] = NULL;
    }
    return status;
}

am_status am__split_threads(am_comm *const *parents, int size, am_comm **comms)
{
    struct am__subgroup group = {.size = size,
                                 .id = am__draw_id(parents[0]->job_ranks[am_rank(parents[0])])};
    struct am__segment_desc desc;
    for (int rank = 0; rank < size; rank++) {
        group.parents[rank] = am_rank(parents[rank]);
        comms[rank] = NULL;
    }
    struct am__mapping *segment;
    am_status status = am__subgroup_segment(&desc, &parents[0]->link, &group, &segment);
    for (; group.rank < size && status == AM_OK; group.rank++)
        status = am__create_subgroup(parents[group.rank], &group, &desc, &comms[group.rank]);
    if (status == AM_OK)
        status = am__link_back_all(&comms[0]->link);
    am__arena_unmap(parents[0]->link.arena, segment);
    return am__keep_if_ok(comms, size, status);
}
