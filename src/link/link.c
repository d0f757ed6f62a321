#include "link/link.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allmesh/comm.h"
#include "link/far.h"
#include "link/health.h"

/* A reader's counts for one writer's lanes. */
struct receipts {
    _Alignas(AM__APART) _Atomic uint64_t released[AM__LANES];
};

/* Offsets within a segment, and within each area of it. Only the ranks of this host have areas. */
struct plan {
    struct am__tuning tuning;
    size_t bells, members, areas, area_bytes, bytes;
    size_t lane[AM__LANES], stride[AM__LANES];
};

static void lay_out(struct plan *plan, const struct am__site *site)
{
    struct am__tuning *tuning = &plan->tuning;
    am__tune(tuning, &site->facts, site->size, site->local_size);
    size_t ranks = (size_t)site->size, locals = (size_t)site->local_size;
    size_t page = am__page_bytes(), end = locals * sizeof(struct receipts);
    for (int lane = 0; lane < AM__LANES; lane++) {
        plan->lane[lane] = end;
        plan->stride[lane] = am__round_up(AM__LINE + tuning->slot_bytes[lane], AM__APART);
        end += plan->stride[lane] * tuning->slots[lane] * (lane > AM__SHARED ? locals : 1);
    }
    plan->area_bytes = am__round_up(end, page);
    plan->bells = am__round_up(sizeof(struct am__board), AM__APART);
    plan->members = plan->bells + am__round_up(ranks * sizeof(am__bell), AM__APART);
    plan->areas = am__round_up(plan->members + ranks * sizeof(struct am__member), page);
    plan->bytes = plan->areas + locals * plan->area_bytes;
}

static void introduce(struct am__member *member, uint32_t process, int pid,
                      const struct am__cpus *cpus)
{
    member->process = process;
    member->pid = pid;
    member->cpus = *cpus;
    atomic_store(&member->waits_for, -1);
    atomic_store(&member->arrived, true);
}

am_status am__site_create(struct am__site *site, struct am__arena *arena,
                          const struct am__member *const *known, struct am__mapping **segment)
{
    struct plan plan;
    lay_out(&plan, site);
    *segment = NULL;
    AM__TRY(am__arena_claim(arena, plan.bytes, 0, segment));
    site->range = (*segment)->range;

    size_t page = am__page_bytes();
    /* The file must reach the end, so that a look at a late rank's slots cannot fault. */
    AM__TRY(am__arena_back(arena, *segment, plan.bytes - page, page));
    AM__TRY(am__arena_back(arena, *segment, 0, site->size == site->local_size ? plan.areas : page));
    atomic_store(&((struct am__board *)(*segment)->base)->failed_from, AM__NO_CALL);
    struct am__member *members = (struct am__member *)((*segment)->base + plan.members);
    for (int rank = 0; known && rank < site->size; rank++)
        if (known[rank])
            introduce(&members[rank], known[rank]->process, known[rank]->pid, &known[rank]->cpus);
    return AM_OK;
}

/* Writer and reader are counted among the ranks of this host. */
static struct am__ring ring_between(const struct am__link *link, const struct plan *plan,
                                    enum am__lane lane, int writer, int reader)
{
    char *areas = link->segment->base + plan->areas;
    struct receipts *receipts = (struct receipts *)(areas + (size_t)reader * plan->area_bytes);
    size_t slots = link->tuning.slots[lane], index = lane > AM__SHARED ? (size_t)reader : 0;
    bool swaps = lane == AM__HEADERS && link->size == 2;
    return (struct am__ring){
        .slots = areas + (size_t)writer * plan->area_bytes + plan->lane[lane] +
                 index * slots * plan->stride[lane] +
                 (am__carries_chunks(lane) ? AM__LINE : sizeof(struct am__stamp)),
        .stride = plan->stride[lane],
        .mask = slots - 1,
        .across = swaps && !link->far ? (1 - 2 * writer) * (ptrdiff_t)plan->area_bytes : 0,
        .limit = slots,
        .released = &receipts[writer].released[lane],
    };
}

static void lay_rings(struct am__link *link, const struct plan *plan, const struct am__seat *seats)
{
    int locals[AM_MAX_RANKS], count = 0;
    for (int rank = 0; rank < link->size; rank++) {
        if (rank == link->rank)
            link->local_rank = count;
        if (!seats || seats[rank].host == seats[link->rank].host)
            locals[count++] = rank;
    }
    for (int peer = 0; peer < count; peer++) {
        struct am__channel *channel = &link->channels[locals[peer]];
        for (int lane = 0; lane < AM__LANES; lane++) {
            channel->out[lane] = ring_between(link, plan, lane, link->local_rank, peer);
            channel->in[lane] = ring_between(link, plan, lane, peer, link->local_rank);
        }
    }
}

