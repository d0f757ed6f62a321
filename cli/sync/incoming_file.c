#include "sync/incoming_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "sync/source_guard.h"

enum { EXECUTABLE = S_IXUSR | S_IXGRP | S_IXOTH, PERMISSIONS = 0777 };

static bool has_no_error(const struct incoming_file *incoming)
{
    return !incoming->destination->error->text[0];
}

static const char *shown_name(const struct incoming_file *incoming)
{
    const char *file_name = incoming->destination->file_name;
    return *file_name ? file_name : incoming->entry->name;
}

static bool cannot(const struct incoming_file *incoming, const char *verb)
{
    return set_error_errno(incoming->destination->error, "cannot %s %s/%s", verb,
                           incoming->destination->path, shown_name(incoming));
}

ssize_t read_range(int file, void *to, am_range bytes)
{
    size_t done = 0;
    for (ssize_t got = 1; got && done < bytes.length; done += (size_t)got)
        if ((got = pread(file, (char *)to + done, bytes.length - done,
                         (off_t)(bytes.start + done))) < 0)
            return -1;
    return (ssize_t)done;
}

/* Of a file with `size` bytes, those in chunks that are whole. */
static uint64_t usable_bytes(const struct incoming_file *incoming, off_t size)
{
    uint64_t whole = incoming->entry->stamp.size, chunk = incoming->destination->manifest->chunk;
    return (uint64_t)size >= whole ? whole : (uint64_t)size / chunk * chunk;
}

static int open_regular(int folder, const char *name, int mode, struct stat *status)
{
    if (fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) != 0) {
        *status = (struct stat){0};
        return -1;
    }
    if (!S_ISREG(status->st_mode))
        return -1;
    if (mode == O_RDWR) /* a partial file may have got its final mode */
        fchmodat(folder, name, S_IRUSR | S_IWUSR, 0);
    return openat(folder, name, mode | O_NOFOLLOW | O_CLOEXEC);
}

void incoming_open(struct incoming_file *incoming, struct destination *destination,
                   const struct entry *entry)
{
    *incoming = (struct incoming_file){
        .destination = destination, .entry = entry, .old = -1, .partial = -1};
    partial_name(entry, incoming->partial_name);
    incoming->parent = destination_parent(destination, entry, true, &incoming->name);
    if (incoming->parent < 0) {
        cannot(incoming, "reach");
        return;
    }
    struct stat status;
    incoming->old = open_regular(incoming->parent, incoming->name, O_RDONLY, &incoming->old_status);
    incoming->partial = open_regular(destination->staging, incoming->partial_name, O_RDWR, &status);
    incoming->old_bytes =
        incoming->old < 0 ? 0 : usable_bytes(incoming, incoming->old_status.st_size);
    incoming->partial_bytes = incoming->partial < 0 ? 0 : usable_bytes(incoming, status.st_size);
    mode_t old_mode = incoming->old_status.st_mode;
    if (old_mode && !S_ISREG(old_mode) && !S_ISLNK(old_mode))
        set_error(destination->error, "cannot replace %s/%s, which is %s", destination->path,
                  shown_name(incoming),
                  S_ISDIR(old_mode) ? "a folder" : "a device, pipe or socket");
}

void incoming_read(struct incoming_file *incoming, void *chunk, am_range bytes)
{
    int file = bytes.start < incoming->partial_bytes ? incoming->partial : incoming->old;
    /* What cannot be read is as good as damaged: its digest will differ, and it will be sent. */
    if (read_range(file, chunk, bytes) != (ssize_t)bytes.length)
        memset(chunk, 0xA5, bytes.length);
}

