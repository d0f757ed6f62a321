#include "link/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/error.h"

enum { BACKING_STEP = 2 << 20 };

/* The file's first page. */
struct ledger {
    _Atomic uint64_t claimed;
    _Atomic uint32_t processes;
};

struct am__arena {
    int descriptor;
    ino_t inode;
    uint32_t process;
    int holders;
    struct ledger *ledger;
    struct am__mapping *mappings;
    /* Closing any descriptor of a file drops the process's locks on it. So when two ranks of one
     * process each receive the file, the second descriptor stays open as long as the first. */
    int *spares;
    size_t spare_count;
    struct am__arena *next;
};

unsigned am__forks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* all lists and holder counts */
static struct am__arena *arenas;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_descriptors(struct am__arena *arena)
{
    while (arena->spare_count)
        close(arena->spares[--arena->spare_count]);
    close(arena->descriptor);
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
            if (mmap(mapping->base, mapping->bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, arena->descriptor,
                     (off_t)mapping->offset) == MAP_FAILED)
                munmap(mapping->base, mapping->bytes);
        close_descriptors(arena);
    }
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, disown_in_child);
}

size_t am__page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static am_status back(int descriptor, uint64_t offset, size_t bytes)
{
    struct rlimit limit; /* passing it would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
        return am__fail(AM_ERR_SYSTEM,
                        "the file size limit (ulimit -f) leaves no room for shared memory");
    /* In steps, because a signal undoes the whole of an interrupted call. */
    for (size_t done = 0; done < bytes;) {
        size_t step = am__min(bytes - done, BACKING_STEP);
        if (fallocate(descriptor, 0, (off_t)(offset + done), (off_t)step) == 0) {
            done += step;
        } else if (errno != EINTR) {
            am__say_errno("cannot reserve %zu bytes of shared memory", bytes);
            return errno == ENOSPC || errno == ENOMEM ? AM_ERR_MEMORY : AM_ERR_SYSTEM;
        }
    }
    return AM_OK;
}

static am_status map_locked(struct am__arena *arena, uint64_t offset, size_t bytes, uint64_t lender,
                            struct am__mapping **result)
{
    struct am__mapping *mapping = arena->mappings;
    while (mapping && mapping->offset != offset)
        mapping = mapping->next;
    if (!mapping) {
        char *base =
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, arena->descriptor, (off_t)offset);
        if (base == MAP_FAILED)
            return am__fail_errno("cannot map %zu bytes of shared memory", bytes);
        mapping = malloc(sizeof *mapping);
        if (!mapping) {
            munmap(base, bytes);
            return am__fail(AM_ERR_MEMORY, "out of memory");
        }
        /* The arena itself holds am_alloc memory, until a sweep. */
        *mapping = (struct am__mapping){base, offset, bytes, lender, lender != 0, arena->mappings};
        arena->mappings = mapping;
    }
    mapping->holders++;
    *result = mapping;
    return AM_OK;
}

/* Removes the mapping that `place` points to. */
static void unmap_at(struct am__mapping **place)
{
    struct am__mapping *mapping = *place;
    *place = mapping->next;
    munmap(mapping->base, mapping->bytes);
    free(mapping);
}

static void destroy(struct am__arena *arena)
{
    while (arena->mappings)
        unmap_at(&arena->mappings);
    close_descriptors(arena);
    free(arena->spares);
    free(arena);
}

static struct flock presence_of(uint32_t process)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = process, .l_len = 1};
}

static am_status enter(struct am__arena *arena)
{
    struct am__mapping *first_page;
    AM__TRY(map_locked(arena, 0, am__page_bytes(), 0, &first_page));
    arena->ledger = (struct ledger *)first_page->base;
    arena->process = atomic_fetch_add(&arena->ledger->processes, 1);
    struct flock presence = presence_of(arena->process);
    if (fcntl(arena->descriptor, F_SETLK, &presence) != 0)
        return am__fail_errno("cannot lock the job's shared memory");
    return AM_OK;
}

static am_status share(struct am__arena *arena, int spare)
{
    int *spares = realloc(arena->spares, (arena->spare_count + 1) * sizeof *spares);
    if (!spares)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    arena->spares = spares;
    spares[arena->spare_count++] = spare;
    arena->holders++;
    return AM_OK;
}