am_status am__link_attach(struct am__link *link, struct am__arena *arena,
                          const struct am__site *site, int rank, const struct am__span *span)
{
    struct plan plan;
    lay_out(&plan, site);
    *link = (struct am__link){
        .rank = rank, .size = site->size, .tuning = plan.tuning, .site = *site, .arena = arena};
    AM__TRY(am__arena_map(arena, site->range, 0, &link->segment));
    am__arena_hold(arena);
    pthread_mutex_init(&link->report_lock, NULL);
    link->board = (struct am__board *)link->segment->base;
    link->bells = (am__bell *)(link->segment->base + plan.bells);
    link->members = (struct am__member *)(link->segment->base + plan.members);
    link->channels = calloc((size_t)link->size, sizeof *link->channels);
    if (!link->channels || (span && am__far_create(link, span) != AM_OK)) {
        am__link_detach(link);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    lay_rings(link, &plan, span ? span->seats : NULL);
    if (!atomic_load(&link->members[rank].arrived)) {
        struct am__cpus cpus;
        am__cpus_read(&cpus);
        introduce(&link->members[rank], am__arena_process(arena), getpid(), &cpus);
    }
    return AM_OK;
}

am_status am__link_back(struct am__link *link)
{
    struct plan plan;
    lay_out(&plan, &link->site);
    return am__arena_back(link->arena, link->segment,
                          plan.areas + (size_t)link->local_rank * plan.area_bytes, plan.area_bytes);
}

void am__link_settle(struct am__link *link)
{
    const struct am__member *self = &link->members[link->rank];
    struct am__cpus cpus = self->cpus;
    link->one_process = !link->far;
    for (int rank = 0; rank < link->size && !link->far; rank++) {
        am__cpus_merge(&cpus, &link->members[rank].cpus);
        link->one_process &= link->members[rank].process == self->process;
    }
    link->crowded |= !link->far && link->size > am__cpus_count(&cpus);
}

void am__link_detach(struct am__link *link)
{
    pthread_mutex_lock(&link->report_lock); /* an abort that woke our caller may not be over */
    pthread_mutex_unlock(&link->report_lock);
    am__mark_left(link, link->rank);
    am__link_ring_all(link);
    if (link->far)
        am__far_destroy(link);
    am__arena_unmap(link->arena, link->segment);
    am__arena_drop(link->arena);
    pthread_mutex_destroy(&link->report_lock);
    free(link->channels);
    free(link->ancestors);
}

void am__link_ring_all(const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++)
        am__bell_wake(&link->bells[rank]);
}

bool am__link_refresh_credit(struct am__link *link, enum am__lane lane, int peer)
{
    struct am__ring *ring = &link->channels[peer].out[lane];
    uint64_t slowest = ring->count;
    int first = lane == AM__SHARED ? 0 : peer, last = lane == AM__SHARED ? link->size - 1 : peer;
    for (int reader = first; reader <= last; reader++) {
        if (lane == AM__SHARED && reader == link->rank)
            continue;
        /* Acquire: pairs with am__release. */
        uint64_t released =
            atomic_load_explicit(link->channels[reader].out[lane].released, memory_order_acquire);
        slowest = released < slowest ? released : slowest;
    }
    ring->limit = slowest + ring->mask + 1;
    return ring->count < ring->limit;
}

void am__trade(struct am__link *link, enum am__lane lane, int peer)
{
    enum { WORTH_TRADING = 512 };
    int addressee = lane == AM__SHARED ? AM__EVERYONE : peer;
    struct am__ring *in = &link->channels[peer].in[lane],
                    *out = &link->channels[addressee].out[lane];
    char *read = am__ring_slot(in, in->count);
    if ((lane == AM__SHARED && link->size > 2) || peer == link->rank ||
        am__slot_bytes(read) < WORTH_TRADING)
        return;
    out->traded = out->traded > out->count ? out->traded : out->count;
    if (out->traded == out->limit)
        am__link_refresh_credit(link, lane, addressee);
    if (out->traded == out->limit)
        return;
    char *unwritten = am__ring_slot(out, out->traded++);
    char *warm = am__payload(lane, read), *cold = am__payload(lane, unwritten);
    *am__buffer_distance(read) = cold - read;
    *am__buffer_distance(unwritten) = warm - unwritten;
}
