#include "transport/arena.h"

#include <pthread.h>
#include <stdlib.h>

#include "transport/range_table.h"
#include "util/error.h"

struct am__arena {
    int descriptor;
    uint64_t identity;
    int holders;
    struct am__range_table table;
    struct am__mapping *mappings;
    /* Closing any descriptor of a file drops the process's POSIX locks on it. So when two ranks of
     * one process each receive the file, the second descriptor stays open as long as the first. */
    int *spares;
    size_t spare_count;
    struct am__arena *next;
};

unsigned am__forks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* all lists, counts and range tables */
static struct am__arena *arenas;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_file(struct am__arena *arena)
{
    am__range_table_close(&arena->table);
    while (arena->spare_count)
        am__memfd_close(arena->spares[--arena->spare_count]);
    am__memfd_close(arena->descriptor);
    arena->descriptor = -1;
}

/* The child keeps am_alloc memory as it keeps the heap: its writes are its own. */
static void disown_in_child(void)
{
    am__forks++;
    for (struct am__arena *arena = arenas; arena; arena = arena->next) {
        if (arena->descriptor < 0)
            continue;
        for (struct am__mapping *mapping = arena->mappings; mapping; mapping = mapping->next)
            am__memfd_make_private(arena->descriptor, mapping->offset, mapping->bytes,
                                   mapping->base);
        arena->table.anchor = NULL; /* which a child does not inherit */
        close_file(arena);
    }
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, disown_in_child);
}

/* Removes the mapping that `place` points to. */
static void unmap_at(struct am__mapping **place)
{
    struct am__mapping *mapping = *place;
    *place = mapping->next;
    am__memfd_unmap(mapping->base, mapping->bytes);
    free(mapping);
}

static void destroy(struct am__arena *arena)
{
    while (arena->mappings)
        unmap_at(&arena->mappings);
    close_file(arena);
    free(arena->spares);
    free(arena);
}

static am_status share(struct am__arena *arena, int spare)
{
    int *spares = realloc(arena->spares, (arena->spare_count + 1) * sizeof *spares);
    AM__CHECK_ALLOC(spares);
    arena->spares = spares;
    spares[arena->spare_count++] = spare;
    arena->holders++;
    return AM_OK;
}

static am_status adopt_locked(int descriptor, uint64_t identity, struct am__arena **result)
{
    for (*result = arenas; *result; *result = (*result)->next)
        if ((*result)->descriptor >= 0 && (*result)->identity == identity)
            return share(*result, descriptor);

    struct am__arena *arena = malloc(sizeof *arena);
    if (!arena) {
        am__memfd_close(descriptor);
        return am__fail_memory();
    }
    *arena = (struct am__arena){
        .descriptor = descriptor, .identity = identity, .holders = 1, .next = arenas};
    am_status status = am__range_table_open(&arena->table, descriptor);
    if (status == AM_OK)
        *result = arenas = arena;
    else
        destroy(arena);
    return status;
}

am_status am__arena_adopt(int descriptor, struct am__arena **arena)
{
    uint64_t identity;
    am_status status = am__memfd_identity(descriptor, &identity);
    if (status != AM_OK) {
        am__memfd_close(descriptor);
        return status;
    }
    take_lock();
    status = adopt_locked(descriptor, identity, arena);
    drop_lock();
    return status;
}

am_status am__arena_create(int processes, struct am__arena **arena)
{
    int descriptor;
    AM__TRY(am__memfd_create(&descriptor));
    am_status status = am__range_table_format(descriptor, processes);
    if (status == AM_OK)
        return am__arena_adopt(descriptor, arena);
    am__memfd_close(descriptor);
    return status;
}

void am__arena_hold(struct am__arena *arena)
{
    take_lock();
    arena->holders++;
    drop_lock();
}

void am__arena_drop(struct am__arena *arena)
{
    take_lock();
    if (--arena->holders == 0) {
        struct am__arena **place = &arenas;
        while (*place != arena)
            place = &(*place)->next;
        *place = arena->next;
        destroy(arena);
    }
    drop_lock();
}

int am__arena_descriptor(const struct am__arena *arena)
{
    return arena->descriptor;
}

