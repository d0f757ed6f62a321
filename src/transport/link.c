#include "transport/link.h"

#include <stdlib.h>

#include "os/process.h"
#include "transport/remote.h"

/* Offsets within a segment. Each rank of this host has an area for its headers, and one for its
 * summaries. They are short, so that a rank that reads all headers needs few page tables. */
struct layout {
    struct am__tuning tuning;
    size_t areas[AM__MULTICAST], area_bytes[AM__MULTICAST];
    size_t multicast_slots, multicast_credits; /* within an area for headers */
    size_t control, doorbells, members, local_members, directory, pool, bytes;
};

static size_t slots_bytes(const struct am__tuning *tuning, enum am__channel channel)
{
    return tuning->slot_bytes[channel] ? tuning->slots[channel] * am__slot_stride(tuning, channel)
                                       : 0;
}

static size_t after(size_t start, size_t bytes)
{
    return start + am__round_up(bytes, AM__LINE_PAIR);
}

/* The creator backs the records that follow the areas. So the file reaches past those, and a look
 * at the headers of a rank that has yet to back them cannot fault. */
static void lay_out(struct layout *layout, const struct am__segment_desc *desc)
{
    struct am__tuning *tuning = &layout->tuning;
    am__tune(tuning, &desc->params, desc->size, desc->local_size);
    size_t ranks = (size_t)desc->size, locals = (size_t)desc->local_size, page = am__page_bytes();
    layout->multicast_slots = slots_bytes(tuning, AM__HEADERS);
    layout->multicast_credits = after(layout->multicast_slots, slots_bytes(tuning, AM__MULTICAST));
    layout->area_bytes[AM__HEADERS] =
        am__round_up(layout->multicast_credits + locals * sizeof(uint32_t), page);
    layout->area_bytes[AM__SUMMARIES] = am__round_up(slots_bytes(tuning, AM__SUMMARIES), page);
    layout->areas[AM__HEADERS] = 0;
    layout->areas[AM__SUMMARIES] = locals * layout->area_bytes[AM__HEADERS];
    layout->control = layout->areas[AM__SUMMARIES] + locals * layout->area_bytes[AM__SUMMARIES];
    layout->doorbells = after(layout->control, sizeof(struct am__control_block));
    layout->members = after(layout->doorbells, ranks * sizeof(am__doorbell));
    layout->local_members = after(layout->members, ranks * sizeof(struct am__member));
    layout->directory = after(layout->local_members, locals * sizeof(struct am__local_member));
    layout->pool = am__round_up(
        layout->directory + locals * locals * sizeof(struct am__directory_entry), page);
    size_t most = 0;
    for (int channel = AM__MULTICAST; channel < AM__CHANNELS; channel++)
        most += am__most_ring_bytes(tuning, channel, desc->local_size);
    layout->bytes = layout->pool + locals * am__pool_share(most);
}

static void mark_arrived(struct am__member *member, uint32_t process, int pid)
{
    member->process = process;
    member->pid = pid;
    atomic_store(&member->waits_for, -1);
    atomic_store(&member->arrived, true);
}

static void copy_members(char *base, const struct layout *layout, int size,
                         const struct am__origin *origin)
{
    const struct am__link *parent = origin->parent;
    struct am__member *members = (struct am__member *)(base + layout->members);
    struct am__local_member *local = (struct am__local_member *)(base + layout->local_members);
    for (int rank = 0; rank < size; rank++) {
        int before = origin->ranks[rank];
        if (before < 0 || am__is_remote(parent, before))
            continue;
        const struct am__local_member *known = am__local_member(parent, before);
        local->cpus = known->cpus;
        local->domain = known->domain;
        local++->location = known->location;
        mark_arrived(&members[rank], parent->members[before].process, parent->members[before].pid);
    }
}

am_status am__segment_create(struct am__segment_desc *desc, struct am__arena *arena,
                             const struct am__origin *origin, struct am__mapping **segment)
{
    struct layout layout;
    lay_out(&layout, desc);
    *segment = NULL;
    AM__TRY(am__arena_claim(arena, layout.bytes, 0, segment));
    desc->range = (*segment)->range;
    AM__TRY(am__arena_back(arena, *segment, layout.control, layout.pool - layout.control));
    char *base = (*segment)->base;
    struct am__control_block *control = (struct am__control_block *)(base + layout.control);
    atomic_store(&control->failed_from, AM__NO_CALL);
    atomic_store(&control->first_leaver, AM__NO_LEAVER);
    if (origin)
        copy_members(base, &layout, desc->size, origin);
    return AM_OK;
}

