#include "sync/manifest.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "console.h"
#include "sync/file_io.h"
#include "sync/source_walk.h"

enum { MANIFEST_VERSION = 2, MOST_MANIFEST_BYTES = 1 << 30 };

struct scan {
    struct manifest *manifest;
    struct first_error *error;
    const char *source;
    uid_t user;
    size_t room;
    struct volume volume; /* of the latest entry */
};

/* Asks the file system only where the device changes. */
static void find_volume(struct scan *scan, const struct found *found)
{
    if (scan->manifest->bytes && found->status.st_dev == scan->volume.device)
        return;
    int file = open(found->path, O_PATH | O_CLOEXEC);
    scan->volume = volume_of(file);
    close_file(&file);
}

/* The kernel is asked only where the mode does not tell. */
static bool is_readable(const struct found *found, uid_t user)
{
    return (found->status.st_uid == user && found->status.st_mode & S_IRUSR) ||
           faccessat(AT_FDCWD, found->path, R_OK, AT_EACCESS) == 0;
}

static void add_entry(const struct found *found, void *context)
{
    struct scan *scan = context;
    struct manifest *manifest = scan->manifest;
    const struct stat *status = &found->status;
    if (!is_readable(found, scan->user))
        set_error_errno(scan->error, "cannot read %s", found->path);
    find_volume(scan, found);
    size_t name_bytes = (strlen(found->name) + 8) / 8 * 8,
           end = manifest->bytes + sizeof(struct entry) + name_bytes;
    if (!manifest->entries || end > scan->room)
        manifest->entries = allocated(realloc(manifest->entries, scan->room = 2 * end));
    struct entry *entry = (struct entry *)(manifest->entries + manifest->bytes);
    *entry = (struct entry){stamp_of(status), scan->volume, data_bytes_of(found->path, status),
                            status->st_mode, (uint32_t)name_bytes};
    strncpy(entry->name, found->name, name_bytes);
    manifest->bytes = end;
    if (end > MOST_MANIFEST_BYTES)
        set_error(scan->error, "%s has too many files: their list passes 1 GiB", scan->source);
}

bool manifest_scan(struct manifest *manifest, const char *source, struct first_error *error)
{
    struct scan scan = {manifest, error, source, .user = geteuid()};
    return walk_source(source, add_entry, &scan, error);
}

struct confirmation {
    const struct manifest *manifest;
    struct first_error *error;
    const char *source;
    const struct entry *expected;
};

#define COME_OR_GONE "%s changed under way: files have come or gone"

static void confirm_entry(const struct found *found, void *context)
{
    struct confirmation *check = context;
    const struct entry *was = check->expected;
    if (!was || strcmp(was->name, found->name) != 0)
        set_error(check->error, COME_OR_GONE, check->source);
    else if (was->mode != found->status.st_mode ||
             (S_ISREG(was->mode) && !same_stamp(was->stamp, stamp_of(&found->status))))
        set_error(check->error, "%s changed under way, in %s", check->source, found->name);
    else
        check->expected = manifest_next(check->manifest, was);
}

bool manifest_confirm(const struct manifest *manifest, const char *source,
                      struct first_error *error)
{
    struct confirmation check = {manifest, error, source, manifest_next(manifest, NULL)};
    return walk_source(source, confirm_entry, &check, error) &&
           (!check.expected || set_error(error, COME_OR_GONE, source));
}

am_status manifest_share(struct manifest *manifest, am_comm *comm, struct first_error *error)
{
    struct {
        uint64_t version, bytes, chunk;
        struct first_error error;
    } heading = {MANIFEST_VERSION, manifest->bytes, manifest->chunk, *error};
    am_status status = am_broadcast(comm, &heading, sizeof heading, AM_U8, 0);
    if (status != AM_OK)
        return status;
    if (heading.error.text[0])
        set_error(error, "on rank 0, %.*s", (int)sizeof heading.error.text, heading.error.text);
    else if (heading.version != MANIFEST_VERSION || heading.bytes > MOST_MANIFEST_BYTES)
        die(EXIT_FAILURE, "rank 0 runs another version of allmesh sync");
    if (error->text[0])
        return AM_OK;
    manifest->bytes = heading.bytes;
    manifest->chunk = heading.chunk;
    manifest->entries = allocated(realloc(manifest->entries, manifest->bytes + 1));
    return am_broadcast(comm, manifest->entries, manifest->bytes, AM_U8, 0);
}

static bool stays_inside(const char *name)
{
    for (size_t length;; name += length + 1) {
        length = strcspn(name, "/");
        if (length == strspn(name, ".") && length <= 2)
            return false;
        if (strncmp(name, STAGING, strlen(STAGING)) == 0)
            return false;
        if (!name[length])
            return true;
    }
}

static bool is_sound(const struct manifest *manifest, const struct entry *entry)
{
    const struct entry *first = (const struct entry *)manifest->entries;
    size_t left = manifest->bytes - (size_t)((const char *)entry - manifest->entries);
    if (left < sizeof *entry || entry->name_bytes > left - sizeof *entry || entry->name_bytes % 8 ||
        !memchr(entry->name, 0, entry->name_bytes))
        return false;
    if (!S_ISDIR(entry->mode) && !(S_ISREG(entry->mode) && entry->stamp.size <= PTRDIFF_MAX))
        return false;
    if (entry->data_bytes > entry->stamp.size)
        return false;
    if (entry == first)
        return S_ISDIR(entry->mode) || (stays_inside(entry->name) && !strchr(entry->name, '/'));
    return S_ISDIR(first->mode) && stays_inside(entry->name);
}

bool manifest_check(struct manifest *manifest, struct first_error *error)
{
    bool sound = manifest->bytes && manifest->chunk && manifest->chunk <= LARGEST_CHUNK;
    manifest->payload = 0;
    for (const struct entry *entry = NULL; sound && (entry = manifest_next(manifest, entry));) {
        sound = is_sound(manifest, entry);
        manifest->payload += sound && S_ISREG(entry->mode) ? entry->stamp.size : 0;
    }
    return sound ||
           set_error(error,
                     "rank 0's list of files is garbled, or has a name that leads out of DEST");
}

const struct entry *manifest_next(const struct manifest *manifest, const struct entry *entry)
{
    const char *next = entry ? entry->name + entry->name_bytes : manifest->entries;
    return next < manifest->entries + manifest->bytes ? (const struct entry *)next : NULL;
}
