#include "sync/source_guard.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "console.h"

static int compare_inodes(const void *one, const void *other)
{
    uint64_t a = (*(const struct entry *const *)one)->stamp.inode,
             b = (*(const struct entry *const *)other)->stamp.inode;
    return (a > b) - (a < b);
}

struct source_guard source_guard_create(const struct manifest *manifest)
{
    size_t most = manifest->bytes / sizeof(struct entry);
    struct source_guard guard = {allocated(calloc(most, sizeof(void *))), 0};
    for (const struct entry *entry = NULL; (entry = manifest_next(manifest, entry));)
        guard.entries[guard.count++] = entry;
    qsort(guard.entries, guard.count, sizeof(void *), compare_inodes);
    return guard;
}

bool is_source_entry(const struct entry *entry, int folder, const char *name)
{
    return belongs_to_source(&(struct source_guard){&entry, 1}, folder, name);
}

static size_t first_from(const struct source_guard *guard, uint64_t inode)
{
    size_t low = 0;
    for (size_t high = guard->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (guard->entries[middle]->stamp.inode < inode)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool has_inode(const struct source_guard *guard, uint64_t inode)
{
    size_t first = first_from(guard, inode);
    return first < guard->count && guard->entries[first]->stamp.inode == inode;
}

bool belongs_to_source(const struct source_guard *guard, int folder, const char *name)
{
    struct stat status;
    int file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return false;
    bool found = false;
    for (size_t i = fstat(file, &status) == 0 ? first_from(guard, status.st_ino) : SIZE_MAX;
         !found && i < guard->count && guard->entries[i]->stamp.inode == status.st_ino; i++)
        found = same_file(guard->entries[i]->stamp, guard->entries[i]->volume, stamp_of(&status),
                          volume_of(file));
    close(file);
    return found;
}

bool lies_in_source(const struct source_guard *guard, int folder)
{
    struct stat below = {0}, status;
    bool inside = false;
    int at = openat(folder, ".", O_PATH | O_CLOEXEC);
    while (!inside && at >= 0 && fstat(at, &status) == 0 &&
           !(status.st_ino == below.st_ino && status.st_dev == below.st_dev)) {
        inside = belongs_to_source(guard, at, ".");
        below = status;
        int above = openat(at, "..", O_PATH | O_CLOEXEC);
        close(at);
        at = above;
    }
    if (at >= 0)
        close(at);
    return inside;
}
