/* am_alloc: on each host, one range of the arena holds every rank's part. Three control gathers
 * tell the sizes, where the range lies, and whether all got their pages. */
#include <stdlib.h>

#include "allmesh/memory.h"
#include "comm/control_gather.h"
#include "os/memory_limit.h"

struct allocation {
    struct am__node node;
    struct am__mapping *mapping;
    size_t start, bytes; /* of this rank's part */
};

static int first_on_host(const struct am__link *link)
{
    int rank = 0;
    while (am__is_remote(link, rank))
        rank++;
    return rank;
}

/* What can never fit is refused before any rank takes pages. */
static am_status lay_out(const struct am__control_gather *gather, struct allocation *own,
                         size_t *total)
{
    const struct am__link *link = &gather->comm->link;
    size_t page = am__page_bytes(),
           memory = gather->answers[first_on_host(link)].memory / page * page;
    *total = 0;
    for (int rank = 0; rank < link->size; rank++) {
        size_t wanted = gather->answers[rank].number;
        if (am__is_remote(link, rank))
            continue;
        if (wanted > memory - *total || *total == memory)
            return am__fail(
                AM_ERR_MEMORY,
                "with %zu bytes for rank %d, the ranks ask for more than the host's %zu", wanted,
                rank, memory);
        size_t bytes = am__round_up(am__max(wanted, 1), page);
        if (rank == link->rank)
            *own = (struct allocation){.start = *total, .bytes = bytes};
        *total += bytes;
    }
    return AM_OK;
}

static am_status take_part(struct am__link *link, uint64_t range, struct allocation *own)
{
    if (!own->mapping)
        AM__TRY(am__arena_map(link->arena, range, link->desc.range, &own->mapping));
    return am__arena_back(link->arena, own->mapping, own->start, own->bytes);
}

static am_status allocate(struct am__control_gather *gather, am_status status,
                          struct allocation *own)
{
    struct am__link *link = &gather->comm->link;
    size_t total;
    AM__TRY(am__control_gather(gather, status));
    status = lay_out(gather, own, &total);
    if (status == AM_OK && link->rank == first_on_host(link))
        status = am__arena_claim(link->arena, total, link->desc.range, &own->mapping);
    gather->own.number = own->mapping ? own->mapping->range : 0;
    AM__TRY(am__control_gather(gather, status));
    return am__control_gather(gather,
                              take_part(link, gather->answers[first_on_host(link)].number, own));
}

static void give_up_part(struct am__arena *arena, const struct allocation *own)
{
    am__arena_discard(arena, own->mapping, own->start, own->bytes);
    am__arena_unmap(arena, own->mapping);
}

am_status am_alloc(am_comm *comm, size_t bytes, void **memory)
{
    if (memory)
        *memory = NULL;
    AM__TRY(am__check_handle(comm));
    struct allocation own = {0}, *kept = malloc(sizeof *kept);
    struct am__control_gather gather = {.comm = comm, .purpose = "alloc", .own.number = bytes};
    gather.own.memory = comm->link.local_rank == 0 ? am__memory_bytes() : 0; /* once a host */
    am_status status = allocate(&gather,
                                !memory ? am__fail(AM_ERR_ARGUMENT, "memory is NULL")
                                : !kept ? am__fail_memory()
                                        : AM_OK,
                                &own);
    free(gather.answers);
    if (status != AM_OK || !memory || !kept) {
        if (own.mapping)
            give_up_part(comm->link.arena, &own);
        free(kept);
        return status;
    }
    *kept = own;
    pthread_mutex_lock(&comm->lock);
    am__list_append(&comm->allocations, &kept->node);
    pthread_mutex_unlock(&comm->lock);
    *memory = own.mapping->base + own.start;
    return AM_OK;
}

static void release(am_comm *comm, struct allocation *allocation)
{
    am__list_remove(&allocation->node);
    give_up_part(comm->link.arena, allocation);
    free(allocation);
}

void am_free(am_comm *comm, void *memory)
{
    if (!comm || !memory || comm->forks != am__forks)
        return;
    pthread_mutex_lock(&comm->lock);
    AM__EACH (node, &comm->allocations) {
        struct allocation *allocation = AM__ITEM(node, struct allocation, node);
        if (allocation->mapping->base + allocation->start == memory) {
            release(comm, allocation);
            break;
        }
    }
    pthread_mutex_unlock(&comm->lock);
}

void am__free_allocations(am_comm *comm)
{
    AM__EACH (node, &comm->allocations)
        release(comm, AM__ITEM(node, struct allocation, node));
}
