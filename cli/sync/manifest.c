#include "sync/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "console.h"

enum { MANIFEST_VERSION = 1, MOST_MANIFEST_BYTES = 1 << 30 };

/* Asks the file system only where the device changes. */
static void find_volume(const FTSENT *found, struct volume *volume)
{
    if (found->fts_level > FTS_ROOTLEVEL && found->fts_statp->st_dev == volume->device)
        return;
    int file = open(found->fts_path, O_PATH | O_CLOEXEC);
    *volume = volume_of(file);
    if (file >= 0)
        close(file);
}

static void add_entry(struct manifest *manifest, size_t *room, const char *name,
                      const FTSENT *found, struct volume *volume)
{
    const struct stat *status = found->fts_statp;
    find_volume(found, volume);
    size_t name_bytes = (strlen(name) + 8) / 8 * 8,
           end = manifest->bytes + sizeof(struct entry) + name_bytes;
    if (!manifest->entries || end > *room)
        manifest->entries = allocated(realloc(manifest->entries, *room = 2 * end));
    struct entry *entry = (struct entry *)(manifest->entries + manifest->bytes);
    *entry = (struct entry){stamp_of(status), *volume, status->st_mode, (uint32_t)name_bytes};
    strncpy(entry->name, name, name_bytes);
    manifest->bytes = end;
}

static bool check_found(const FTSENT *found, struct first_error *error)
{
    errno = found->fts_errno;
    if (found->fts_info == FTS_DC)
        return set_error(error, "%s leads back to a folder above it", found->fts_path);
    if (found->fts_info == FTS_SLNONE)
        return set_error(error, "%s is a link to nothing", found->fts_path);
    if (found->fts_info == FTS_DEFAULT)
        return set_error(error, "%s is neither a file nor a folder", found->fts_path);
    if ((found->fts_info == FTS_F || found->fts_info == FTS_D) &&
        faccessat(AT_FDCWD, found->fts_path, R_OK, AT_EACCESS) == 0)
        return true;
    return set_error_errno(error, "cannot read %s", found->fts_path);
}

static int compare_names(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

bool manifest_scan(struct manifest *manifest, const char *source, struct first_error *error)
{
    FTS *walk = fts_open((char *[]){(char *)source, NULL}, FTS_LOGICAL, compare_names);
    if (!walk)
        return set_error_errno(error, "cannot read %s", source);
    size_t room = 0;
    struct volume volume = {0};
    for (FTSENT *found; !error->text[0] && (found = fts_read(walk));) {
        bool inside = found->fts_level > FTS_ROOTLEVEL;
        const char *name = inside ? found->fts_path + strlen(source) : found->fts_name;
        if (inside && strncmp(found->fts_name, STAGING, strlen(STAGING)) == 0)
            fts_set(walk, found, FTS_SKIP);
        else if (found->fts_info != FTS_DP && check_found(found, error))
            add_entry(manifest, &room, name + strspn(name, "/"), found, &volume);
        if (manifest->bytes > MOST_MANIFEST_BYTES)
            set_error(error, "%s has too many files: their list passes 1 GiB", source);
    }
    fts_close(walk);
    return !error->text[0];
}

bool manifest_confirm(const struct manifest *manifest, const char *source,
                      struct first_error *error)
{
    struct manifest fresh = {0};
    manifest_scan(&fresh, source, error);
    for (const struct entry *was = NULL, *is = NULL; !error->text[0];) {
        was = manifest_next(manifest, was);
        is = manifest_next(&fresh, is);
        if (!was && !is)
            break;
        if (!was || !is || strcmp(was->name, is->name) != 0)
            set_error(error, "%s changed under way: files have come or gone", source);
        else if (was->mode != is->mode || (S_ISREG(is->mode) && !same_stamp(was->stamp, is->stamp)))
            set_error(error, "%s changed under way, in %s", source, is->name);
    }
    free(fresh.entries);
    return !error->text[0];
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
    if (entry == first)
        return S_ISDIR(entry->mode) || (stays_inside(entry->name) && !strchr(entry->name, '/'));
    return S_ISDIR(first->mode) && stays_inside(entry->name);
}

bool manifest_check(struct manifest *manifest, struct first_error *error)
{
    bool sound = manifest->bytes && manifest->chunk;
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
