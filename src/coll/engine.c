#include "coll/engine.h"

#include <stdlib.h>

#include "coll/flow.h"
#include "coll/header_exchange.h"
#include "coll/header_post.h"
#include "coll/mismatch.h"
#include "coll/spanning.h"
#include "coll/variable_counts.h"
#include "device/op.h"

am_status am__engine_init(struct am__engine *all, struct am__link *link)
{
    size_t ranks = (size_t)link->size;
    *all = (struct am__engine){
        .link = link,
        .peers = calloc(ranks, sizeof *all->peers),
        .inputs = calloc(ranks, sizeof *all->inputs),
        .factors = calloc(ranks, sizeof *all->factors),
        .bounce = aligned_alloc(AM__LINE, AM__DEVICE_BOUNCE),
        .args = {.rank = link->rank,
                 .size = link->size,
                 .scatters = calloc(ranks, sizeof(am_range)),
                 .gathers = calloc(ranks, sizeof(am_range))},
    };
    am__list_init(&all->queue);
    if (all->peers && all->inputs && all->factors && all->bounce && all->args.scatters &&
        all->args.gathers && (!link->remote || (all->spanning = am__spanning_create(link))))
        return AM_OK;
    am__engine_release(all);
    return am__fail(AM_ERR_MEMORY, "out of memory");
}

void am__engine_release(struct am__engine *all)
{
    am__spanning_destroy(all->spanning);
    free(all->peers);
    free(all->inputs);
    free(all->factors);
    free(all->bounce);
    free(all->args.scatters);
    free(all->args.gathers);
}

void am__engine_submit(struct am__engine *all, struct am__task *task)
{
    task->stats.number = ++all->started;
    am__list_append(&all->queue, &task->queued);
}

static void end(struct am__engine *all, am_status status)
{
    if (all->phase != AM__IDLE && !(all->flags & AM__INLINED)) {
        AM__EACH_PEER (peer, &all->args) {
            am__detach_buffer(all->link, &all->peers[peer].in);
            am__detach_buffer(all->link, &all->peers[peer].out);
        }
    }
    am__task_posted(all->task);
    am__task_finish(all->task, status);
    all->task = NULL;
    all->phase = AM__IDLE;
}

/* For an outcome that all ranks share, and that leaves them in step. */
static void conclude(struct am__engine *all, am_status status)
{
    am__mark_finished(all->link, all->number);
    end(all, status);
}

/* Ends the collective if it can no longer succeed. */
static bool give_up(struct am__engine *all)
{
    struct am__link *link = all->link;
    uint64_t number = all->number;
    /* In this order, as a rank that leaves because of a failure reports it first. */
    int early_leaver = AM__UNLIKELY(am__anyone_left(link)) ? am__early_leaver(link, number) : -1;
    if (AM__UNLIKELY(am__has_failed(link, number))) {
        if (all->lent)
            am__quiesce_readers(link);
        end(all, am__fail_with_cause(link, am__task_id(all->task)));
    } else if (AM__UNLIKELY(early_leaver >= 0)) {
        end(all, am__fail(AM_ERR_LEFT, "rank %d has destroyed its communicator", early_leaver));
    }
    return !all->task;
}

static void fail_everywhere(struct am__engine *all, am_status status)
{
    am__task_report(all->task, all->link, status);
    give_up(all);
}

static void start_round(struct am__engine *all, enum am__phase phase)
{
    all->phase = phase;
    all->heard = 0;
    all->task->stats.steps += !all->spanning; /* which counts its own */
}

static void announce(struct am__engine *all)
{
    struct am__task *task = all->task;
    if (task->status == AM_OK) {
        am_status status = am__check_args(&all->args, task);
        if (status != AM_OK)
            am__task_set_error(task, status);
    }
    if (task->status == AM_OK) {
        am__announce(all);
        if (am__device_failed(&all->args))
            am__task_set_error(task, AM_ERR_DEVICE);
    }
    if (task->status != AM_OK) {
        all->args.signature = AM__INVALID_CALL;
        all->flags = AM__INLINED;
        am__announce_bare(all, AM__INVALID_CALL);
    }
    am__task_posted(task);
    start_round(all, AM__MEETING);
}

static bool signatures_agree(struct am__engine *all)
{
    bool agree = true;
    AM__EACH_PEER (peer, &all->args) {
        uint64_t word = all->peers[peer].header->word;
        agree &= am__seal(word) == all->args.signature;
        all->flags &= (unsigned)word;
    }
    return agree;
}

static void prepare_errand(struct am__engine *all, struct am__device_op *device_op)
{
    if (!device_op->hand_off)
        return;
    am__describe_collective_op(device_op, &all->args);
    for (int rank = 0; rank < all->args.size; rank++) {
        device_op->job.factors[rank] = all->peers[rank].header->terms.factor;
        all->peers[rank].from.chunks = 0;
    }
    device_op->agreed = true;
}

