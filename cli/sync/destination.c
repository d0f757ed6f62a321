#include "sync/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "sync/source_guard.h"
#include "units.h"

#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define LOCK_NAME "lock"
#define CLAIM "claim-"

static const struct entry *source_of(const struct destination *destination)
{
    return manifest_next(destination->manifest, NULL);
}

/* By every file too, since across hosts a folder is known only by its stamp. */
static bool is_source(const struct destination *destination)
{
    if (!*destination->file_name &&
        !is_source_entry(source_of(destination), destination->folder, "."))
        return false;
    struct stat status;
    for (const struct entry *entry = NULL; (entry = manifest_next(destination->manifest, entry));) {
        const char *name = *destination->file_name ? destination->file_name : entry->name;
        if (S_ISREG(entry->mode) && (fstatat(destination->folder, name, &status, 0) != 0 ||
                                     !same_stamp(stamp_of(&status), entry->stamp)))
            return false;
    }
    return true;
}

/* A file that is SOURCE's own is right already, and will be left alone. */
static bool spares_source(struct destination *destination, const struct source_guard *guard)
{
    if (lies_in_source(guard, destination->folder))
        return set_error(destination->error, "%s lies within SOURCE", destination->path);
    const struct entry *entry = *destination->file_name ? NULL : source_of(destination);
    while (!destination->error->text[0] && (entry = manifest_next(destination->manifest, entry))) {
        const char *name;
        int parent = destination_parent(destination, entry, false, &name);
        if (parent < 0)
            continue;
        if (belongs_to_source(guard, parent, name) &&
            !(S_ISREG(entry->mode) && is_source_entry(entry, parent, name)))
            set_error(destination->error, "%s/%s lies within SOURCE", destination->path,
                      entry->name);
        close(parent);
    }
    return !destination->error->text[0];
}