static void find_locals(struct am__link *link, const struct am__peer_info *peers)
{
    int count = 0;
    for (int rank = 0; rank < link->size; rank++) {
        struct am__endpoint *endpoint = &link->endpoints[rank];
        bool is_local = !peers || peers[rank].host == peers[link->rank].host;
        endpoint->local = is_local ? count : -1;
        if (is_local)
            link->locals[count++] = rank;
        for (int i = 0; i < AM__PAIR_CHANNELS; i++)
            endpoint->channels[i] = &am__unopened;
    }
    link->local_rank = link->endpoints[link->rank].local;
    for (int channel = 0; channel <= AM__MULTICAST; channel++)
        link->wakes[channel] =
            (struct am__rank_range){link->locals[0], link->locals[count - 1] + 1};
}

static void find_slots(struct am__link *link, const struct layout *layout)
{
    const struct am__tuning *tuning = &link->tuning;
    char *base = link->segment->base, *areas = base + layout->areas[AM__HEADERS];
    for (int channel = 0; channel < AM__MULTICAST; channel++)
        for (unsigned turn = 0; turn < AM__HEADER_CYCLE; turn++)
            link->exchange_slots[channel][turn] = (struct am__strided){
                base + layout->areas[channel] + am__slot_front(channel) +
                    turn % tuning->slots[channel] * am__slot_stride(tuning, channel),
                (ptrdiff_t)layout->area_bytes[channel]};
    ptrdiff_t stride = (ptrdiff_t)layout->area_bytes[AM__HEADERS];
    link->multicast_slots = (struct am__strided){
        areas + layout->multicast_slots + am__slot_front(AM__MULTICAST), stride};
    link->multicast_credits = (struct am__strided){areas + layout->multicast_credits, stride};
    link->multicast.ring =
        (struct am__ring){.slots = am__strided_at(&link->multicast_slots, link->local_rank),
                          .stride = am__slot_stride(tuning, AM__MULTICAST),
                          .mask = tuning->slots[AM__MULTICAST] - 1};
}

static void introduce_self(struct am__link *link, const struct am__peer_info *peers)
{
    struct am__local_member *self = am__local_member(link, link->rank);
    am__cpus_read(&self->cpus);
    self->location = am__location_of(&self->cpus);
    self->domain = peers
                       ? peers[link->rank].domain
                       : am__choose_domain(&link->desc.params, link->size, link->rank, &self->cpus);
    mark_arrived(&link->members[link->rank], am__arena_process(link->arena), am__pid());
}

am_status am__link_attach(struct am__link *link, struct am__arena *arena,
                          const struct am__segment_desc *desc, int rank,
                          const struct am__remote_desc *remote_desc)
{
    struct layout layout;
    lay_out(&layout, desc);
    *link = (struct am__link){.rank = rank,
                              .size = desc->size,
                              .hosts = 1,
                              .tuning = layout.tuning,
                              .pool.start = layout.pool,
                              .desc = *desc,
                              .arena = arena};
    AM__TRY(am__arena_map(arena, desc->range, 0, &link->segment));
    am__arena_hold(arena);
    pthread_mutex_init(&link->report_lock, NULL);
    link->control = (struct am__control_block *)(link->segment->base + layout.control);
    link->doorbells = (am__doorbell *)(link->segment->base + layout.doorbells);
    link->members = (struct am__member *)(link->segment->base + layout.members);
    link->local_members = (struct am__local_member *)(link->segment->base + layout.local_members);
    link->directory = (struct am__directory_entry *)(link->segment->base + layout.directory);
    link->endpoints = calloc((size_t)link->size, sizeof *link->endpoints);
    link->locals = calloc((size_t)desc->local_size, sizeof *link->locals);
    if (!link->endpoints || !link->locals ||
        (remote_desc && am__remote_create(link, remote_desc) != AM_OK)) {
        am__link_detach(link);
        return am__fail_memory();
    }
    find_locals(link, am__peer_infos(link));
    find_slots(link, &layout);
    if (!atomic_load(&link->members[rank].arrived))
        introduce_self(link, am__peer_infos(link));
    return AM_OK;
}

static am_status back_areas(struct am__link *link, int first, int count, bool summaries)
{
    struct layout layout;
    lay_out(&layout, &link->desc);
    for (int channel = 0; channel < AM__MULTICAST; channel++) {
        size_t bytes = layout.area_bytes[channel];
        if (bytes && (channel == AM__HEADERS || summaries))
            AM__TRY(am__arena_back(link->arena, link->segment,
                                   layout.areas[channel] + (size_t)first * bytes,
                                   (size_t)count * bytes));
    }
    return AM_OK;
}

/* Only leaders post summaries. A rank that joins on one host cannot tell yet if it will lead. */
am_status am__link_back(struct am__link *link)
{
    return back_areas(link, link->local_rank, 1,
                      !link->teams || link->teams->own[1].own_child == 0);
}

