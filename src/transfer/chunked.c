/* am_broadcast_chunked: checks the parameters, and then finds out, batch by batch, which rank lacks
 * which chunks. */
#include <math.h>
#include <stdlib.h>

#include "comm/run.h"
#include "device/staging.h"
#include "transfer/state.h"
#include "transport/remote.h"
#include "util/sized.h"

/* A batch is digested before any of it moves, which should not take long. */
enum { BATCH_BYTES = 1 << 30 };

/* A rank's answer holds the set of chunks that it lacks, and then whether it is still digesting. */
enum { SET_WORDS = AM__BATCH_CHUNKS / 64, DIGESTING = SET_WORDS };

enum parameter {
    ROOT,
    TYPE,
    COUNT,
    CHUNK_ELEMENTS,
    RESUME,
    VERIFY,
    COUNTS,
    PARAMETERS,
    HELD = PARAMETERS
};

static am_status check_storage(const struct am__transfer_state *state)
{
    const am_transfer *transfer = &state->transfer;
    if (state->is_root && transfer->bystander)
        return am__fail(AM_ERR_ARGUMENT, "the root cannot be a bystander");
    if (transfer->data && (transfer->read || transfer->write))
        return am__fail(AM_ERR_ARGUMENT, "give data, or read and write, but not both");
    if (transfer->data || transfer->bystander || !transfer->count)
        return AM_OK;
    bool compares = transfer->verify && !transfer->chunks && transfer->absent < transfer->count;
    bool reads = state->is_root || compares;
    if (reads && !transfer->read)
        return am__fail(AM_ERR_ARGUMENT, "data is NULL, and so is read");
    return state->is_root || transfer->write
               ? AM_OK
               : am__fail(AM_ERR_ARGUMENT, "data is NULL, and so is write");
}

static am_status check_transfer(const struct am__transfer_state *state)
{
    const am_transfer *transfer = &state->transfer;
    const am_plan *plan = &transfer->plan;
    AM__TRY(am__check_plan(plan));
    AM__CHECK_ARG(transfer->root >= 0 && transfer->root < am_size(state->comm),
                  "root %d is not among the %d ranks", transfer->root, am_size(state->comm));
    AM__CHECK_ARG(plan->elements == transfer->count && plan->width == am__width(transfer->dtype),
                  "the plan is for %zu elements of %zu bytes, but the buffer has %zu of %zu",
                  plan->elements, plan->width, transfer->count, am__width(transfer->dtype));
    AM__TRY(am__check_boundary(plan, transfer->resume, "the resume point"));
    if (transfer->verify && transfer->resume)
        return am__fail(AM_ERR_ARGUMENT, "verifying trusts no resume point, so that must be 0");
    AM__CHECK_ARG(transfer->absent <= transfer->count, "more elements are absent than there are");
    size_t chunks = transfer->chunks ? am_plan_chunks(plan) : 0;
    for (size_t i = 0; i < chunks; i++)
        AM__CHECK_ARG(transfer->chunks[i].count <= am__chunk_bytes(plan, i).length / plan->width,
                      "chunk %zu has more elements than the plan gives it", i);
    return check_storage(state);
}

/* From here on its chunks pass through the scratch, as those of a file do. */
static am_status view_on_device(struct am__transfer_state *state)
{
    am_transfer *transfer = &state->transfer;
    am_tensor bytes = am_vector(transfer->data, am_plan_bytes(&transfer->plan), AM_U8);
    bytes.device = transfer->device;
    struct am__layout layout;
    AM__TRY(am__layout_staged(&layout, &bytes, false, &state->staging, transfer->stream));
    am__view_of(&state->on_device, &layout);
    transfer->data = NULL;
    return AM_OK;
}

static am_status prepare(struct am__transfer_state *state, const am_transfer *given)
{
    am_transfer *transfer = &state->transfer;
    AM__TRY(am__read_sized(transfer, sizeof *transfer, AM__SIZE_THROUGH(am_transfer, stats), given,
                           "am_transfer"));
    AM__CHECK_ARG(given && !isnan(transfer->timeout),
                  given ? "timeout is not a number" : "the transfer is NULL");
    state->gather.timeout = transfer->timeout;
    state->is_root = am_rank(state->comm) == transfer->root;
    AM__TRY(check_transfer(state));
    if (transfer->data && transfer->device.kind != AM_DEVICE_CPU)
        AM__TRY(view_on_device(state));
    size_t bytes = am_plan_largest_chunk(&transfer->plan), chunks = am_plan_chunks(&transfer->plan);
    for (size_t i = 0; i < 2 && i < chunks && !transfer->data && !transfer->bystander; i++)
        if (!(state->scratch[i] = malloc(bytes)))
            return am__fail(AM_ERR_MEMORY, "no memory for a chunk of %zu bytes", bytes);
    return AM_OK;
}

/* The chunks that this rank may hold whole, and so should digest. */
static size_t chunks_held(const struct am__transfer_state *state)
{
    const am_transfer *transfer = &state->transfer;
    if (!transfer->verify || transfer->bystander || state->is_root || transfer->chunks)
        return 0;
    return transfer->absent ? (transfer->count - transfer->absent) / transfer->plan.chunk_elements
                            : am_plan_chunks(&transfer->plan);
}

static uint64_t hash_of_counts(const am_transfer *transfer)
{
    uint64_t hash = 0;
    size_t chunks = transfer->chunks ? am_plan_chunks(&transfer->plan) : 0;
    for (size_t i = 0; i < chunks; i++)
        hash = XXH3_64bits_withSeed(&transfer->chunks[i].count, sizeof(size_t), hash);
    return hash;
}

