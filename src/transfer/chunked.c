/* The chunked broadcast: agreeing on it, and finding out, batch by batch, who lacks what. */
#include <math.h>
#include <stdlib.h>

#include "comm/request.h"
#include "device/staging.h"
#include "transfer/shipment.h"
#include "transfer/terms.h"
#include "transport/remote.h"
#include "util/sized.h"

/* A batch is digested before any of it moves, which should not take long. */
enum { BATCH_BYTES = 1 << 30 };

enum term { ROOT, TYPE, COUNT, CHUNK_ELEMENTS, RESUME, VERIFY, TERMS, HELD = TERMS };

static am_status check_storage(const struct am__shipment *shipment)
{
    const am_transfer *transfer = &shipment->transfer;
    if (shipment->is_root && transfer->bystander)
        return am__fail(AM_ERR_ARGUMENT, "the root cannot be a bystander");
    if (transfer->data && (transfer->read || transfer->write))
        return am__fail(AM_ERR_ARGUMENT, "give data, or read and write, but not both");
    if (transfer->data || transfer->bystander || !transfer->count)
        return AM_OK;
    bool reads = shipment->is_root || (transfer->verify && transfer->absent < transfer->count);
    if (reads && !transfer->read)
        return am__fail(AM_ERR_ARGUMENT, "data is NULL, and so is read");
    return shipment->is_root || transfer->write
               ? AM_OK
               : am__fail(AM_ERR_ARGUMENT, "data is NULL, and so is write");
}

static am_status check_transfer(const struct am__shipment *shipment)
{
    const am_transfer *transfer = &shipment->transfer;
    const am_plan *plan = &transfer->plan;
    AM__TRY(am__check_plan(plan));
    if (transfer->root < 0 || transfer->root >= am_size(shipment->comm))
        return am__fail(AM_ERR_ARGUMENT, "root %d is not among the %d ranks", transfer->root,
                        am_size(shipment->comm));
    if (plan->elements != transfer->count || plan->width != am__width(transfer->dtype))
        return am__fail(AM_ERR_ARGUMENT,
                        "the plan is for %zu elements of %zu bytes, but the buffer has %zu of %zu",
                        plan->elements, plan->width, transfer->count, am__width(transfer->dtype));
    AM__TRY(am__check_boundary(plan, transfer->resume, "the resume point"));
    if (transfer->verify && transfer->resume)
        return am__fail(AM_ERR_ARGUMENT, "verifying trusts no resume point, so that must be 0");
    if (transfer->absent > transfer->count)
        return am__fail(AM_ERR_ARGUMENT, "more elements are absent than there are");
    return check_storage(shipment);
}

/* From here on its chunks pass through the scratch, as those of a file do. */
static am_status view_on_device(struct am__shipment *shipment)
{
    am_transfer *transfer = &shipment->transfer;
    am_tensor bytes = am_vector(transfer->data, am_plan_bytes(&transfer->plan), AM_U8);
    bytes.device = transfer->device;
    struct am__layout layout;
    AM__TRY(am__layout_staged(&layout, &bytes, false, &shipment->staging, transfer->stream));
    am__view_of(&shipment->on_device, &layout);
    transfer->data = NULL;
    return AM_OK;
}

static am_status prepare(struct am__shipment *shipment, const am_transfer *given)
{
    am_transfer *transfer = &shipment->transfer;
    AM__TRY(am__read_sized(transfer, sizeof *transfer, AM__SIZE_THROUGH(am_transfer, stats), given,
                           "am_transfer"));
    if (!given || isnan(transfer->timeout))
        return am__fail(AM_ERR_ARGUMENT,
                        given ? "timeout is not a number" : "the transfer is NULL");
    shipment->poll.timeout = transfer->timeout;
    shipment->is_root = am_rank(shipment->comm) == transfer->root;
    AM__TRY(check_transfer(shipment));
    if (transfer->data && transfer->device.kind != AM_DEVICE_CPU)
        AM__TRY(view_on_device(shipment));
    size_t bytes = am_plan_largest_chunk(&transfer->plan);
    for (size_t i = 0;
         i < 2 && i < am_plan_chunks(&transfer->plan) && !transfer->data && !transfer->bystander;
         i++)
        if (!(shipment->scratch[i] = malloc(bytes)))
            return am__fail(AM_ERR_MEMORY, "no memory for a chunk of %zu bytes", bytes);
    return AM_OK;
}

/* The chunks that this rank may hold whole, and so should digest. */
static size_t chunks_held(const struct am__shipment *shipment)
{
    const am_transfer *transfer = &shipment->transfer;
    if (!transfer->verify || transfer->bystander || shipment->is_root)
        return 0;
    return transfer->absent ? (transfer->count - transfer->absent) / transfer->plan.chunk_elements
                            : am_plan_chunks(&transfer->plan);
}

