#include "coll/engine.h"

#include <stdlib.h>

#include "coll/header_post.h"
#include "coll/mismatch.h"
#include "coll/selection.h"
#include "coll/variable_counts.h"
#include "fault/deadline.h"
#include "fault/detector.h"
#include "transport/remote.h"

am_status am__engine_init(struct am__engine *engine, struct am__link *link)
{
    size_t ranks = (size_t)link->size;
    struct am__collective *call = &engine->call;
    *engine = (struct am__engine){.call = {.link = link}};
    am__list_init(&engine->queue);
    call->attached = calloc(2 * ranks, sizeof *call->attached);
    call->reducer = (struct am__reducer){
        .inputs = calloc(ranks, sizeof(void *)),
        .bases = calloc(ranks, sizeof(char *)),
        .factors = calloc(ranks, sizeof(double)),
        .bounce = aligned_alloc(AM__LINE, am__max(AM__DEVICE_BOUNCE, link->tuning.chunk))};
    if (am__args_init(&call->args, link) && am__exchange_init(&call->exchange, link) &&
        call->attached && call->reducer.inputs && call->reducer.bases && call->reducer.factors &&
        call->reducer.bounce)
        return AM_OK;
    am__engine_release(engine);
    return am__fail_memory();
}

void am__engine_release(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    am__exchange_release(&call->exchange);
    am__args_release(&call->args);
    am__forest_release(&call->forest);
    am__own_partials_release(&call->own_partials);
    free(call->attached);
    free(call->reducer.inputs);
    free(call->reducer.bases);
    free(call->reducer.factors);
    free(call->reducer.bounce);
    free(call->scratch);
    free(engine->state);
}

void am__engine_submit(struct am__engine *engine, struct am__task *task)
{
    task->stats.number = ++engine->started;
    am__list_append(&engine->queue, &task->queued);
}

static void end(struct am__engine *engine, am_status status)
{
    struct am__collective *call = &engine->call;
    for (int i = 0; call->zero_copy && i < 2 * call->args.size; i++)
        am__detach_buffer(call->link, &call->attached[i]);
    am__task_posted(call->task);
    am__task_finish(call->task, status);
    call->task = NULL;
    engine->phase = AM__IDLE;
}

/* For an outcome that all ranks share, and that leaves them in step. */
static void end_in_step(struct am__engine *engine, am_status status)
{
    am__mark_finished(engine->call.link, engine->call.number);
    end(engine, status);
}

/* Ends the collective if it can no longer succeed. */
static bool end_if_failed(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    struct am__link *link = call->link;
    /* In this order, as a rank that leaves because of a failure reports it first. */
    int leaver = AM__UNLIKELY(am__anyone_left(link)) ? am__early_leaver(link, call->number) : -1;
    if (AM__UNLIKELY(am__has_failed(link, call->number))) {
        if (call->exported)
            am__quiesce_readers(link);
        end(engine, am__fail_with_cause(link, am__task_id(call->task)));
    } else if (AM__UNLIKELY(leaver >= 0)) {
        end(engine, am__fail(AM_ERR_LEFT, "rank %d has destroyed its communicator", leaver));
    }
    return !call->task;
}

static void fail_everywhere(struct am__engine *engine, am_status status)
{
    am__task_report(engine->call.task, engine->call.link, status);
    end_if_failed(engine);
}

static am_status local_failure(const struct am__coll_args *args)
{
    return args->combiner.failed ? AM_ERR_ABORTED : AM_ERR_DEVICE;
}

/* After this rank has posted a header. */
static void await_headers(struct am__engine *engine, enum am__phase phase)
{
    engine->phase = phase;
    engine->call.exchange.arrived = 0;
}

/* A call with a bad argument posts a header too, so that the other ranks hear of it. */
static void begin(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    struct am__task *task = call->task;
    if (task->status == AM_OK)
        am__task_set_error(task, am__check_args(&call->args, task));
    if (task->status == AM_OK && AM__UNLIKELY(call->args.by_subtrees))
        am__task_set_error(task, am__own_partials_start(call));
    if (task->status == AM_OK) {
        am__post_header(call);
        if (am__has_failed_locally(&call->args))
            am__task_set_error(task, local_failure(&call->args));
    }
    /* Other ranks may have finished on a good header of the fast path's. And a custom operation
     * that fails is no bad argument, even if it does so on all ranks. */
    if (task->status != AM_OK && (task->header_posted || task->status == AM_ERR_ABORTED)) {
        am_status status = am__task_error(task);
        fail_everywhere(engine, am__fail_on_rank(status, call->args.rank));
        return;
    }
    if (task->status != AM_OK) {
        /* Ranks stay in step after a bad call on all of them only if their batches agree. */
        call->args.signature = task->batch > 1
                                   ? am__signature_of(am__fold(AM__INVALID_CALL, task->batch))
                                   : AM__INVALID_CALL;
        call->flags = AM__INLINED;
        am__post_bare_header(call, call->args.signature);
    }
    am__task_posted(task);
    await_headers(engine, AM__CHECKING);
}