static am_status check_parameters(struct am__transfer_state *state, am_status status)
{
    static const char *const names[PARAMETERS] = {"root",
                                                  "type",
                                                  "count",
                                                  "chunk elements",
                                                  "resume point",
                                                  "verify",
                                                  "chunks with the hash"};
    const am_transfer *transfer = &state->transfer;
    const uint64_t words[] = {(uint64_t)transfer->root,
                              transfer->dtype,
                              transfer->count,
                              transfer->plan.chunk_elements,
                              transfer->resume,
                              transfer->verify,
                              status == AM_OK ? hash_of_counts(transfer) : 0,
                              status == AM_OK ? chunks_held(state) : 0};
    for (size_t i = 0; i < AM__COUNT(words); i++)
        state->gather.own.words[i] = words[i];
    AM__TRY(am__check_parameters(&state->gather, status, names, PARAMETERS));
    for (int rank = 0; rank < am_size(state->comm); rank++)
        state->compared = am__max(state->compared, state->gather.answers[rank].words[HELD]);
    return AM_OK;
}

/* Every rank learns whether any has failed. Its own failure comes first. */
static am_status gather_status(struct am__transfer_state *state)
{
    am__set_error("%s", state->failure.chars);
    state->gather.timeout = am__transfer_timeout(state, state->backlog);
    am_status status = am__control_gather(&state->gather, state->status);
    state->backlog = 0;
    if (state->status == AM_OK)
        return status;
    return am__record_error(state->comm,
                            am__fail(state->status, "%s: on rank %d, %s", state->gather.purpose,
                                     am_rank(state->comm), state->failure.chars));
}

/* Digests from `chunk` on, but returns well before a rank that waits for this one would time out.
 */
static size_t digest_for_a_while(struct am__transfer_state *state, XXH128_hash_t *digests,
                                 size_t chunk, size_t end)
{
    double timeout = am__transfer_timeout(state, 0);
    int64_t until = am__now() + am__duration(timeout > 0 && timeout < 4 ? timeout / 4 : 1);
    for (bool has_time = true; chunk < end && has_time; chunk++) {
        digests[chunk - state->first] = am__digest_chunk(state, chunk);
        has_time = am__now() < until;
    }
    return chunk;
}

static am_status share_digests(struct am__transfer_state *state, size_t count)
{
    struct am__task task;
    am_tensor digests = am_vector(state->digests, count, AM_OPAQUE(sizeof *state->digests));
    am__transfer_task(state, &task, (am_call){.kind = AM_BROADCAST, .out = digests});
    return am__run(state->comm, &task);
}

static void note_lacking(struct am__transfer_state *state, const XXH128_hash_t *own, size_t held)
{
    const am_chunk *chunks = state->transfer.chunks;
    uint64_t *lacking = state->gather.own.words;
    memset(lacking, 0, SET_WORDS * sizeof *lacking);
    if (state->transfer.bystander || (state->is_root && !chunks))
        return;
    for (size_t i = 0, chunk = state->first; chunk < state->end; i++, chunk++)
        if (chunks ? chunks[chunk].wanted
                   : chunk >= held || !XXH128_isEqual(own[i], state->digests[i]))
            lacking[i / 64] |= UINT64_C(1) << i % 64;
}

/* Gathers every rank's set. All digest at once, and only then are the root's digests sent. If a
 * rank is slow that takes several rounds, of which the last one counts. */
static am_status find_lacking(struct am__transfer_state *state)
{
    XXH128_hash_t own[AM__BATCH_CHUNKS] = {0};
    size_t next = state->first, compared = am__min(state->compared, state->end);
    size_t held = am__min(state->is_root ? compared : chunks_held(state), state->end);
    for (bool again = true; again;) {
        next = digest_for_a_while(state, state->is_root ? state->digests : own, next, held);
        if (state->first < compared)
            AM__TRY(share_digests(state, compared - state->first));
        note_lacking(state, own, held);
        state->gather.own.words[DIGESTING] = next < held;
        AM__TRY(gather_status(state));
        again = false;
        for (int rank = 0; rank < am_size(state->comm); rank++)
            again |= state->gather.answers[rank].words[DIGESTING];
    }
    return AM_OK;
}

static am_status broadcast_batches(struct am__transfer_state *state)
{
    const am_plan *plan = &state->transfer.plan;
    am_progress start = am__progress_at(plan, state->transfer.resume, 0);
    size_t batch =
        am__min(BATCH_BYTES / am__max(am_plan_largest_chunk(plan), 1) + 1, AM__BATCH_CHUNKS);
    state->restored = start.elements;
    am__report_progress(state, start.chunks, false);
    for (state->first = start.chunks; state->first < start.total_chunks;
         state->first = state->end) {
        state->end = state->first + am__min(batch, start.total_chunks - state->first);
        AM__TRY(find_lacking(state));
        AM__TRY(am__broadcast_batch(state));
    }
    return gather_status(state);
}

am_status am_broadcast_chunked(am_comm *comm, const am_transfer *transfer)
{
    AM__TRY(am__check_handle(comm));
    struct am__transfer_state state = {
        .comm = comm, .gather = {.comm = comm, .purpose = "broadcast_chunked", .lenient = true}};
    state.stats = (am_stats){.name = state.gather.purpose,
                             .algorithm = "local",
                             .link = am__link_name(&comm->link, -1),
                             .participants = am_size(comm),
                             .peer = -1};
    am_status status = check_parameters(&state, prepare(&state, transfer));
    state.stats.number = state.gather.number;
    if (status == AM_OK)
        status = broadcast_batches(&state);
    if (status == AM_OK)
        am__record_stats(comm, &state.stats, state.transfer.stats);
    free(state.scratch[0]);
    free(state.scratch[1]);
    free(state.gather.answers);
    return status;
}