uint32_t am__arena_process(const struct am__arena *arena)
{
    return arena->table.process;
}

bool am__arena_alive(const struct am__arena *arena, uint32_t process)
{
    return am__process_is_alive(&arena->table, process);
}

/* Removes the unheld mappings that nobody can export from. */
static void prune(struct am__arena *arena)
{
    for (struct am__mapping **place = &arena->mappings; *place;) {
        struct am__mapping *mapping = *place;
        if (mapping->holders ||
            (mapping->owner_comm && am__range_exists(&arena->table, mapping->range)))
            place = &mapping->next;
        else
            unmap_at(place);
    }
}

/* Takes over the process's hold on the range. */
static am_status add_mapping(struct am__arena *arena, uint64_t range, uint64_t owner_comm,
                             struct am__mapping **result)
{
    prune(arena);
    uint64_t offset = am__range_offset(&arena->table, range);
    size_t bytes = am__range_bytes(&arena->table, range);
    struct am__mapping *mapping = malloc(sizeof *mapping);
    void *base;
    am_status status =
        mapping ? am__memfd_map(arena->descriptor, offset, bytes, &base) : am__fail_memory();
    if (status != AM_OK) {
        free(mapping);
        am__range_release(&arena->table, range);
        return status;
    }
    *mapping = (struct am__mapping){base, range, offset, bytes, owner_comm, 1, arena->mappings};
    *result = arena->mappings = mapping;
    return AM_OK;
}

am_status am__arena_claim(struct am__arena *arena, size_t bytes, uint64_t owner_comm,
                          struct am__mapping **mapping)
{
    uint64_t range;
    take_lock();
    am_status status = am__range_claim(&arena->table, bytes, &range);
    if (status == AM_OK)
        status = add_mapping(arena, range, owner_comm, mapping);
    drop_lock();
    return status;
}

static bool hold(struct am__arena *arena, struct am__mapping *mapping)
{
    if (!mapping->holders && !am__range_hold(&arena->table, mapping->range))
        return false;
    mapping->holders++;
    return true;
}

static am_status map_locked(struct am__arena *arena, uint64_t range, uint64_t owner_comm,
                            struct am__mapping **result)
{
    struct am__mapping *mapping = arena->mappings;
    while (mapping && mapping->range != range)
        mapping = mapping->next;
    if (mapping ? !hold(arena, mapping) : !am__range_hold(&arena->table, range))
        return am__fail(AM_ERR_DEAD, "the rank that set up the shared memory has failed or exited");
    if (!mapping)
        return add_mapping(arena, range, owner_comm, result);
    *result = mapping;
    return AM_OK;
}

am_status am__arena_map(struct am__arena *arena, uint64_t range, uint64_t owner_comm,
                        struct am__mapping **mapping)
{
    take_lock();
    am_status status = map_locked(arena, range, owner_comm, mapping);
    drop_lock();
    return status;
}

void am__arena_unmap(struct am__arena *arena, struct am__mapping *mapping)
{
    take_lock();
    if (mapping && --mapping->holders == 0) {
        am__range_release(&arena->table, mapping->range);
        prune(arena);
    }
    drop_lock();
}

struct am__mapping *am__arena_find(struct am__arena *arena, const void *address)
{
    take_lock();
    struct am__mapping *mapping = arena->mappings;
    for (; mapping; mapping = mapping->next)
        if (mapping->owner_comm && (uintptr_t)address - (uintptr_t)mapping->base < mapping->bytes &&
            hold(arena, mapping))
            break;
    drop_lock();
    return mapping;
}

am_status am__arena_back(struct am__arena *arena, const struct am__mapping *mapping, size_t start,
                         size_t bytes)
{
    return am__range_back(&arena->table, mapping->range, start, bytes);
}

void am__arena_discard(struct am__arena *arena, const struct am__mapping *mapping, size_t start,
                       size_t bytes)
{
    am__memfd_discard(arena->descriptor, mapping->offset + start, bytes);
}

void am__arena_pin(struct am__arena *arena, const struct am__mapping *mapping,
                   const struct am__mapping *pinned_by)
{
    take_lock();
    am__range_pin(&arena->table, mapping->range, pinned_by ? pinned_by->range : 0);
    drop_lock();
}