static am_status start_algorithm(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    if (call->args.free_dim != AM__NO_DIM && !am__finds_own_counts(call))
        AM__TRY(am__resolve_counts(call));
    if (AM__UNLIKELY(call->args.by_subtrees) && !call->args.traits->scans)
        AM__TRY(am__resolve_forest(call));
    const struct am__algorithm *algorithm = engine->algorithm = am__select_algorithm(call);
    size_t bytes = algorithm->state_bytes + algorithm->bytes_per_rank * (size_t)call->args.size;
    if (AM__UNLIKELY(bytes > engine->state_room)) {
        free(engine->state);
        engine->state = aligned_alloc(AM__LINE, am__round_up(bytes, AM__LINE));
        engine->state_room = engine->state ? bytes : 0;
        AM__CHECK_ALLOC(engine->state);
    }
    call->zero_copy = (call->exchange.local_flags & (AM__READABLE | AM__INLINED)) == AM__READABLE;
    call->task->stats.zero_copy = call->zero_copy;
    call->done = !algorithm->step;
    call->status = AM_OK;
    call->most_chunks = call->chunks_received = 0;
    engine->phase = AM__RUNNING;
    return algorithm->start(call, engine->state);
}

static void explain(struct am__engine *engine)
{
    am__post_description(&engine->call);
    await_headers(engine, AM__EXPLAINING);
}

/* An error that all ranks share leaves them in step; any other fails the communicator. */
static void give_up(struct am__engine *engine, am_status status, bool is_shared)
{
    if (engine->call.needs_explaining) {
        explain(engine);
        return;
    }
    if (is_shared || status == AM_ERR_CAPACITY) {
        am__task_set_error(engine->call.task, status);
        engine->phase = AM__REFUSING;
        return;
    }
    /* A buffer that cannot be attached may be a dead rank's. */
    am__check_liveness(engine->call.link);
    fail_everywhere(engine, status);
}

static void check_headers(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    struct am__task_trace *trace = &call->task->trace;
    bool agree = am__signature_of(call->exchange.word) == call->args.signature;
    call->flags &= (unsigned)call->exchange.word;
    if (AM__UNLIKELY(trace->entered)) {
        bool ends_at_once = call->flags & AM__INLINED && !call->link->remote && !trace->counted &&
                            call->args.in.bytes <= AM__WORTH_TIMING;
        trace->matched = ends_at_once ? AM__AT_THE_END : am__now();
    }
    if (!agree) {
        explain(engine);
        return;
    }
    bool was_invalid = call->task->status != AM_OK;
    am_status status = was_invalid ? am__task_error(call->task) : start_algorithm(engine);
    if (status != AM_OK)
        give_up(engine, status, was_invalid);
}

/* A trace shows the rows and chunks of each all-to-all and exchange. */
static void trace_rows(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    struct am__task_trace *trace = &call->task->trace;
    size_t unit = am__args_unit(args, 0);
    trace->chunks_received = call->chunks_received;
    for (int rank = 0; rank < args->size; rank++) {
        struct am__layout part;
        am__outgoing_part(args, rank, &part);
        trace->sent[rank] = (struct am__sent){part.shape[0] * unit, part.bytes};
        am__incoming_part(args, rank, &part);
        trace->rows_received += rank == args->rank ? 0 : part.shape[0] * unit;
    }
}

/* A call must not end before this, as nothing would send the rest. */
static bool is_flushed(const struct am__link *link)
{
    return !link->remote ||
           !(link->remote->unflushed[AM__COLL_DATA] | link->remote->unflushed[AM__RESULTS]);
}

