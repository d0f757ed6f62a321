/* Simulates os/memfd.h. A file is one range of anonymous memory, which takes pages as they are
 * touched, and all its mappings are that range itself. */
#include "os/memfd.h"

#include <sys/mman.h>

#include "sim/job.h"
#include "sim/kernel/file.h"
#include "sim/kernel/scheduler.h"
#include "util/error.h"

enum { PAGE_BYTES = 4096 };
/* Each rank may have a file of its own, and all must fit in one address space. */
#define FILE_BYTES \
    ((UINT64_C(32) << 40) / (uint64_t)(sim.size < 64 ? 64 : 1 << ceil_log2(sim.size)))

struct memfd {
    struct file file;
    char *base;
    uint64_t identity;
    uint32_t lock_count;
    const struct process *lock_holders[AM_MAX_RANKS];
};

static void drop_locks(struct file *file, struct process *process)
{
    struct memfd *memfd = (struct memfd *)file;
    for (uint32_t i = 0; i < memfd->lock_count; i++)
        if (memfd->lock_holders[i] == process)
            memfd->lock_holders[i] = NULL;
}

static const struct file_ops memfd_ops = {NULL, drop_locks};

static struct memfd *enter_with(int file)
{
    enter_kernel();
    return file_at(file, &memfd_ops);
}

/* Also zeroes a range that is there already. */
static char *map_zeros(void *base, size_t bytes)
{
    base = mmap(base, bytes, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (base ? MAP_FIXED : 0), -1, 0);
    CHECK(base != MAP_FAILED);
    return base;
}

size_t am__page_bytes(void)
{
    return PAGE_BYTES;
}

am_status am__memfd_create(int *file)
{
    static uint64_t created;
    enter_kernel();
    *file = -1;
    if (!can_open_file())
        return am__fail_errno("cannot create shared memory");
    struct memfd *memfd = allocate(sizeof *memfd);
    memfd->file.ops = &memfd_ops;
    memfd->base = current->process->host->shared = map_zeros(NULL, FILE_BYTES);
    current->process->host->shared_bytes = FILE_BYTES;
    memfd->identity = ++created;
    *file = open_file(&memfd->file);
    return AM_OK;
}

void am__memfd_close(int file)
{
    close_file(file);
}

am_status am__memfd_identity(int file, uint64_t *identity)
{
    *identity = enter_with(file)->identity;
    return AM_OK;
}

uint64_t am__memfd_limit(void)
{
    return FILE_BYTES;
}

/* Simulated hosts never run out of memory, so nothing counts pages. */
size_t am__memfd_backed(int file)
{
    enter_with(file);
    return 0;
}

am_status am__memfd_map(int file, uint64_t offset, size_t bytes, void **base)
{
    CHECK(offset + bytes <= FILE_BYTES);
    *base = enter_with(file)->base + offset;
    return AM_OK;
}

void am__memfd_unmap(void *base, size_t bytes)
{
    (void)base, (void)bytes;
    enter_kernel();
}

void am__memfd_make_private(int file, uint64_t offset, size_t bytes, void *base)
{
    (void)file, (void)offset, (void)bytes, (void)base;
    check_failed(HERE, "a simulated process cannot fork");
}

am_status am__memfd_back(int file, uint64_t offset, size_t bytes)
{
    enter_with(file);
    CHECK(offset + bytes <= FILE_BYTES);
    return AM_OK;
}

bool am__memfd_discard(int file, uint64_t offset, size_t bytes)
{
    char *base = enter_with(file)->base;
    if (bytes)
        map_zeros(base + offset, bytes);
    return true;
}

bool am__memfd_zero(int file, uint64_t offset, size_t bytes)
{
    return am__memfd_discard(file, offset, bytes);
}

am_status am__memfd_lock(int file, uint32_t process, void **anchor)
{
    struct memfd *memfd = enter_with(file);
    CHECK(process < AM_MAX_RANKS && !memfd->lock_holders[process]);
    memfd->lock_holders[process] = current->process;
    memfd->lock_count = process < memfd->lock_count ? memfd->lock_count : process + 1;
    *anchor = NULL;
    return AM_OK;
}

bool am__memfd_is_locked(int file, uint32_t process)
{
    const struct process *holder = enter_with(file)->lock_holders[process];
    current->process->lock_tests++;
    return holder && holder != current->process;
}
