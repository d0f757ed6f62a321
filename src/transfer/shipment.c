/* What a rank does with a chunk by itself. */
#include "transfer/shipment.h"

static void stop(struct am__shipment *shipment, am_status status, const char *what)
{
    if (status == AM_OK)
        return;
    shipment->stopped = true;
    shipment->status = status;
    am__append(&shipment->failure, "%s: %s", what, am_status_text(status));
}

static void check_device(struct am__shipment *shipment)
{
    stop(shipment, shipment->staging.failed ? AM_ERR_DEVICE : AM_OK, am__last_error());
}

char *am__chunk_place(const struct am__shipment *shipment, size_t chunk)
{
    const am_transfer *transfer = &shipment->transfer;
    return transfer->data ? (char *)transfer->data + am__chunk_bytes(&transfer->plan, chunk).start
                          : shipment->scratch[chunk % 2];
}

struct am__digest am__examine_chunk(struct am__shipment *shipment, size_t chunk)
{
    const am_transfer *transfer = &shipment->transfer;
    am_range bytes = am__chunk_bytes(&transfer->plan, chunk);
    char *place = am__chunk_place(shipment, chunk);
    if (!shipment->stopped && shipment->on_device.staging) {
        am__view_read(&shipment->on_device, bytes.start, bytes.length, place);
        check_device(shipment);
    } else if (!shipment->stopped && !transfer->data) {
        stop(shipment, transfer->read(place, bytes, transfer->context), "the read function failed");
    }
    return transfer->verify && !shipment->stopped ? am__digest(place, bytes.length)
                                                  : (struct am__digest){0};
}

struct am__digest am__load_chunk(struct am__shipment *shipment, size_t chunk)
{
    struct am__digest digest = am__examine_chunk(shipment, chunk);
    if (!shipment->stopped && chunk < shipment->compared &&
        !am__same_digest(digest, shipment->digests[chunk - shipment->first]))
        stop(shipment, AM_ERR_FORMAT, "the root's data changed under way");
    return digest;
}

void am__store_chunk(struct am__shipment *shipment, size_t chunk, struct am__digest digest)
{
    const am_transfer *transfer = &shipment->transfer;
    am_range bytes = am__chunk_bytes(&transfer->plan, chunk);
    const char *place = am__chunk_place(shipment, chunk);
    if (!shipment->stopped && transfer->verify &&
        !am__same_digest(digest, am__digest(place, bytes.length)))
        stop(shipment, AM_ERR_FORMAT, "a chunk arrived with another digest than the root's");
    if (!shipment->stopped && shipment->on_device.staging) {
        am__view_write(&shipment->on_device, bytes.start, bytes.length, place);
        check_device(shipment);
    } else if (!shipment->stopped && !transfer->data) {
        stop(shipment, transfer->write(place, bytes, transfer->context),
             "the write function failed");
    }
}

void am__report_progress(struct am__shipment *shipment, size_t chunks, bool restored)
{
    const am_transfer *transfer = &shipment->transfer;
    const am_plan *plan = &transfer->plan;
    am_range last = chunks ? am__chunk_bytes(plan, chunks - 1) : (am_range){0};
    shipment->restored += restored && transfer->verify ? last.length / plan->width : 0;
    am_progress progress =
        am__progress_at(plan, (last.start + last.length) / plan->width, shipment->restored);
    if (!shipment->stopped && transfer->on_progress)
        stop(shipment, transfer->on_progress(&progress, transfer->context),
             "the progress function failed");
}

struct am__task *am__shipment_task(const struct am__shipment *shipment, struct am__task *task,
                                   am_call call)
{
    am__task_init(task);
    task->purpose = shipment->poll.purpose;
    task->call = call;
    task->call.root = shipment->transfer.root;
    task->call.timeout = shipment->transfer.timeout;
    return task;
}
