#include "sync/flush_group.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "sync/file_io.h"

/* Bounds the time of a flush, and the room that older versions take meanwhile. */
enum { GROUP_BYTES = 64 << 20 };

/* After a failed write-back the cache may still show bytes that the disk lacks, which a rerun would
 * take for good. */
static void discard(struct destination *destination, size_t staging, const struct entry *entry)
{
    char name[PARTIAL_NAME_BYTES];
    partial_name(entry, name);
    unlinkat(destination->stagings[staging].folder, name, 0);
}

void group_add(struct flush_group *group, const struct entry *entry, int partial)
{
    struct destination *destination = group->destination;
    size_t staging = destination_place(destination, entry, true).staging;
    if (staging != group->staging)
        group_flush(group);
    group->staging = staging;
    if (group->count < GROUP_OPEN_FILES) {
        group->files[group->count] = partial;
    } else if (close(partial) != 0) {
        destination_cannot(destination, "write", entry);
        discard(destination, staging, entry);
        return;
    }
    group->entries[group->count++] = entry;
    group->bytes += entry->data_bytes;
    size_t most = destination->stagings[staging].flushes_whole ? GROUP_FILES : GROUP_OPEN_FILES;
    if (group->count == most || group->bytes >= GROUP_BYTES)
        group_flush(group);
}

static bool flush_file_system(struct destination *destination, const struct staging *staging)
{
    return syncfs(staging->top) == 0 ||
           set_error_errno(destination->error, "cannot flush %s", destination->path);
}

/* All start writing before any is waited for, so that one commit of the journal serves them. */
static bool flush_each(const struct flush_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        sync_file_range(group->files[i], 0, 0, SYNC_FILE_RANGE_WRITE);
    for (size_t i = 0; i < group->count; i++)
        if (fsync(group->files[i]) != 0)
            return destination_cannot(group->destination, "write", group->entries[i]);
    return true;
}

static bool put_in_place(struct destination *destination, const struct entry *entry)
{
    char name[PARTIAL_NAME_BYTES];
    partial_name(entry, name);
    struct place place = destination_place(destination, entry, true);
    return renameat(destination->stagings[place.staging].folder, name, place.parent, place.name) ==
               0 ||
           destination_cannot(destination, "write", entry);
}

void group_flush(struct flush_group *group)
{
    struct destination *destination = group->destination;
    bool whole = group->count > GROUP_OPEN_FILES;
    bool lasts = whole ? flush_file_system(destination, &destination->stagings[group->staging])
                       : flush_each(group);
    for (size_t i = 0; i < group->count && i < GROUP_OPEN_FILES; i++)
        close(group->files[i]);
    for (size_t i = 0; i < group->count; i++) {
        if (lasts)
            put_in_place(destination, group->entries[i]);
        else
            discard(destination, group->staging, group->entries[i]);
    }
    group->flushed_whole |= whole;
    group->count = group->bytes = 0;
}

static void flush_folder(struct destination *destination, int parent, const char *name,
                         const char *shown)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || (fsync(folder) != 0 && errno != EINVAL))
        set_error_errno(destination->error, "cannot flush %s/%s", destination->path, shown);
    close_file(&folder);
}

static bool has_many_folders(const struct destination *destination)
{
    size_t count = 0;
    for (const struct entry *entry = NULL; (entry = manifest_next(destination->manifest, entry));)
        count += S_ISDIR(entry->mode);
    return count > GROUP_OPEN_FILES;
}

/* A syncfs also waits for what other programs wrote, so it is used only if it has been already, or
 * spares many flushes. */
void flush_folders(const struct flush_group *group)
{
    struct destination *destination = group->destination;
    if (destination->staging_count == 1 &&
        (group->flushed_whole ||
         (destination->stagings->flushes_whole && has_many_folders(destination)))) {
        flush_file_system(destination, destination->stagings);
        return;
    }
    const struct entry *entry = manifest_next(destination->manifest, NULL);
    flush_folder(destination, destination->folder, ".", "");
    while (!destination->error->text[0] && (entry = manifest_next(destination->manifest, entry))) {
        if (!S_ISDIR(entry->mode))
            continue;
        struct place place = destination_place(destination, entry, true);
        flush_folder(destination, place.parent, place.name, entry->name);
    }
}
