#include "transport/link.h"

#include <stdlib.h>

#include "os/process.h"
#include "transport/remote.h"

/* A reader's counts for one writer's channels. */
struct credits {
    _Alignas(AM__LINE_PAIR) _Atomic uint64_t released[AM__CHANNELS];
};

/* Offsets within a segment, and within each area of it. Only the ranks of this host have areas. */
struct layout {
    struct am__tuning tuning;
    size_t doorbells, members, areas, area_bytes, bytes;
    size_t channel[AM__CHANNELS], stride[AM__CHANNELS];
};

static void lay_out(struct layout *layout, const struct am__segment_desc *desc)
{
    struct am__tuning *tuning = &layout->tuning;
    am__tune(tuning, &desc->params, desc->size, desc->local_size);
    size_t ranks = (size_t)desc->size, locals = (size_t)desc->local_size;
    size_t page = am__page_bytes(), end = locals * sizeof(struct credits);
    for (int channel = 0; channel < AM__CHANNELS; channel++) {
        layout->channel[channel] = end;
        layout->stride[channel] =
            am__round_up(AM__LINE + tuning->slot_bytes[channel], AM__LINE_PAIR);
        end += layout->stride[channel] * tuning->slots[channel] *
               (channel > AM__MULTICAST ? locals : 1);
    }
    layout->area_bytes = am__round_up(end, page);
    layout->doorbells = am__round_up(sizeof(struct am__control_block), AM__LINE_PAIR);
    layout->members = layout->doorbells + am__round_up(ranks * sizeof(am__doorbell), AM__LINE_PAIR);
    layout->areas = am__round_up(layout->members + ranks * sizeof(struct am__member), page);
    layout->bytes = layout->areas + locals * layout->area_bytes;
}

static void fill_member(struct am__member *member, uint32_t process, int pid,
                        const struct am__cpus *cpus, struct am__domain domain)
{
    member->process = process;
    member->pid = pid;
    member->cpus = *cpus;
    member->domain = domain;
    atomic_store(&member->waits_for, -1);
    atomic_store(&member->arrived, true);
}

am_status am__segment_create(struct am__segment_desc *desc, struct am__arena *arena,
                             const struct am__member *const *known, struct am__mapping **segment)
{
    struct layout layout;
    lay_out(&layout, desc);
    *segment = NULL;
    AM__TRY(am__arena_claim(arena, layout.bytes, 0, segment));
    desc->range = (*segment)->range;

    size_t page = am__page_bytes();
    /* The file must reach the end, so that a look at a late rank's slots cannot fault. */
    AM__TRY(am__arena_back(arena, *segment, layout.bytes - page, page));
    AM__TRY(
        am__arena_back(arena, *segment, 0, desc->size == desc->local_size ? layout.areas : page));
    struct am__control_block *control = (struct am__control_block *)(*segment)->base;
    atomic_store(&control->failed_from, AM__NO_CALL);
    atomic_store(&control->first_leaver, AM__NO_LEAVER);
    struct am__member *members = (struct am__member *)((*segment)->base + layout.members);
    for (int rank = 0; known && rank < desc->size; rank++)
        if (known[rank])
            fill_member(&members[rank], known[rank]->process, known[rank]->pid, &known[rank]->cpus,
                        known[rank]->domain);
    return AM_OK;
}

/* Writer and reader are counted among the ranks of this host. */
static struct am__ring ring_between(const struct am__link *link, const struct layout *layout,
                                    enum am__channel channel, int writer, int reader)
{
    char *areas = link->segment->base + layout->areas;
    struct credits *credits = (struct credits *)(areas + (size_t)reader * layout->area_bytes);
    size_t slots = link->tuning.slots[channel],
           index = channel > AM__MULTICAST ? (size_t)reader : 0;
    bool swaps = channel == AM__HEADERS && link->size == 2 && !link->remote;
    return (struct am__ring){
        .slots = areas + (size_t)writer * layout->area_bytes + layout->channel[channel] +
                 index * slots * layout->stride[channel] +
                 (am__carries_chunks(channel) ? AM__LINE : sizeof(struct am__stamp)),
        .stride = layout->stride[channel],
        .mask = slots - 1,
        .across = swaps ? (1 - 2 * writer) * (ptrdiff_t)layout->area_bytes : 0,
        .limit = slots,
        .released = &credits[writer].released[channel],
    };
}

