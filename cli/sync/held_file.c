#include "sync/held_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "sync/file_io.h"
#include "sync/source_guard.h"

#define FILE_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* Of a file with `size` bytes, those in chunks that are whole. */
static uint64_t usable_bytes(const struct destination *destination, const struct entry *entry,
                             off_t size)
{
    uint64_t whole = entry->stamp.size, chunk = destination->manifest->chunk;
    return (uint64_t)size >= whole ? whole : (uint64_t)size / chunk * chunk;
}

static void look_at_partial(struct destination *destination, const struct entry *entry,
                            const struct staging *staging, struct held_file *held)
{
    char name[PARTIAL_NAME_BYTES];
    struct stat status;
    partial_name(entry, name);
    if (fstatat(staging->folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode))
        return;
    fchmodat(staging->folder, name, S_IRUSR | S_IWUSR, 0); /* it may have got its final mode */
    held->has_partial = faccessat(staging->folder, name, R_OK | W_OK, AT_EACCESS) == 0;
    held->partial_bytes = held->has_partial ? usable_bytes(destination, entry, status.st_size) : 0;
}

struct held_file look_at_file(struct destination *destination, const struct entry *entry)
{
    struct stat old;
    struct place place = destination_place(destination, entry, true);
    if (place.parent < 0 || fstatat(place.parent, place.name, &old, AT_SYMLINK_NOFOLLOW) != 0)
        old = (struct stat){0};
    struct held_file held = {.old_inode = old.st_ino,
                             .old_size = (uint64_t)old.st_size,
                             .old_modified = old.st_mtim,
                             .old_mode = old.st_mode};
    if (S_ISREG(old.st_mode)) {
        held.old_bytes = usable_bytes(destination, entry, old.st_size);
        held.is_source =
            old.st_ino == entry->stamp.inode && is_source_entry(entry, place.parent, place.name);
    } else if (old.st_mode && !S_ISLNK(old.st_mode)) {
        set_error(destination->error, "cannot replace %s/%s, which is %s", destination->path,
                  destination_name(destination, entry),
                  S_ISDIR(old.st_mode) ? "a folder" : "a device, pipe or socket");
    }
    if (destination->stagings[place.staging].has_partials)
        look_at_partial(destination, entry, &destination->stagings[place.staging], &held);
    return held;
}

int open_old(struct destination *destination, const struct entry *entry)
{
    struct place place = destination_place(destination, entry, true);
    return openat(place.parent, place.name, O_RDONLY | FILE_FLAGS);
}

int open_partial(struct destination *destination, const struct entry *entry)
{
    char name[PARTIAL_NAME_BYTES];
    partial_name(entry, name);
    size_t staging = destination_place(destination, entry, true).staging;
    return openat(destination->stagings[staging].folder, name, O_RDWR | FILE_FLAGS);
}

/* Not by its stamp, which changes when another name for the same file is replaced. */
bool is_old_version(const struct held_file *held, int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && status.st_ino == held->old_inode &&
           (uint64_t)status.st_size == held->old_size &&
           status.st_mtim.tv_sec == held->old_modified.tv_sec &&
           status.st_mtim.tv_nsec == held->old_modified.tv_nsec;
}

bool digest_held(struct destination *destination, const struct held_file *held,
                 const struct piece *piece, XXH128_hash_t *digest)
{
    bool is_partial = piece->bytes.start < held->partial_bytes;
    int file = (is_partial ? open_partial : open_old)(destination, piece->entry);
    /* An older version that is one piece stays or goes whole, so no two versions can mix. */
    bool is_known =
        is_partial || piece->bytes.length == held->old_size || is_old_version(held, file);
    bool was_read =
        file >= 0 && is_known && digest_range(file, piece->bytes, is_sparse(piece->entry), digest);
    close_file(&file);
    return was_read;
}