static am_status start_algorithm(struct am__engine *all)
{
    am_stats *stats = &all->task->stats;
    if (all->args.free_dim != AM__NO_DIM)
        AM__TRY(am__resolve_counts(all));
    all->pulls = all->flags & AM__READABLE;
    all->open_flows = all->most_chunks = 0;
    if (AM__UNLIKELY(all->task->device_op))
        prepare_errand(all, all->task->device_op);
    else
        AM__TRY(all->spanning               ? am__start_spanning(all)
                : all->args.traits->reduces ? am__start_reducing(all)
                                            : am__start_moving(all));
    stats->zero_copy = all->pulls && !(all->flags & AM__INLINED);
    if (all->args.size == 1)
        stats->algorithm = "local";
    all->phase = AM__MOVING;
    return AM_OK;
}

static void note_meeting(struct am__engine *all)
{
    struct am__task_trace *trace = &all->task->trace;
    bool ends_at_once = all->flags & AM__INLINED && !all->spanning && !trace->counted &&
                        all->args.in.bytes <= AM__WORTH_TIMING;
    trace->matched = ends_at_once ? AM__AT_THE_END : am__now();
}

static void decide(struct am__engine *all)
{
    bool agree = signatures_agree(all);
    if (AM__UNLIKELY(all->task->trace.entered))
        note_meeting(all);
    if (!agree) {
        am__publish_description(all);
        start_round(all, AM__EXPLAINING);
    } else if (all->task->status != AM_OK) {
        conclude(all, am__task_error(all->task));
    } else {
        am_status status = start_algorithm(all);
        if (status == AM_ERR_CAPACITY)
            conclude(all, status);
        else if (status != AM_OK)
            fail_everywhere(all, status);
    }
}

static bool move(struct am__engine *all)
{
    bool moved = all->open_flows && !am__device_failed(&all->args) && all->step(all);
    if (am__device_failed(&all->args)) {
        fail_everywhere(
            all, am__fail(AM_ERR_DEVICE, "on rank %d, %s", all->args.rank, am__last_error()));
        return true;
    }
    if (all->open_flows || (all->spanning && all->link->remote->unflushed[AM__COLL_DATA]))
        return moved;
    am_stats *stats = &all->task->stats;
    if (all->task->trace.sent && all->args.traits->scatters && all->args.traits->gathers)
        am__tally_exchange(all);
    if (!(all->flags & AM__INLINED))
        stats->steps += all->most_chunks;
    if (stats->zero_copy) {
        am__announce_bare(all, AM__LATER_ROUND);
        start_round(all, AM__PARTING);
    } else {
        conclude(all, AM_OK);
    }
    return true;
}

static bool step(struct am__engine *all)
{
    if (give_up(all))
        return true;
    bool moved = all->phase == AM__IDLE;
    if (moved)
        announce(all);
    else if (all->spanning)
        moved = am__flush_channel(all->link, AM__COLL_DATA);
    if (all->phase != AM__MOVING) {
        moved |= am__hear_headers(all);
        if (all->heard < all->args.size)
            return moved;
        if (all->phase == AM__MEETING)
            decide(all);
        else if (all->phase == AM__PARTING)
            conclude(all, AM_OK);
        else
            fail_everywhere(all, am__explain(all));
    }
    return (all->phase == AM__MOVING && move(all)) || moved;
}

bool am__engine_step(struct am__engine *all)
{
    bool moved = false;
    while (!am__list_empty(&all->queue)) {
        if (!all->task) {
            all->task = AM__ITEM(all->queue.next, struct am__task, queued);
            all->number = am__next_collective(all->link);
            all->lent = false;
        }
        moved |= step(all);
        if (all->task)
            break;
    }
    all->moves += moved;
    return moved;
}

static bool is_absent(const struct am__engine *all, int rank)
{
    if (all->spanning)
        return atomic_load(&all->link->members[rank].entered) < all->number;
    return all->phase == AM__MEETING && rank >= all->heard &&
           !am__peek(all->link, AM__HEADERS, rank);
}

int am__engine_awaited(const struct am__engine *all)
{
    return all->phase == AM__MEETING && !all->spanning ? all->heard : -1;
}

void am__engine_suspects(const struct am__engine *all, int64_t since, bool *suspects)
{
    const struct am__link *link = all->link;
    /* Ranks that have not come; else those that are not done and do not poll; else all not done. */
    for (int degree = 0, found = 0; degree < 3 && !found; degree++) {
        AM__EACH_PEER (peer, &all->args) {
            bool behind = atomic_load(&link->members[peer].finished) < all->number;
            suspects[peer] = degree == 0
                                 ? is_absent(all, peer)
                                 : behind && (degree == 2 || !am__seen_waiting(link, peer, since));
            found += suspects[peer];
        }
    }
}
