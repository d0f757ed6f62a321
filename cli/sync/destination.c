#include "sync/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "console.h"
#include "sync/file_io.h"
#include "sync/source_guard.h"

#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static const struct entry *source_of(const struct destination *destination)
{
    return manifest_next(destination->manifest, NULL);
}

/* Whether DEST is SOURCE. It checks every file too, as across hosts a folder has only its stamp. */
static bool is_source(const struct destination *destination)
{
    if (!*destination->file_name &&
        !is_source_entry(source_of(destination), destination->folder, "."))
        return false;
    struct stat status;
    for (const struct entry *entry = NULL; (entry = manifest_next(destination->manifest, entry));) {
        const char *name = destination_name(destination, entry);
        if (S_ISREG(entry->mode) && (fstatat(destination->folder, name, &status, 0) != 0 ||
                                     !same_stamp(stamp_of(&status), entry->stamp)))
            return false;
    }
    return true;
}

/* A file that is SOURCE's own is right already, and will be left alone. Returns `has_size`. */
static bool survey_entry(struct destination *destination, const struct source_guard *guard,
                         const struct entry *entry)
{
    struct stat status;
    struct place place = destination_place(destination, entry, false);
    if (place.parent < 0 || fstatat(place.parent, place.name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if (!*destination->file_name && has_inode(guard, status.st_ino) &&
        belongs_to_source(guard, place.parent, place.name) &&
        !(S_ISREG(entry->mode) && is_source_entry(entry, place.parent, place.name)))
        set_error(destination->error, "%s/%s lies within SOURCE", destination->path, entry->name);
    return S_ISREG(status.st_mode) && (uint64_t)status.st_size == entry->stamp.size;
}

static bool spares_source(struct destination *destination, const struct source_guard *guard)
{
    if (lies_in_source(guard, destination->folder))
        return set_error(destination->error, "%s lies within SOURCE", destination->path);
    destination->has_size = allocated(calloc(guard->count, sizeof(bool)));
    const struct entry *entry = source_of(destination);
    for (size_t i = 0; entry && !destination->error->text[0]; i++) {
        if (i || S_ISREG(entry->mode))
            destination->has_size[i] = survey_entry(destination, guard, entry);
        entry = manifest_next(destination->manifest, entry);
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
    return true;
}

/* Flushes its parent, if this user may read that, so that the new name lasts. */
static bool make_lasting_folder(int at, const char *name)
{
    if (mkdirat(at, name, 0777) != 0)
        return errno == EEXIST;
    int parent = openat(at, ".", FOLDER);
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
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
        else if (next < 0 && errno == ENOENT && make_lasting_folder(at, name))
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

static bool cannot_write(struct destination *destination)
{
    return set_error_errno(destination->error, "cannot write in %s", destination->path);
}

static struct staging *add_staging(struct destination *destination)
{
    size_t count = ++destination->staging_count;
    destination->stagings =
        allocated(reallocarray(destination->stagings, count, sizeof(struct staging)));
    return &destination->stagings[count - 1];
}

bool destination_open(struct destination *destination, const char *path,
                      const struct manifest *manifest, struct first_error *error)
{
    *destination = (struct destination)NO_DESTINATION;
    destination->manifest = manifest;
    destination->error = error;
    struct source_guard guard = source_guard_create(manifest);
    bool is_open = split_path(destination, path) && make_path(destination, &guard);
    destination->is_source = is_open && is_source(destination);
    bool may_write = is_open && !destination->is_source && spares_source(destination, &guard);
    free(guard.entries);
    if (!may_write)
        return destination->is_source;
    const char *file_name = destination->file_name;
    char name[sizeof destination->stagings->name];
    snprintf(name, sizeof name, *file_name ? STAGING "-%" PRIx64 : STAGING,
             XXH3_64bits(file_name, strlen(file_name)));
    return staging_open(add_staging(destination), openat(destination->folder, ".", FOLDER), name) ||
           cannot_write(destination);
}

/* The index of the staging folder for what a folder holds, or the count of them if it has none. */
static size_t find_staging(const struct destination *destination, int folder)
{
    struct mount mount = mount_of(folder);
    size_t i = 0;
    while (i < destination->staging_count &&
           (destination->stagings[i].mount.device != mount.device ||
            destination->stagings[i].mount.id != mount.id))
        i++;
    return i;
}

/* A folder comes before what it holds, so the first one on each mount is its top. */
static void find_mounts(struct destination *destination)
{
    for (const struct entry *entry = source_of(destination);
         (entry = manifest_next(destination->manifest, entry));) {
        if (!S_ISDIR(entry->mode))
            continue;
        struct place place = destination_place(destination, entry, false);
        int folder = place.parent < 0 ? -1 : openat(place.parent, place.name, FOLDER | O_NOFOLLOW);
        if (folder >= 0 && find_staging(destination, folder) == destination->staging_count)
            staging_open_inner(add_staging(destination), folder);
        else
            close_file(&folder);
    }
    destination->parent_path = NULL; /* its staging folder may be a new one */
}

/* Only one rank can make a folder, even over NFS. The lock keeps out other jobs. */
bool destination_claim(struct destination *destination, uint64_t token, int rank)
{
    struct staging *staging = destination->stagings;
    char name[32];
    snprintf(name, sizeof name, CLAIM "%" PRIx64, token);
    if (mkdirat(staging->folder, name, 0700) != 0)
        return errno == EEXIST || cannot_write(destination);
    if (!staging_lock(staging)) {
        if (errno != EWOULDBLOCK)
            return cannot_write(destination);
        unlinkat(staging->folder, name, AT_REMOVEDIR);
        return set_error(destination->error, "another sync, or a stopped rank, is writing to %s",
                         destination->path);
    }
    destination->writes = true;
    if (ftruncate(staging->lock, 0) != 0 ||
        dprintf(staging->lock, "%" PRIx64 " %d\n", token, rank) <= 0 || fsync(staging->lock) != 0)
        return cannot_write(destination);
    find_mounts(destination);
    return !destination->error->text[0];
}

int destination_writer(struct destination *destination, uint64_t token)
{
    char line[64] = "", *rest;
    int lock = openat(destination->stagings->folder, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool known =
        lock >= 0 && read(lock, line, sizeof line - 1) > 0 && strtoull(line, &rest, 16) == token;
    close_file(&lock);
    if (!known)
        set_error(destination->error, "another rank shares %s, and could not write there",
                  destination->path);
    return known ? (int)strtol(rest, NULL, 10) : -1;
}

void destination_close(struct destination *destination, bool complete)
{
    for (size_t i = 0; i < destination->staging_count; i++)
        staging_close(&destination->stagings[i], complete);
    close_file(&destination->place.parent);
    close_file(&destination->folder);
    free(destination->stagings);
    free(destination->has_size);
    *destination = (struct destination)NO_DESTINATION;
}

/* An absent parent will be made on the mount of the last folder above it that exists. */
static void open_parent(struct destination *destination, const char *path, bool must_exist)
{
    struct place *place = &destination->place;
    close_file(&place->parent);
    int at = openat(destination->folder, ".", FOLDER), next = at;
    if (at < 0)
        set_error_errno(destination->error, "cannot open %s", destination->path);
    for (const char *name = path, *slash; next >= 0 && (slash = strchr(name, '/'));
         name = slash + 1) {
        char *component = allocated(strndup(name, (size_t)(slash - name)));
        next = openat(at, component, FOLDER | O_NOFOLLOW);
        if (next < 0 && (must_exist || errno != ENOENT))
            set_error_errno(destination->error, "%s/%.*s must be a folder, and no link",
                            destination->path, (int)(slash - path), path);
        free(component);
        if (next >= 0) {
            close(at);
            at = next;
        }
    }
    size_t staging = destination->staging_count > 1 ? find_staging(destination, at) : 0;
    place->staging = staging < destination->staging_count ? staging : 0;
    place->parent = next;
    if (next < 0)
        close_file(&at);
}

struct place destination_place(struct destination *destination, const struct entry *entry,
                               bool must_exist)
{
    const char *path = destination_name(destination, entry), *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash + 1 - path) : 0;
    if (!destination->parent_path || length != destination->parent_length ||
        memcmp(path, destination->parent_path, length) != 0 ||
        (must_exist && destination->place.parent < 0))
        open_parent(destination, path, must_exist);
    destination->parent_path = path;
    destination->parent_length = length;
    destination->place.name = path + length;
    return destination->place;
}

bool destination_cannot(struct destination *destination, const char *verb,
                        const struct entry *entry)
{
    return set_error_errno(destination->error, "cannot %s %s/%s", verb, destination->path,
                           destination_name(destination, entry));
}

const char *destination_name(const struct destination *destination, const struct entry *entry)
{
    return *destination->file_name ? destination->file_name : entry->name;
}
