#include "sync/identity.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>
#include <xxhash.h>

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_ino, (uint64_t)status->st_size, status->st_ctim.tv_sec,
                          status->st_ctim.tv_nsec};
}

bool same_stamp(struct stamp a, struct stamp b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* A hash of the boot id, or 0 if that cannot be read. */
static uint64_t running_kernel(void)
{
    static uint64_t kernel;
    char id[64];
    int file = kernel ? -1 : open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return kernel;
    ssize_t length = read(file, id, sizeof id);
    close(file);
    return kernel = length > 0 ? XXH3_64bits(id, (size_t)length) : 0;
}

struct volume volume_of(int descriptor)
{
    struct stat status = {0};
    struct statfs disk = {0};
    fstat(descriptor, &status);
    fstatfs(descriptor, &disk);
    uint32_t kind = (uint32_t)disk.f_type;
    return (struct volume){running_kernel(), status.st_dev,
                           kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC ||
                               kind == BTRFS_SUPER_MAGIC || kind == TMPFS_MAGIC ||
                               kind == OVERLAYFS_SUPER_MAGIC};
}

/* Stamps alone would also match on two clones of a disk, and not on a folder that has changed. */
bool same_file(struct stamp a, struct volume of_a, struct stamp b, struct volume of_b)
{
    if (of_a.kernel && of_a.kernel == of_b.kernel && of_a.device == of_b.device)
        return a.inode == b.inode;
    bool are_apart = of_a.kernel && of_b.kernel && of_a.is_private && of_b.is_private;
    return !are_apart && same_stamp(a, b);
}