static bool start_partial(struct incoming_file *incoming)
{
    struct destination *destination = incoming->destination;
    if (incoming->partial >= 0)
        return true;
    if (!destination_has_room_for(destination, incoming->entry->stamp.size))
        return false;
    unlinkat(destination->staging, incoming->partial_name, 0);
    incoming->partial = openat(destination->staging, incoming->partial_name,
                               O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return incoming->partial >= 0 || cannot(incoming, "write");
}

/* Not by its stamp, which changes when another name for the same file is replaced. */
static bool old_is_unchanged(const struct incoming_file *incoming)
{
    const struct stat *before = &incoming->old_status;
    struct stat status;
    return fstat(incoming->old, &status) == 0 && status.st_size == before->st_size &&
           status.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           status.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

/* The chunks up to `end` were not sent, so the older version's matched. */
static bool catch_up(struct incoming_file *incoming, uint64_t end)
{
    off_t at = (off_t)incoming->partial_bytes;
    if (incoming->partial_bytes >= end)
        return true;
    if (lseek(incoming->partial, at, SEEK_SET) < 0)
        return cannot(incoming, "write");
    for (ssize_t copied = 1; copied && (uint64_t)at < end;)
        if ((copied = sendfile(incoming->partial, incoming->old, &at, end - (uint64_t)at)) < 0)
            return cannot(incoming, "write");
    if ((uint64_t)at < end || !old_is_unchanged(incoming))
        return set_error(incoming->destination->error, "%s changed in %s under way",
                         incoming->entry->name, incoming->destination->path);
    incoming->partial_bytes = end;
    return true;
}

void incoming_write(struct incoming_file *incoming, const void *chunk, am_range bytes)
{
    if (!has_no_error(incoming) || !start_partial(incoming) || !catch_up(incoming, bytes.start))
        return;
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written = pwrite(incoming->partial, (const char *)chunk + done, bytes.length - done,
                                 (off_t)(bytes.start + done));
        if (written < 0) {
            cannot(incoming, "write");
            return;
        }
        done += (size_t)written;
    }
    if (bytes.start + bytes.length > incoming->partial_bytes)
        incoming->partial_bytes = bytes.start + bytes.length;
    /* The disk works while the next chunk comes, which leaves little for the final flush. */
    sync_file_range(incoming->partial, (off_t)bytes.start, (off_t)bytes.length,
                    SYNC_FILE_RANGE_WRITE);
}

/* An older version says who may read and write; and only those who may read may execute. */
static mode_t wanted_mode(const struct incoming_file *incoming)
{
    mode_t mask = umask(0), old_mode = incoming->old_status.st_mode;
    umask(mask);
    mode_t mode = incoming->entry->mode & PERMISSIONS & ~mask;
    return S_ISREG(old_mode)
               ? (old_mode & PERMISSIONS & ~EXECUTABLE) | (mode & EXECUTABLE & old_mode >> 2)
               : mode;
}

static bool put_in_place(struct incoming_file *incoming)
{
    uint64_t size = incoming->entry->stamp.size;
    mode_t mode = wanted_mode(incoming);
    if (incoming->partial < 0 && incoming->old >= 0 &&
        (uint64_t)incoming->old_status.st_size == size)
        return (incoming->old_status.st_mode & PERMISSIONS) == mode ||
               fchmod(incoming->old, mode) == 0 || cannot(incoming, "change the mode of");
    if (!start_partial(incoming) || !catch_up(incoming, size))
        return false;
    return (ftruncate(incoming->partial, (off_t)size) == 0 &&
            fchmod(incoming->partial, mode) == 0 && fsync(incoming->partial) == 0 &&
            renameat(incoming->destination->staging, incoming->partial_name, incoming->parent,
                     incoming->name) == 0) ||
           cannot(incoming, "write");
}

void incoming_close(struct incoming_file *incoming, bool whole)
{
    if (whole && has_no_error(incoming) &&
        !is_source_entry(incoming->entry, incoming->parent, incoming->name))
        put_in_place(incoming);
    const int descriptors[] = {incoming->partial, incoming->old, incoming->parent};
    for (int i = 0; i < 3; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
}

void make_folder(struct destination *destination, const struct entry *entry)
{
    const char *name;
    struct stat status;
    int parent = destination_parent(destination, entry, true, &name);
    if (parent < 0 ||
        (mkdirat(parent, name, (entry->mode & PERMISSIONS) | S_IRWXU) != 0 && errno != EEXIST))
        set_error_errno(destination->error, "cannot make the folder %s/%s", destination->path,
                        entry->name);
    else if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(status.st_mode))
        set_error(destination->error, "%s/%s must be a folder, and no link", destination->path,
                  entry->name);
    if (parent >= 0)
        close(parent);
}

static void flush_folder(struct destination *destination, int parent, const char *name,
                         const char *shown)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || (fsync(folder) != 0 && errno != EINVAL))
        set_error_errno(destination->error, "cannot flush %s/%s", destination->path, shown);
    if (folder >= 0)
        close(folder);
}

void flush_folders(struct destination *destination)
{
    const struct entry *entry = manifest_next(destination->manifest, NULL);
    flush_folder(destination, destination->folder, ".", "");
    while (!destination->error->text[0] && (entry = manifest_next(destination->manifest, entry))) {
        const char *name;
        int parent =
            S_ISDIR(entry->mode) ? destination_parent(destination, entry, true, &name) : -1;
        if (parent < 0)
            continue;
        flush_folder(destination, parent, name, entry->name);
        close(parent);
    }
}