static am_status agree(struct am__shipment *shipment, am_status status)
{
    static const char *const names[TERMS] = {"root",           "type",         "count",
                                             "chunk elements", "resume point", "verify"};
    const am_transfer *transfer = &shipment->transfer;
    const uint64_t words[] = {(uint64_t)transfer->root,
                              transfer->dtype,
                              transfer->count,
                              transfer->plan.chunk_elements,
                              transfer->resume,
                              transfer->verify,
                              status == AM_OK ? chunks_held(shipment) : 0};
    for (size_t i = 0; i < AM__COUNT(words); i++)
        shipment->poll.own.words[i] = words[i];
    AM__TRY(am__agree_on(&shipment->poll, status, names, TERMS));
    for (int rank = 0; rank < am_size(shipment->comm); rank++)
        shipment->compared = am__max(shipment->compared, shipment->poll.answers[rank].words[HELD]);
    return AM_OK;
}

/* Fills in this rank's set. All digest at once, and only then are the root's digests sent. */
static am_status find_lacking(struct am__shipment *shipment, uint64_t *lacking)
{
    struct am__digest own[AM__BATCH_CHUNKS] = {0};
    bool receives = !shipment->is_root && !shipment->transfer.bystander;
    size_t first = shipment->first, compared = am__min(shipment->compared, shipment->end);
    size_t held = am__min(shipment->is_root ? compared : chunks_held(shipment), shipment->end);
    for (size_t chunk = first; chunk < held; chunk++)
        (shipment->is_root ? shipment->digests : own)[chunk - first] =
            am__examine_chunk(shipment, chunk);
    if (first < compared) {
        struct am__task task;
        am_tensor digests = am_vector(shipment->digests, compared - first, AM_OPAQUE(sizeof *own));
        AM__TRY(am__run(
            shipment->comm,
            am__shipment_task(shipment, &task, (am_call){.kind = AM_BROADCAST, .out = digests})));
    }
    memset(lacking, 0, AM__BATCH_CHUNKS / 8);
    for (size_t i = 0; i < shipment->end - first && receives; i++)
        if (first + i >= held || !am__same_digest(own[i], shipment->digests[i]))
            lacking[i / 64] |= UINT64_C(1) << i % 64;
    return AM_OK;
}

/* A round in which every rank learns whether any has failed. Its own failure comes first. */
static am_status confer(struct am__shipment *shipment)
{
    am__set_error("%s", shipment->failure.chars);
    am_status status = am__control_gather(&shipment->poll, shipment->status);
    if (shipment->status == AM_OK)
        return status;
    return am__record_error(shipment->comm,
                            am__fail(shipment->status, "%s: on rank %d, %s", shipment->poll.purpose,
                                     am_rank(shipment->comm), shipment->failure.chars));
}

static am_status ship(struct am__shipment *shipment)
{
    const am_plan *plan = &shipment->transfer.plan;
    am_progress start = am__progress_at(plan, shipment->transfer.resume, 0);
    size_t batch =
        am__min(BATCH_BYTES / am__max(am_plan_largest_chunk(plan), 1) + 1, AM__BATCH_CHUNKS);
    shipment->restored = start.elements;
    am__report_progress(shipment, start.chunks, false);
    for (shipment->first = start.chunks; shipment->first < start.total_chunks;
         shipment->first = shipment->end) {
        shipment->end = shipment->first + am__min(batch, start.total_chunks - shipment->first);
        AM__TRY(find_lacking(shipment, shipment->poll.own.words));
        AM__TRY(confer(shipment));
        AM__TRY(am__carry_batch(shipment));
    }
    return confer(shipment);
}

am_status am_broadcast_chunked(am_comm *comm, const am_transfer *transfer)
{
    AM__TRY(am__check_handle(comm));
    struct am__shipment shipment = {
        .comm = comm, .poll = {.comm = comm, .purpose = "broadcast_chunked", .lenient = true}};
    shipment.stats = (am_stats){.name = shipment.poll.purpose,
                                .algorithm = "local",
                                .link = am__link_name(&comm->link, -1),
                                .participants = am_size(comm),
                                .peer = -1};
    am_status status = agree(&shipment, prepare(&shipment, transfer));
    shipment.stats.number = shipment.poll.number;
    if (status == AM_OK)
        status = ship(&shipment);
    if (status == AM_OK)
        am__record_stats(comm, &shipment.stats, shipment.transfer.stats);
    free(shipment.scratch[0]);
    free(shipment.scratch[1]);
    free(shipment.poll.answers);
    return status;
}
