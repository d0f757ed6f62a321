#include "sync/incoming_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sync/file_io.h"
#include "sync/free_space.h"

enum { EXECUTABLE = S_IXUSR | S_IXGRP | S_IXOTH, PERMISSIONS = 0777 };

enum {
    EARLY_WRITE_BYTES = 256 << 10, /* smaller pieces are cheaper to write back together */
    COPY_STEP_BYTES = 16 << 20,
    TIGHT_BYTES = 1 << 20, /* allows for a file's last block and its records */
};

static bool cannot(const struct incoming_file *incoming, const char *verb)
{
    return destination_cannot(incoming->group->destination, verb, incoming->entry);
}

void incoming_start(struct incoming_file *incoming, const struct entry *entry,
                    const struct held_file *held)
{
    incoming->entry = entry;
    incoming->held = *held;
}

/* The group's older versions give their room back when it is flushed. */
static bool make_room(struct incoming_file *incoming, const struct staging *staging)
{
    uint64_t bytes = incoming->entry->data_bytes;
    if (staging_free_bytes(staging) >= bytes + TIGHT_BYTES)
        return true;
    group_flush(incoming->group);
    return has_room_for(incoming->group->destination, staging, bytes);
}

static bool create_partial(struct incoming_file *incoming)
{
    struct destination *destination = incoming->group->destination;
    size_t index = destination_place(destination, incoming->entry, true).staging;
    const struct staging *staging = &destination->stagings[index];
    errno = staging->failure;
    if (staging->folder < 0)
        return cannot(incoming, "write");
    if (!make_room(incoming, staging))
        return false;
    char name[PARTIAL_NAME_BYTES];
    partial_name(incoming->entry, name);
    if (staging->has_partials)
        unlinkat(staging->folder, name, 0);
    incoming->partial = openat(staging->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return incoming->partial >= 0 || cannot(incoming, "write");
}

/* Opens or creates the partial file, and cuts off what cannot be reused. */
static bool start_partial(struct incoming_file *incoming)
{
    if (incoming->partial >= 0)
        return true;
    if (!incoming->held.has_partial)
        return create_partial(incoming);
    incoming->partial = open_partial(incoming->group->destination, incoming->entry);
    return (incoming->partial >= 0 &&
            ftruncate(incoming->partial, (off_t)incoming->held.partial_bytes) == 0) ||
           cannot(incoming, "write");
}

/* A file that ends in a hole has to be given its size. */
static bool grow_to(struct incoming_file *incoming, uint64_t end)
{
    if (end <= incoming->held.partial_bytes)
        return true;
    incoming->held.partial_bytes = end;
    return !is_sparse(incoming->entry) || ftruncate(incoming->partial, (off_t)end) == 0 ||
           cannot(incoming, "write");
}

/* The pieces up to `end` were not sent, so the older version's matched. */
static bool catch_up(struct incoming_file *incoming, uint64_t end)
{
    struct destination *destination = incoming->group->destination;
    uint64_t start = incoming->held.partial_bytes;
    if (start >= end)
        return true;
    if (incoming->old < 0)
        incoming->old = open_old(destination, incoming->entry);
    if (incoming->old >= 0 &&
        !copy_range(incoming->old, incoming->partial, (am_range){start, end - start},
                    is_sparse(incoming->entry)) &&
        errno != ENODATA)
        return cannot(incoming, "write");
    if (end > incoming->held.old_bytes || !is_old_version(&incoming->held, incoming->old))
        return set_error(destination->error, "%s changed in %s under way", incoming->entry->name,
                         destination->path);
    return grow_to(incoming, end);
}

bool incoming_copy_ahead(struct incoming_file *incoming, uint64_t end)
{
    uint64_t start = incoming->held.partial_bytes, step_end = start + COPY_STEP_BYTES;
    if (start >= end || !start_partial(incoming) ||
        !catch_up(incoming, step_end < end ? step_end : end))
        return false;
    sync_file_range(incoming->partial, (off_t)start, COPY_STEP_BYTES, SYNC_FILE_RANGE_WRITE);
    return step_end < end;
}

static bool write_piece(const struct incoming_file *incoming, const void *data, am_range bytes)
{
    if (data && !is_sparse(incoming->entry))
        return write_range(incoming->partial, data, bytes);
    return (bytes.start >= incoming->held.partial_bytes || zero_range(incoming->partial, bytes)) &&
           (!data || write_sparsely(incoming->partial, data, bytes));
}

void incoming_write(struct incoming_file *incoming, const void *data, am_range bytes)
{
    if (!start_partial(incoming) || !catch_up(incoming, bytes.start))
        return;
    if (!write_piece(incoming, data, bytes))
        cannot(incoming, "write");
    /* The disk works while the next chunk comes, which leaves little for the flush. */
    else if (grow_to(incoming, bytes.start + bytes.length) && data &&
             bytes.length >= EARLY_WRITE_BYTES)
        sync_file_range(incoming->partial, (off_t)bytes.start, (off_t)bytes.length,
                        SYNC_FILE_RANGE_WRITE);
}

/* An older version says who may read and write; and only those who may read may execute. */
static mode_t wanted_mode(const struct incoming_file *incoming)
{
    mode_t mode = incoming->entry->mode & PERMISSIONS & ~incoming->umask,
           old_mode = incoming->held.old_mode;
    return S_ISREG(old_mode)
               ? (old_mode & PERMISSIONS & ~EXECUTABLE) | (mode & EXECUTABLE & old_mode >> 2)
               : mode;
}

/* Opens the older version. A change of its mode would show through its other hard links too. */
static bool old_has_other_names(struct incoming_file *incoming)
{
    struct stat status;
    if (incoming->old < 0)
        incoming->old = open_old(incoming->group->destination, incoming->entry);
    return incoming->old >= 0 && fstat(incoming->old, &status) == 0 && status.st_nlink > 1;
}

static bool finish(struct incoming_file *incoming)
{
    const struct held_file *held = &incoming->held;
    uint64_t size = incoming->entry->stamp.size;
    mode_t mode = wanted_mode(incoming);
    if (incoming->partial < 0 && !held->has_partial && S_ISREG(held->old_mode) &&
        held->old_size == size) {
        if ((held->old_mode & PERMISSIONS) == mode)
            return true;
        if (!old_has_other_names(incoming))
            return (incoming->old >= 0 && fchmod(incoming->old, mode) == 0) ||
                   cannot(incoming, "change the mode of");
    }
    if (!start_partial(incoming) || !catch_up(incoming, size))
        return false;
    if (fchmod(incoming->partial, mode) != 0)
        return cannot(incoming, "write");
    close_file(&incoming->old); /* or its room would not come back */
    group_add(incoming->group, incoming->entry, incoming->partial);
    incoming->partial = -1;
    return true;
}

void incoming_close(struct incoming_file *incoming, bool whole)
{
    if (whole && !incoming->held.is_source)
        finish(incoming);
    close_file(&incoming->partial);
    close_file(&incoming->old);
}