static void lay_out_rings(struct am__link *link, const struct layout *layout,
                          const struct am__peer_info *peers)
{
    int *locals = link->locals, count = 0;
    for (int rank = 0; rank < link->size; rank++) {
        if (rank == link->rank)
            link->local_rank = count;
        if (!peers || peers[rank].host == peers[link->rank].host)
            locals[count++] = rank;
    }
    for (int peer = 0; peer < count; peer++) {
        struct am__endpoint *endpoint = &link->endpoints[locals[peer]];
        for (int channel = 0; channel < AM__CHANNELS; channel++) {
            endpoint->out[channel] = ring_between(link, layout, channel, link->local_rank, peer);
            endpoint->in[channel] = ring_between(link, layout, channel, peer, link->local_rank);
        }
    }
    for (int channel = 0; channel <= AM__MULTICAST; channel++) {
        link->endpoints[AM__EVERYONE].out[channel] = link->endpoints[locals[0]].out[channel];
        link->wakes[channel] = (struct am__rank_range){locals[0], locals[count - 1] + 1};
    }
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
                              .desc = *desc,
                              .arena = arena};
    AM__TRY(am__arena_map(arena, desc->range, 0, &link->segment));
    am__arena_hold(arena);
    pthread_mutex_init(&link->report_lock, NULL);
    link->control = (struct am__control_block *)link->segment->base;
    link->doorbells = (am__doorbell *)(link->segment->base + layout.doorbells);
    link->members = (struct am__member *)(link->segment->base + layout.members);
    link->endpoints = calloc((size_t)link->size, sizeof *link->endpoints);
    link->locals = calloc((size_t)desc->local_size, sizeof *link->locals);
    if (!link->endpoints || !link->locals ||
        (remote_desc && am__remote_create(link, remote_desc) != AM_OK)) {
        am__link_detach(link);
        return am__fail_memory();
    }
    lay_out_rings(link, &layout, remote_desc ? remote_desc->peers : NULL);
    if (!atomic_load(&link->members[rank].arrived)) {
        struct am__cpus cpus;
        am__cpus_read(&cpus);
        fill_member(&link->members[rank], am__arena_process(arena), am__pid(), &cpus,
                    remote_desc ? remote_desc->peers[rank].domain
                                : am__choose_domain(&desc->params, desc->size, rank, &cpus));
    }
    return AM_OK;
}

am_status am__link_back(struct am__link *link)
{
    struct layout layout;
    lay_out(&layout, &link->desc);
    return am__arena_back(link->arena, link->segment,
                          layout.areas + (size_t)link->local_rank * layout.area_bytes,
                          layout.area_bytes);
}

/* A host with no more ranks than one team has is left whole, unless its domains were described. */
static am_status form_teams(struct am__link *link)
{
    const struct am__peer_info *peers = am__peer_infos(link);
    struct am__place places[AM_MAX_RANKS];
    int host_ranks[AM_MAX_RANKS] = {0};
    for (int rank = 0; rank < link->size; rank++) {
        places[rank] = peers ? (struct am__place){peers[rank].host, peers[rank].domain}
                             : (struct am__place){0, link->members[rank].domain};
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
    struct am__cpus cpus = self->cpus;
    link->one_process = !link->remote;
    for (int rank = 0; rank < link->size && !link->remote; rank++) {
        am__cpus_merge(&cpus, &link->members[rank].cpus);
        link->one_process &= link->members[rank].process == self->process;
    }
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

void am__wake_all(const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++)
        am__doorbell_wake(&link->doorbells[rank]);
}

bool am__link_refresh_credit(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__ring *ring = &link->endpoints[peer].out[channel];
    uint64_t slowest = ring->count;
    int readers = channel == AM__MULTICAST ? link->desc.local_size : 1;
    for (int i = 0; i < readers; i++) {
        int reader = channel == AM__MULTICAST ? link->locals[i] : peer;
        if (channel == AM__MULTICAST && reader == link->rank)
            continue;
        /* Acquire: pairs with am__release. */
        uint64_t released = atomic_load_explicit(link->endpoints[reader].out[channel].released,
                                                 memory_order_acquire);
        slowest = released < slowest ? released : slowest;
    }
    ring->limit = slowest + ring->mask + 1;
    return ring->count < ring->limit;
}

void am__swap_buffers(struct am__link *link, enum am__channel channel, int peer)
{
    enum { WORTH_SWAPPING = 512 };
    int addressee = channel == AM__MULTICAST ? AM__EVERYONE : peer;
    struct am__ring *in = &link->endpoints[peer].in[channel],
                    *out = &link->endpoints[addressee].out[channel];
    char *read = am__ring_slot(in, in->count);
    if ((channel == AM__MULTICAST && link->desc.local_size > 2) || peer == link->rank ||
        am__slot_bytes(read) < WORTH_SWAPPING)
        return;
    /* A reserved slot is never chosen, as its writer holds the address of its buffer. */
    out->swapped = am__max(out->swapped, out->reserved);
    if (out->swapped == out->limit)
        am__link_refresh_credit(link, channel, addressee);
    if (out->swapped == out->limit)
        return;
    char *unwritten = am__ring_slot(out, out->swapped++);
    char *warm = am__payload(channel, read), *cold = am__payload(channel, unwritten);
    *am__buffer_distance(read) = cold - read;
    *am__buffer_distance(unwritten) = warm - unwritten;
}