am_status am__link_back_all(struct am__link *link)
{
    return back_areas(link, 0, link->desc.local_size, true);
}

static void swap_header_slots(struct am__link *link)
{
    struct am__strided *slots = link->exchange_slots[AM__HEADERS];
    for (int turn = AM__HEADER_CYCLE / 2; turn < AM__HEADER_CYCLE; turn++)
        slots[turn] = (struct am__strided){am__strided_at(&slots[turn], 1), -slots[turn].stride};
}

/* A host with no more ranks than one team has is left whole, unless its domains were described. */
static am_status form_teams(struct am__link *link)
{
    const struct am__peer_info *peers = am__peer_infos(link);
    struct am__place places[AM_MAX_RANKS];
    int host_ranks[AM_MAX_RANKS] = {0};
    for (int rank = 0; rank < link->size; rank++) {
        places[rank] = peers ? (struct am__place){peers[rank].host, peers[rank].domain}
                             : (struct am__place){0, link->local_members[rank].domain};
        host_ranks[places[rank].host]++;
    }
    for (int rank = 0; rank < link->size && !link->desc.params.domain_ranks; rank++)
        if (host_ranks[places[rank].host] <= AM__MOST_TEAMMATES)
            places[rank].domain = (struct am__domain){AM__NO_DOMAIN, AM__NO_DOMAIN};
    AM__CHECK_ALLOC(link->teams = am__teams_create(places, link->size, link->rank));
    link->team_inline_bytes =
        am__team_inline_bytes(&link->desc.params, link->size, link->teams->largest_host);
    if (!link->remote && link->teams->top < 2) {
        am__teams_destroy(link->teams);
        link->teams = NULL;
    }
    return AM_OK;
}

am_status am__link_complete(struct am__link *link)
{
    const struct am__member *self = &link->members[link->rank];
    struct am__cpus cpus = am__local_member(link, link->rank)->cpus;
    link->one_process = !link->remote;
    for (int rank = 0; rank < link->size && !link->remote; rank++) {
        am__cpus_merge(&cpus, &link->local_members[rank].cpus);
        link->one_process &= link->members[rank].process == self->process;
    }
    if (link->size == 2 && !link->remote &&
        link->local_members[0].location.node == link->local_members[1].location.node)
        swap_header_slots(link);
    bool lacks_cpus = !link->remote && link->size > am__cpus_count(&cpus);
    link->oversubscribed |= lacks_cpus;
    /* Where ranks take turns on the CPUs, each level would cost a turn of them all. */
    bool is_flat = !link->remote && !link->desc.params.domain_ranks &&
                   (link->size <= AM__MOST_FLAT_RANKS || lacks_cpus);
    return is_flat ? AM_OK : form_teams(link);
}

/* Blame goes to the first to leave, not to those who then left because of it. */
void am__note_leaver(struct am__link *link, uint64_t leaver)
{
    uint64_t first = atomic_load(&link->control->first_leaver);
    while (am__leaver_finished(leaver) < am__leaver_finished(first) &&
           !atomic_compare_exchange_weak(&link->control->first_leaver, &first, leaver))
        continue;
    atomic_store(&link->control->anyone_left, true);
}

void am__mark_left(struct am__link *link, int rank)
{
    /* In this order, or a rank that is killed in between would fail no collective. */
    if (rank == link->rank)
        am__note_leaver(link,
                        atomic_load(&link->members[rank].finished) * AM_MAX_RANKS + (uint64_t)rank);
    atomic_store(&link->control->anyone_left, true);
    atomic_store(&link->members[rank].left, true);
}

void am__link_detach(struct am__link *link)
{
    am__mark_left(link, link->rank);
    am__wake_all(link);
    if (link->remote)
        am__remote_destroy(link);
    am__arena_unmap(link->arena, link->segment);
    am__arena_drop(link->arena);
    pthread_mutex_destroy(&link->report_lock);
    if (link->endpoints)
        am__close_rings(link);
    free(link->endpoints);
    free(link->locals);
    am__teams_destroy(link->teams);
    free(link->ancestors);
}

bool am__fail_garbled(struct am__link *link, int peer)
{
    link->fail(link, am__fail(AM_ERR_FORMAT, "rank %d received garbled data from rank %d",
                              link->rank, peer));
    return false;
}

bool am__fail_out_of_memory(struct am__link *link)
{
    link->fail(link, am__fail(AM_ERR_MEMORY, "rank %d is out of memory", link->rank));
    return false;
}

am_status am__fail_altered(int rank, int peer)
{
    return am__fail(AM_ERR_FORMAT,
                    "bytes were altered on the encrypted link between rank %d and rank %d",
                    rank < peer ? rank : peer, rank < peer ? peer : rank);
}

void am__wake_all(const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++)
        am__doorbell_wake(&link->doorbells[rank]);
}