static bool run(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    const struct am__coll_args *args = &call->args;
    bool moved = !call->done && !am__has_failed_locally(args) &&
                 engine->algorithm->step(call, engine->state);
    if (am__has_failed_locally(args)) {
        fail_everywhere(engine, am__fail_on_rank(local_failure(args), args->rank));
        return true;
    }
    if (AM__UNLIKELY(call->status != AM_OK)) {
        give_up(engine, call->status, false);
        return true;
    }
    if (!call->done || !is_flushed(call->link))
        return moved;
    if (call->task->trace.sent && args->traits->scatters && args->traits->gathers)
        trace_rows(call);
    call->task->stats.steps += call->most_chunks;
    if (call->zero_copy) {
        am__exchange_post_within_host(&call->exchange);
        await_headers(engine, AM__FINISHING);
    } else {
        end_in_step(engine, AM_OK);
    }
    return true;
}

static bool step(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    if (end_if_failed(engine))
        return true;
    bool moved = engine->phase == AM__IDLE;
    if (moved)
        begin(engine);
    else if (call->link->remote)
        moved = am__flush_channel(call->link, AM__COLL_DATA) +
                am__flush_channel(call->link, AM__RESULTS);
    if (AM__UNLIKELY(!call->task))
        return true;
    if (engine->phase != AM__RUNNING && engine->phase != AM__REFUSING) {
        moved |= am__exchange_step(&call->exchange);
        if (call->exchange.arrived < call->args.size)
            return moved;
        am__exchange_count(&call->exchange, &call->task->stats, call->task->trace.sent);
        if (engine->phase == AM__CHECKING)
            check_headers(engine);
        else if (engine->phase == AM__FINISHING)
            end_in_step(engine, AM_OK);
        else
            fail_everywhere(engine, am__explain_mismatch(call));
    }
    if (AM__UNLIKELY(engine->phase == AM__REFUSING) && is_flushed(call->link)) {
        end_in_step(engine, am__task_error(call->task));
        return true;
    }
    return (engine->phase == AM__RUNNING && run(engine)) || moved;
}

bool am__engine_step(struct am__engine *engine)
{
    struct am__collective *call = &engine->call;
    bool moved = false;
    while (!am__list_empty(&engine->queue)) {
        if (!call->task) {
            call->task = AM__ITEM(engine->queue.next, struct am__task, queued);
            call->number = am__next_collective(call->link);
            call->teams = call->link->teams;
            call->exported = call->zero_copy = call->needs_explaining = false;
        }
        moved |= step(engine);
        if (call->task)
            break;
    }
    engine->moves += moved;
    if (moved && call->zero_copy)
        atomic_store_explicit(&call->link->members[call->link->rank].moves, engine->moves,
                              memory_order_relaxed);
    return moved;
}

uint64_t am__engine_moves(const struct am__engine *engine)
{
    const struct am__link *link = engine->call.link;
    uint64_t moves = engine->moves;
    for (int i = 0; engine->phase == AM__FINISHING && i < link->desc.local_size; i++)
        moves += atomic_load_explicit(&link->members[link->locals[i]].moves, memory_order_relaxed);
    return moves;
}

static bool is_absent(const struct am__engine *engine, int rank)
{
    const struct am__collective *call = &engine->call;
    if (call->link->remote)
        return atomic_load(&call->link->members[rank].entered) < call->number;
    return engine->phase == AM__CHECKING && !am__has_posted(&call->exchange, rank);
}

int am__engine_awaited(const struct am__engine *engine)
{
    bool knows = engine->phase == AM__CHECKING && !engine->call.link->remote;
    return knows ? am__exchange_awaited(&engine->call.exchange) : -1;
}

void am__engine_suspects(const struct am__engine *engine, int64_t since, bool *suspects)
{
    const struct am__link *link = engine->call.link;
    /* Ranks that have not come, at first without those that wait in an earlier collective; else
     * those that are not done and do not poll; else all not done. */
    for (int degree = 0, found = 0; degree < 4 && !found; degree++) {
        AM__EACH_PEER (peer, link) {
            uint64_t finished = atomic_load(&link->members[peer].finished);
            bool polls = am__seen_waiting(link, peer, since);
            bool is_held_up = polls && finished + 1 < engine->call.number;
            suspects[peer] = degree < 2 ? is_absent(engine, peer) && (degree == 1 || !is_held_up)
                                        : finished < engine->call.number && (degree == 3 || !polls);
            found += suspects[peer];
        }
    }
}
