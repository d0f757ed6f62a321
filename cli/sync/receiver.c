#include "sync/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "console.h"

static bool is_writing(const struct receiver *receiver)
{
    return receiver->destination->writes && !receiver->destination->error->text[0];
}

struct receiver *receiver_create(struct destination *destination, struct batch *batch)
{
    struct receiver *receiver = allocated(calloc(1, sizeof *receiver));
    receiver->destination = receiver->group.destination = destination;
    receiver->batch = batch;
    receiver->incoming =
        (struct incoming_file){&receiver->group, umask(0), .old = -1, .partial = -1};
    umask(receiver->incoming.umask);
    return receiver;
}

void receiver_finish(struct receiver *receiver, bool complete)
{
    incoming_close(&receiver->incoming, false);
    group_flush(&receiver->group);
    if (complete && is_writing(receiver))
        flush_folders(&receiver->group);
    free(receiver);
}

static void make_folder(struct destination *destination, const struct entry *entry)
{
    struct stat status;
    struct place place = destination_place(destination, entry, true);
    if (mkdirat(place.parent, place.name, (entry->mode & ACCESSPERMS) | S_IRWXU) == 0)
        return;
    if (errno != EEXIST)
        destination_cannot(destination, "make the folder", entry);
    else if (fstatat(place.parent, place.name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
             !S_ISDIR(status.st_mode))
        set_error(destination->error, "%s/%s must be a folder, and no link", destination->path,
                  entry->name);
}

void receiver_look(struct receiver *receiver, size_t index)
{
    struct destination *destination = receiver->destination;
    const struct piece *piece = &receiver->batch->pieces[index];
    if (!is_writing(receiver))
        return;
    if (S_ISDIR(piece->entry->mode)) {
        if (piece->entry != manifest_next(destination->manifest, NULL))
            make_folder(destination, piece->entry);
        return;
    }
    if (!piece->bytes.start)
        receiver->latest = look_at_file(destination, piece->entry);
    const struct held_file *held = &receiver->latest;
    receiver->files[index] = *held;
    if (!piece->bytes.length || held->is_source)
        return;
    bool holds = piece->bytes.start < held->partial_bytes || piece->bytes.start < held->old_bytes;
    add_piece(holds ? &receiver->batch->held : &receiver->batch->absent, index);
}

void receiver_digest(struct receiver *receiver, size_t index)
{
    struct batch *batch = receiver->batch;
    if (has_piece(&batch->held, index) && is_writing(receiver) &&
        !digest_held(receiver->destination, &receiver->files[index], &batch->pieces[index],
                     &receiver->digests[index]))
        add_piece(&batch->absent, index);
}

void receiver_compare(struct receiver *receiver)
{
    struct batch *batch = receiver->batch;
    batch->lacked = batch->absent;
    for (size_t i = 0; i < batch->count; i++)
        if (has_piece(&batch->held, i) &&
            !XXH128_isEqual(receiver->digests[i], batch->source.digests[i]))
            add_piece(&batch->lacked, i);
    if (!is_writing(receiver))
        batch->lacked = (struct piece_set){0};
}

/* The first file may have matched through many batches, and differ only in this one. */
bool receiver_copy_ahead(struct receiver *receiver)
{
    const struct batch *batch = receiver->batch;
    const struct piece *first = batch->pieces;
    const struct incoming_file *incoming = &receiver->incoming;
    bool is_replaced = incoming->partial >= 0 || incoming->held.has_partial ||
                       incoming->held.old_size != first->entry->stamp.size;
    for (size_t i = 0; i < batch->count && batch->pieces[i].entry == first->entry; i++)
        is_replaced |= has_piece(&batch->lacked, i);
    return is_replaced && is_writing(receiver) && !incoming->held.is_source &&
           incoming_copy_ahead(&receiver->incoming, first->bytes.start);
}

/* The data is NULL for a piece that matched, and for a hole. */
static void store_next(struct receiver *receiver, const void *data)
{
    size_t index = receiver->stored++;
    const struct piece *piece = &receiver->batch->pieces[index];
    if (!is_writing(receiver) || S_ISDIR(piece->entry->mode))
        return;
    if (!piece->bytes.start)
        incoming_start(&receiver->incoming, piece->entry, &receiver->files[index]);
    if (has_piece(&receiver->batch->lacked, index))
        incoming_write(&receiver->incoming, data, piece->bytes);
    if (ends_entry(piece))
        incoming_close(&receiver->incoming, is_writing(receiver));
}

void receiver_store(struct receiver *receiver, size_t index, const void *data)
{
    while (receiver->stored < index)
        store_next(receiver, NULL);
    store_next(receiver, data);
}

void receiver_end_batch(struct receiver *receiver)
{
    while (receiver->stored < receiver->batch->count)
        store_next(receiver, NULL);
    receiver->stored = 0;
}
