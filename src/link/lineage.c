#include "link/lineage.h"

#include <stdlib.h>

uint64_t am__draw_id(int job_rank)
{
    static _Atomic uint64_t draws;
    return (atomic_fetch_add(&draws, 1) + 1) * AM_MAX_RANKS + (uint64_t)job_rank;
}

static bool shares_host(const struct am__link *parent, int rank)
{
    return rank >= 0 && !am__is_far(parent, rank);
}

int am__first_on_host(const struct am__link *parent, const struct am__offspring *offspring)
{
    int rank = 0;
    while (!shares_host(parent, offspring->parents[rank]))
        rank++;
    return offspring->parents[rank];
}

static int count_on_host(const struct am__link *parent, const struct am__offspring *offspring)
{
    int count = 0;
    for (int rank = 0; rank < offspring->size; rank++)
        count += shares_host(parent, offspring->parents[rank]);
    return count;
}

static struct am__site describe_site(const struct am__link *parent,
                                     const struct am__offspring *offspring)
{
    return (struct am__site){.facts = parent->site.facts,
                             .size = offspring->size,
                             .local_size = count_on_host(parent, offspring),
                             .id = offspring->id};
}

am_status am__offspring_site(struct am__site *site, const struct am__link *parent,
                             const struct am__offspring *offspring, struct am__mapping **segment)
{
    const struct am__member *known[AM_MAX_RANKS];
    for (int rank = 0; rank < offspring->size; rank++) {
        int before = offspring->parents[rank];
        known[rank] = shares_host(parent, before) ? &parent->members[before] : NULL;
    }
    *site = describe_site(parent, offspring);
    return am__site_create(site, parent->arena, known, segment);
}

am_status am__successor_site(struct am__site *site, const struct am__link *parent,
                             const struct am__offspring *offspring)
{
    uint64_t first = 0;
    struct am__mapping *segment = NULL;
    am_status status = AM_OK;
    if (!atomic_load(&parent->board->successor))
        status = am__offspring_site(site, parent, offspring, &segment);
    if (segment && status == AM_OK) {
        /* Ranks come to it at any time for as long as they are attached to the parent. */
        am__arena_pin(parent->arena, segment, parent->segment);
        if (!atomic_compare_exchange_strong(&parent->board->successor, &first, site->range))
            am__arena_pin(parent->arena, segment, NULL);
    }
    am__arena_unmap(parent->arena, segment);
    *site = describe_site(parent, offspring);
    site->range = atomic_load(&parent->board->successor);
    return site->range ? AM_OK : status;
}

static am_status inherit(struct am__link *link, const struct am__link *parent)
{
    link->crowded = parent->crowded;
    link->ancestors = malloc((parent->ancestor_count + 1) * sizeof *link->ancestors);
    if (!link->ancestors)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    for (size_t i = 0; i < parent->ancestor_count; i++)
        link->ancestors[i] = parent->ancestors[i];
    link->ancestors[parent->ancestor_count] = parent->site.range;
    link->ancestor_count = parent->ancestor_count + 1;
    return AM_OK;
}

static am_status attach(struct am__link *link, const struct am__link *parent,
                        const struct am__offspring *offspring, const struct am__site *site)
{
    if (site->local_size == site->size)
        return am__link_attach(link, parent->arena, site, offspring->rank, NULL);
    struct am__seat *seats = malloc((size_t)offspring->size * sizeof *seats);
    if (!seats)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    for (int rank = 0; rank < offspring->size; rank++)
        seats[rank] = parent->far->seats[offspring->parents[rank]];
    struct am__span span = {parent->far->network, seats};
    am_status status = am__link_attach(link, parent->arena, site, offspring->rank, &span);
    free(seats);
    return status;
}

am_status am__offspring_attach(struct am__link *link, const struct am__link *parent,
                               const struct am__offspring *offspring, const struct am__site *site)
{
    AM__TRY(attach(link, parent, offspring, site));
    am_status status = inherit(link, parent);
    if (status == AM_OK)
        am__link_settle(link);
    else
        am__link_detach(link);
    return status;
}
