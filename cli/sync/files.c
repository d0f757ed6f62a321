#include "sync/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "console.h"
#include "sync/incoming_file.h"
#include "sync/progress_bar.h"

struct departure {
    struct sync *sync;
    const struct entry *entry;
    char *path;
    int file;
    struct progress_bar *bar;
    uint64_t earlier; /* bytes of the files before it */
};

static am_status check_unchanged(struct departure *departure)
{
    struct stat status;
    if (departure->file >= 0 && fstat(departure->file, &status) == 0 &&
        same_stamp(stamp_of(&status), departure->entry->stamp))
        return AM_OK;
    set_error(&departure->sync->error, "%s changed under way", departure->path);
    return AM_ERR_SYSTEM;
}

static am_status read_source(void *chunk, am_range bytes, void *context)
{
    struct departure *departure = context;
    if (read_range(departure->file, chunk, bytes) < 0)
        set_error_errno(&departure->sync->error, "cannot read %s", departure->path);
    return departure->sync->error.text[0] ? AM_ERR_SYSTEM : check_unchanged(departure);
}

/* It also runs after the last chunk, so no rank keeps a file that changed at any time. */
static am_status watch_source(const am_progress *progress, void *context)
{
    struct departure *departure = context;
    progress_bar_update(departure->bar, departure->earlier + progress->elements);
    return check_unchanged(departure);
}

static am_transfer transfer_of(const struct sync *sync, const struct entry *entry)
{
    size_t size = entry->stamp.size;
    return (am_transfer){.struct_size = sizeof(am_transfer),
                         .count = size,
                         .dtype = AM_U8,
                         .plan = {size, 1, sync->manifest.chunk},
                         .verify = true};
}

static am_status send_file(struct sync *sync, const struct entry *entry, struct progress_bar *bar)
{
    struct departure departure = {sync, entry, .bar = bar, .earlier = bar->done};
    bool is_whole_source = entry == manifest_next(&sync->manifest, NULL);
    if (asprintf(&departure.path, is_whole_source ? "%s" : "%s/%s", sync->source, entry->name) < 0)
        allocated(NULL);
    departure.file = open(departure.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (departure.file < 0)
        set_error_errno(&sync->error, "cannot read %s", departure.path);
    am_transfer transfer = transfer_of(sync, entry);
    transfer.read = read_source;
    transfer.on_progress = watch_source;
    transfer.context = &departure;
    am_status status = am_broadcast_chunked(sync->comm, &transfer);
    if (departure.file >= 0)
        close(departure.file);
    free(departure.path);
    return status;
}

struct reception {
    struct sync *sync;
    struct incoming_file incoming;
};

static am_status read_held(void *chunk, am_range bytes, void *context)
{
    incoming_read(&((struct reception *)context)->incoming, chunk, bytes);
    return AM_OK;
}

static am_status write_received(const void *chunk, am_range bytes, void *context)
{
    struct reception *reception = context;
    reception->sync->received += bytes.length;
    incoming_write(&reception->incoming, chunk, bytes);
    return AM_OK;
}

static am_status receive_file(struct sync *sync, const struct entry *entry)
{
    struct reception reception = {.sync = sync};
    struct incoming_file *incoming = &reception.incoming;
    am_transfer transfer = transfer_of(sync, entry);
    bool writes = sync->destination.writes && !sync->error.text[0];
    if (writes) {
        incoming_open(incoming, &sync->destination, entry);
        transfer.absent = transfer.count - (incoming->old_bytes > incoming->partial_bytes
                                                ? incoming->old_bytes
                                                : incoming->partial_bytes);
        transfer.read = read_held;
        transfer.write = write_received;
        transfer.context = &reception;
    }
    transfer.bystander = !writes || sync->error.text[0];
    am_status status = am_broadcast_chunked(sync->comm, &transfer);
    if (writes)
        incoming_close(incoming, status == AM_OK);
    return status;
}

am_status sync_files(struct sync *sync)
{
    struct progress_bar bar = progress_bar_start(sync->manifest.payload);
    const struct entry *top = manifest_next(&sync->manifest, NULL);
    am_status status = AM_OK;
    for (const struct entry *entry = top; entry && status == AM_OK;
         entry = manifest_next(&sync->manifest, entry)) {
        if (S_ISREG(entry->mode))
            status = sync->rank ? receive_file(sync, entry) : send_file(sync, entry, &bar);
        else if (entry != top && sync->destination.writes && !sync->error.text[0])
            make_folder(&sync->destination, entry);
    }
    if (status == AM_OK && sync->destination.writes)
        flush_folders(&sync->destination);
    if (sync->rank == 0)
        progress_bar_finish(&bar);
    return status;
}
