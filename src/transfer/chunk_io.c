/* A chunked broadcast's local work: reading, digesting and writing chunks, and its progress. */
#include "transfer/state.h"

static void stop(struct am__transfer_state *state, am_status status, const char *what)
{
    if (status == AM_OK)
        return;
    state->stopped = true;
    state->status = status;
    am__append(&state->failure, "%s: %s", what, am_status_text(status));
}

static void check_device(struct am__transfer_state *state)
{
    stop(state, state->staging.failed ? AM_ERR_DEVICE : AM_OK, am__last_error());
}

am_range am__chunk_range(const struct am__transfer_state *state, size_t chunk)
{
    const am_transfer *transfer = &state->transfer;
    am_range bytes = am__chunk_bytes(&transfer->plan, chunk);
    if (transfer->chunks)
        bytes.length = transfer->chunks[chunk].count * transfer->plan.width;
    return bytes;
}

char *am__chunk_buffer(const struct am__transfer_state *state, size_t chunk)
{
    const am_transfer *transfer = &state->transfer;
    return transfer->data ? (char *)transfer->data + am__chunk_bytes(&transfer->plan, chunk).start
                          : state->scratch[chunk % 2];
}

XXH128_hash_t am__digest_chunk(struct am__transfer_state *state, size_t chunk)
{
    const am_transfer *transfer = &state->transfer;
    am_range bytes = am__chunk_range(state, chunk);
    char *buffer = am__chunk_buffer(state, chunk);
    if (!state->stopped && state->on_device.staging) {
        am__view_read(&state->on_device, bytes.start, bytes.length, buffer);
        check_device(state);
    } else if (!state->stopped && !transfer->data) {
        stop(state, transfer->read(buffer, bytes, transfer->context), "the read function failed");
    }
    return transfer->verify && !state->stopped ? XXH3_128bits(buffer, bytes.length)
                                               : (XXH128_hash_t){0};
}

XXH128_hash_t am__load_chunk(struct am__transfer_state *state, size_t chunk)
{
    XXH128_hash_t digest = am__digest_chunk(state, chunk);
    if (!state->stopped && chunk < state->compared &&
        !XXH128_isEqual(digest, state->digests[chunk - state->first]))
        stop(state, AM_ERR_FORMAT, "the root's data changed under way");
    return digest;
}

void am__store_chunk(struct am__transfer_state *state, size_t chunk, XXH128_hash_t digest)
{
    const am_transfer *transfer = &state->transfer;
    am_range bytes = am__chunk_range(state, chunk);
    const char *buffer = am__chunk_buffer(state, chunk);
    if (!state->stopped && transfer->verify &&
        !XXH128_isEqual(digest, XXH3_128bits(buffer, bytes.length)))
        stop(state, AM_ERR_FORMAT, "a chunk arrived with another digest than the root's");
    if (!state->stopped && state->on_device.staging) {
        am__view_write(&state->on_device, bytes.start, bytes.length, buffer);
        check_device(state);
    } else if (!state->stopped && !transfer->data) {
        stop(state, transfer->write(buffer, bytes, transfer->context), "the write function failed");
    }
}

void am__report_progress(struct am__transfer_state *state, size_t chunks, bool restored)
{
    const am_transfer *transfer = &state->transfer;
    const am_plan *plan = &transfer->plan;
    am_range last = chunks ? am__chunk_bytes(plan, chunks - 1) : (am_range){0};
    state->restored += restored && transfer->verify ? last.length / plan->width : 0;
    am_progress progress =
        am__progress_at(plan, (last.start + last.length) / plan->width, state->restored);
    if (!state->stopped && transfer->on_progress)
        stop(state, transfer->on_progress(&progress, transfer->context),
             "the progress function failed");
}

double am__transfer_timeout(const struct am__transfer_state *state, size_t backlog)
{
    double own = state->transfer.timeout;
    int64_t timeout = own != 0 ? am__duration(own) : state->comm->settings.timeout;
    return timeout >= AM__NEVER ? AM_FOREVER : (double)timeout / 1e9 * (double)(backlog + 1);
}

struct am__task *am__transfer_task(const struct am__transfer_state *state, struct am__task *task,
                                   am_call call)
{
    am__task_init(task);
    task->purpose = state->gather.purpose;
    task->call = call;
    task->call.root = state->transfer.root;
    task->call.timeout =
        state->backlog ? am__transfer_timeout(state, state->backlog) : state->transfer.timeout;
    return task;
}
