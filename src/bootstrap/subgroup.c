#include "bootstrap/subgroup.h"

#include <stdlib.h>

uint64_t am__draw_id(int job_rank)
{
    static _Atomic uint64_t draws;
    return (atomic_fetch_add(&draws, 1) + 1) * AM_MAX_RANKS + (uint64_t)job_rank;
}

static bool shares_host(const struct am__link *parent, int rank)
{
    return rank >= 0 && !am__is_remote(parent, rank);
}

int am__first_on_host(const struct am__link *parent, const struct am__subgroup *subgroup)
{
    int rank = 0;
    while (!shares_host(parent, subgroup->parents[rank]))
        rank++;
    return subgroup->parents[rank];
}

static int count_on_host(const struct am__link *parent, const struct am__subgroup *subgroup)
{
    int count = 0;
    for (int rank = 0; rank < subgroup->size; rank++)
        count += shares_host(parent, subgroup->parents[rank]);
    return count;
}

static struct am__segment_desc describe_segment(const struct am__link *parent,
                                                const struct am__subgroup *subgroup)
{
    return (struct am__segment_desc){.params = parent->desc.params,
                                     .size = subgroup->size,
                                     .local_size = count_on_host(parent, subgroup),
                                     .id = subgroup->id};
}

am_status am__subgroup_segment(struct am__segment_desc *desc, const struct am__link *parent,
                               const struct am__subgroup *subgroup, struct am__mapping **segment)
{
    *desc = describe_segment(parent, subgroup);
    return am__segment_create(desc, parent->arena, &(struct am__origin){parent, subgroup->parents},
                              segment);
}

am_status am__successor_segment(struct am__segment_desc *desc, const struct am__link *parent,
                                const struct am__subgroup *subgroup)
{
    uint64_t first = 0;
    struct am__mapping *segment = NULL;
    am_status status = AM_OK;
    if (!atomic_load(&parent->control->successor))
        status = am__subgroup_segment(desc, parent, subgroup, &segment);
    if (segment && status == AM_OK) {
        /* Ranks come to it at any time for as long as they are attached to the parent. */
        am__arena_pin(parent->arena, segment, parent->segment);
        if (!atomic_compare_exchange_strong(&parent->control->successor, &first, desc->range))
            am__arena_pin(parent->arena, segment, NULL);
    }
    am__arena_unmap(parent->arena, segment);
    *desc = describe_segment(parent, subgroup);
    desc->range = atomic_load(&parent->control->successor);
    return desc->range ? AM_OK : status;
}

static am_status inherit(struct am__link *link, const struct am__link *parent)
{
    link->oversubscribed = parent->oversubscribed;
    link->ancestors = malloc((parent->ancestor_count + 1) * sizeof *link->ancestors);
    AM__CHECK_ALLOC(link->ancestors);
    for (size_t i = 0; i < parent->ancestor_count; i++)
        link->ancestors[i] = parent->ancestors[i];
    link->ancestors[parent->ancestor_count] = parent->desc.range;
    link->ancestor_count = parent->ancestor_count + 1;
    return AM_OK;
}

static am_status attach(struct am__link *link, const struct am__link *parent,
                        const struct am__subgroup *subgroup, const struct am__segment_desc *desc)
{
    if (desc->local_size == desc->size)
        return am__link_attach(link, parent->arena, desc, subgroup->rank, NULL);
    struct am__peer_info *peers = malloc((size_t)subgroup->size * sizeof *peers);
    AM__CHECK_ALLOC(peers);
    for (int rank = 0; rank < subgroup->size; rank++)
        peers[rank] = parent->remote->peers[subgroup->parents[rank]];
    struct am__remote_desc span = {parent->remote->network, peers};
    am_status status = am__link_attach(link, parent->arena, desc, subgroup->rank, &span);
    free(peers);
    return status;
}

am_status am__subgroup_attach(struct am__link *link, const struct am__link *parent,
                              const struct am__subgroup *subgroup,
                              const struct am__segment_desc *desc)
{
    AM__TRY(attach(link, parent, subgroup, desc));
    am_status status = inherit(link, parent);
    if (status == AM_OK)
        status = am__link_complete(link);
    if (status != AM_OK)
        am__link_detach(link);
    return status;
}