static am_status adopt_locked(int descriptor, ino_t inode, struct am__arena **result)
{
    for (*result = arenas; *result; *result = (*result)->next)
        if ((*result)->descriptor >= 0 && (*result)->inode == inode)
            return share(*result, descriptor);

    struct am__arena *arena = malloc(sizeof *arena);
    if (!arena) {
        close(descriptor);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    *arena =
        (struct am__arena){.descriptor = descriptor, .inode = inode, .holders = 1, .next = arenas};
    am_status status = enter(arena);
    if (status == AM_OK)
        *result = arenas = arena;
    else
        destroy(arena);
    return status;
}

am_status am__arena_adopt(int descriptor, struct am__arena **arena)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0) {
        am_status status = am__fail_errno("cannot examine the job's shared memory");
        close(descriptor);
        return status;
    }
    take_lock();
    am_status status = adopt_locked(descriptor, file.st_ino, arena);
    drop_lock();
    return status;
}

am_status am__arena_create(struct am__arena **arena)
{
    int descriptor = am__avoid_standard_streams(memfd_create("allmesh", MFD_CLOEXEC));
    if (descriptor < 0)
        return am__fail_errno("cannot create shared memory");
    am_status status = back(descriptor, 0, am__page_bytes());
    if (status == AM_OK)
        return am__arena_adopt(descriptor, arena);
    close(descriptor);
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
    return arena->process;
}

bool am__arena_alive(const struct am__arena *arena, uint32_t process)
{
    struct flock presence = presence_of(process);
    return process == arena->process || fcntl(arena->descriptor, F_GETLK, &presence) != 0 ||
           presence.l_type != F_UNLCK;
}

uint64_t am__arena_claim(struct am__arena *arena, size_t bytes)
{
    size_t page = am__page_bytes();
    return page + atomic_fetch_add(&arena->ledger->claimed, am__round_up(bytes, page));
}

am_status am__arena_back(struct am__arena *arena, uint64_t offset, size_t bytes)
{
    return back(arena->descriptor, offset, bytes);
}

void am__arena_discard(struct am__arena *arena, uint64_t offset, size_t bytes)
{
    if (bytes)
        fallocate(arena->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)bytes);
}

am_status am__arena_map(struct am__arena *arena, uint64_t offset, size_t bytes, uint64_t lender,
                        struct am__mapping **mapping)
{
    take_lock();
    am_status status = map_locked(arena, offset, bytes, lender, mapping);
    drop_lock();
    return status;
}

void am__arena_unmap(struct am__arena *arena, struct am__mapping *mapping)
{
    take_lock();
    if (--mapping->holders == 0) {
        struct am__mapping **place = &arena->mappings;
        while (*place != mapping)
            place = &(*place)->next;
        unmap_at(place);
    }
    drop_lock();
}

static struct am__mapping *find(struct am__arena *arena, uint64_t position, bool by_address)
{
    take_lock();
    struct am__mapping *mapping = arena->mappings;
    for (; mapping; mapping = mapping->next) {
        uint64_t start = by_address ? (uintptr_t)mapping->base : mapping->offset;
        if (mapping->lender && position - start < mapping->bytes) {
            mapping->holders++;
            break;
        }
    }
    drop_lock();
    return mapping;
}

struct am__mapping *am__arena_find_address(struct am__arena *arena, const void *address)
{
    return find(arena, (uintptr_t)address, true);
}

struct am__mapping *am__arena_find_offset(struct am__arena *arena, uint64_t offset)
{
    return find(arena, offset, false);
}

void am__arena_sweep(struct am__arena *arena)
{
    take_lock();
    for (struct am__mapping **place = &arena->mappings; *place;) {
        struct am__mapping *mapping = *place;
        if (mapping->lender && mapping->holders == 1 && atomic_load(am__owners(mapping)) == 0) {
            am__arena_discard(arena, mapping->offset, mapping->bytes);
            unmap_at(place);
        } else {
            place = &mapping->next;
        }
    }
    drop_lock();
}