/* As cp does, a file goes into DEST if that is a folder. */
static bool split_path(struct destination *destination, const char *path)
{
    struct stat status;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    int length = (int)strlen(path);
    if (S_ISDIR(source_of(destination)->mode))
        name = "";
    else if (!*name || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        name = source_of(destination)->name;
    else
        length = (int)(name - path);
    if (length >= PATH_MAX || strlen(name) > NAME_MAX)
        return set_error(destination->error, "the name of DEST is too long");
    snprintf(destination->path, PATH_MAX, "%.*s", length ? length : 1, length ? path : ".");
    snprintf(destination->file_name, sizeof destination->file_name, "%s", name);
    snprintf(destination->staging_name, sizeof destination->staging_name,
             *name ? STAGING "-%" PRIx64 : STAGING, XXH3_64bits(name, strlen(name)));
    return true;
}

static bool make_path(struct destination *destination, const struct source_guard *guard)
{
    char path[PATH_MAX], *rest = memcpy(path, destination->path, sizeof path);
    int at = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (const char *name; at >= 0 && (name = strsep(&rest, "/"));) {
        int next = openat(at, *name ? name : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (next < 0 && errno == ENOENT && lies_in_source(guard, at))
            set_error(destination->error, "%s lies within SOURCE", destination->path);
        else if (next < 0 && errno == ENOENT && (mkdirat(at, name, 0777) == 0 || errno == EEXIST))
            next = openat(at, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (next < 0)
            set_error_errno(destination->error, "cannot make the folder %s", destination->path);
        close(at);
        at = next;
    }
    destination->folder = at < 0 ? -1 : openat(at, ".", FOLDER);
    if (destination->folder < 0)
        set_error_errno(destination->error, "cannot open %s", destination->path);
    if (at >= 0)
        close(at);
    return destination->folder >= 0;
}

bool destination_open(struct destination *destination, const char *path,
                      const struct manifest *manifest, struct first_error *error)
{
    *destination = (struct destination){
        .manifest = manifest, .error = error, .folder = -1, .staging = -1, .lock = -1};
    struct source_guard guard = source_guard_create(manifest);
    bool is_open = split_path(destination, path) && make_path(destination, &guard);
    destination->is_source = is_open && is_source(destination);
    bool may_write = is_open && !destination->is_source && spares_source(destination, &guard);
    free(guard.entries);
    if (!may_write)
        return destination->is_source;
    if ((mkdirat(destination->folder, destination->staging_name, 0700) != 0 && errno != EEXIST) ||
        (destination->staging =
             openat(destination->folder, destination->staging_name, FOLDER | O_NOFOLLOW)) < 0)
        return set_error_errno(error, "cannot write in %s", destination->path);
    return true;
}

static const char *claim_name(uint64_t token, char name[PARTIAL_NAME_BYTES])
{
    snprintf(name, PARTIAL_NAME_BYTES, CLAIM "%" PRIx64, token);
    return name;
}

/* Only one rank can make a folder, even over NFS. The lock keeps out other
 * jobs, and ends with its process. */
bool destination_claim(struct destination *destination, uint64_t token, int rank)
{
    char name[PARTIAL_NAME_BYTES], number[16];
    snprintf(number, sizeof number, "%d", rank);
    if (mkdirat(destination->staging, claim_name(token, name), 0700) != 0)
        return errno == EEXIST ||
               set_error_errno(destination->error, "cannot write in %s", destination->path);
    destination->lock =
        openat(destination->staging, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (destination->lock < 0)
        return set_error_errno(destination->error, "cannot write in %s", destination->path);
    if (flock(destination->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        unlinkat(destination->staging, name, AT_REMOVEDIR);
        return set_error(destination->error, "another sync, or a stopped rank, is writing to %s",
                         destination->path);
    }
    destination->writes = true;
    return (ftruncate(destination->lock, 0) == 0 &&
            dprintf(destination->lock, "%" PRIx64 " %s\n", token, number) > 0 &&
            fsync(destination->lock) == 0) ||
           set_error_errno(destination->error, "cannot write in %s", destination->path);
}

int destination_writer(struct destination *destination, uint64_t token)
{
    char line[64] = "", *rest;
    int lock = openat(destination->staging, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool known =
        lock >= 0 && read(lock, line, sizeof line - 1) > 0 && strtoull(line, &rest, 16) == token;
    if (lock >= 0)
        close(lock);
    if (!known)
        set_error(destination->error, "another rank shares %s, and could not write there",
                  destination->path);
    return known ? (int)strtol(rest, NULL, 10) : -1;
}

static void sweep_staging(const struct destination *destination, bool complete)
{
    DIR *listing = fdopendir(openat(destination->staging, ".", FOLDER));
    for (const struct dirent *found; listing && (found = readdir(listing));) {
        if (strncmp(found->d_name, CLAIM, strlen(CLAIM)) == 0)
            unlinkat(destination->staging, found->d_name, AT_REMOVEDIR);
        else if (complete || strcmp(found->d_name, LOCK_NAME) == 0)
            unlinkat(destination->staging, found->d_name, 0);
    }
    if (listing)
        closedir(listing);
}

void destination_close(struct destination *destination, bool complete)
{
    if (destination->writes)
        sweep_staging(destination, complete);
    const int descriptors[] = {destination->lock, destination->staging};
    for (int i = 0; i < 2; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    if (destination->writes)
        unlinkat(destination->folder, destination->staging_name, AT_REMOVEDIR);
    if (destination->folder >= 0)
        close(destination->folder);
    *destination = (struct destination){.folder = -1, .staging = -1, .lock = -1};
}

int destination_parent(struct destination *destination, const struct entry *entry, bool to_make,
                       const char **name)
{
    *name = *destination->file_name ? destination->file_name : entry->name;
    int at = openat(destination->folder, ".", FOLDER);
    for (const char *slash; at >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        char *component = strndup(*name, (size_t)(slash - *name));
        int next = component ? openat(at, component, FOLDER | O_NOFOLLOW) : -1;
        free(component);
        if (next < 0 && (to_make || errno != ENOENT))
            set_error_errno(destination->error, "%s/%.*s must be a folder, and no link",
                            destination->path, (int)(slash - entry->name), entry->name);
        close(at);
        at = next;
    }
    return at;
}

void partial_name(const struct entry *entry, char name[PARTIAL_NAME_BYTES])
{
    XXH128_hash_t hash = XXH3_128bits(entry->name, strlen(entry->name));
    snprintf(name, PARTIAL_NAME_BYTES, "v1-%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool destination_has_room_for(struct destination *destination, uint64_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(destination->staging, &disk) != 0 || !disk.f_blocks) /* some tell no size */
        return true;
    uint64_t free_bytes = (geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
    return bytes <= free_bytes ||
           set_error(destination->error,
                     "no space left on the disk of %s: %s are needed, and %s are free; unfinished "
                     "files wait in its %s, which may be deleted",
                     destination->path, bytes_text((double)bytes).text,
                     bytes_text((double)free_bytes).text, destination->staging_name);
}

static int64_t size_at(int folder, const char *name)
{
    struct stat status;
    return folder >= 0 && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                   S_ISREG(status.st_mode)
               ? status.st_size
               : 0;
}

bool destination_has_room(struct destination *destination)
{
    int64_t grown = 0, peak = 0;
    for (const struct entry *entry = NULL; (entry = manifest_next(destination->manifest, entry));) {
        if (!S_ISREG(entry->mode))
            continue;
        const char *name;
        char partial[PARTIAL_NAME_BYTES];
        partial_name(entry, partial);
        int parent = destination_parent(destination, entry, false, &name);
        int64_t size = (int64_t)entry->stamp.size, old = size_at(parent, name),
                held = size_at(destination->staging, partial);
        if (parent >= 0)
            close(parent);
        if (old == size && !held)
            continue;
        peak = grown + size - held > peak ? grown + size - held : peak;
        grown += size - held - old;
    }
    return !destination->error->text[0] && destination_has_room_for(destination, (uint64_t)peak);
}
