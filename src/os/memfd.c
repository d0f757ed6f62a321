#include "os/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "util/error.h"

size_t am__page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

am_status am__memfd_create(int *file)
{
    *file = am__avoid_standard_streams(memfd_create("allmesh", MFD_CLOEXEC));
    return *file < 0 ? am__fail_errno("cannot create shared memory") : AM_OK;
}

void am__memfd_close(int file)
{
    close(file);
}

am_status am__memfd_identity(int file, uint64_t *identity)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return am__fail_errno("cannot examine the job's shared memory");
    *identity = status.st_ino;
    return AM_OK;
}

am_status am__memfd_map(int file, uint64_t offset, size_t bytes, void **base)
{
    void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    *base = mapped == MAP_FAILED ? NULL : mapped;
    return *base ? AM_OK : am__fail_errno("cannot map %zu bytes of shared memory", bytes);
}

void am__memfd_unmap(void *base, size_t bytes)
{
    if (base)
        munmap(base, bytes);
}

void am__memfd_make_private(int file, uint64_t offset, size_t bytes, void *base)
{
    if (mmap(base, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file,
             (off_t)offset) == MAP_FAILED)
        munmap(base, bytes);
}

uint64_t am__memfd_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

size_t am__memfd_backed(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? (size_t)status.st_blocks * 512 : 0;
}

am_status am__memfd_back(int file, uint64_t offset, size_t bytes)
{
    if (offset + bytes > am__memfd_limit()) /* passing it would raise SIGXFSZ */
        return am__fail(AM_ERR_SYSTEM,
                        "the file size limit (ulimit -f) leaves no room for shared memory");
    while (fallocate(file, 0, (off_t)offset, (off_t)bytes) != 0)
        if (errno != EINTR) {
            am_status status = am__fail_errno("cannot reserve shared memory");
            return errno == ENOSPC ? AM_ERR_MEMORY : status;
        }
    return AM_OK;
}

bool am__memfd_discard(int file, uint64_t offset, size_t bytes)
{
    return !bytes || fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                               (off_t)bytes) == 0;
}

bool am__memfd_zero(int file, uint64_t offset, size_t bytes)
{
    struct stat status;

    if (fstat(file, &status) != 0)
        return false;
    if (!bytes || (uint64_t)status.st_size <= offset)
        return true;
    bytes = am__min(bytes, (uint64_t)status.st_size - offset);
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    if (base == MAP_FAILED)
        return false;
    memset(base, 0, bytes);
    munmap(base, bytes);
    return true;
}

static struct flock byte_of(uint32_t process)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = process, .l_len = 1};
}

/* A process loses its POSIX locks on a file when it closes any descriptor of it, which other code
 * in the program may do. This lock belongs to an open file description instead, and only a mapping
 * that children do not inherit keeps that description open. Returns the mapping, or NULL. */
static void *lock_description(int file, uint32_t process)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int own = am__avoid_standard_streams(open(path, O_RDWR | O_CLOEXEC));
    if (own < 0)
        return NULL;
    struct flock byte = byte_of(process);
    void *anchor = mmap(NULL, 1, PROT_NONE, MAP_SHARED, own, 0);
    if (anchor != MAP_FAILED &&
        (madvise(anchor, 1, MADV_DONTFORK) != 0 || fcntl(own, F_OFD_SETLK, &byte) != 0)) {
        munmap(anchor, 1);
        anchor = MAP_FAILED;
    }
    close(own);
    return anchor == MAP_FAILED ? NULL : anchor;
}

am_status am__memfd_lock(int file, uint32_t process, void **anchor)
{
    struct flock byte = byte_of(process);
    *anchor = lock_description(file, process);
    /* Without /proc, a POSIX lock is all that there is. */
    if (!*anchor && fcntl(file, F_SETLK, &byte) != 0)
        return am__fail_errno("cannot lock the job's shared memory");
    return AM_OK;
}

bool am__memfd_is_locked(int file, uint32_t process)
{
    struct flock byte = byte_of(process);
    return fcntl(file, F_GETLK, &byte) != 0 || byte.l_type != F_UNLCK;
}
