/* Finds out which pieces of a batch each rank lacks. Ranks tell what they hold, all digest that at
 * once, and rank 0 sends its digests. A rank with a slow disk interrupts its work now and then for
 * a round of messages, so that the others do not time out; the last round counts. */
#include "clock.h"
#include "sync/pass.h"

#define ROUND_SECONDS 0.25

/* Combined over the ranks with OR. */
struct round {
    struct piece_set pieces;
    uint64_t is_unfinished, source_failed;
};

/* Takes a step for the pieces from `index` on, for a round's time. Returns where it stopped. */
static size_t work_for_a_round(struct pass *pass, void (*step)(struct pass *, size_t), size_t index)
{
    double until = seconds_now() + ROUND_SECONDS;
    for (bool has_time = true; index < pass->batch.count && has_time; index++) {
        step(pass, index);
        has_time = seconds_now() < until;
    }
    return index;
}

static void look(struct pass *pass, size_t index)
{
    receiver_look(pass->receiver, index);
}

static void digest(struct pass *pass, size_t index)
{
    if (pass->sync->rank == 0)
        source_digest(&pass->reader, &pass->batch, index);
    receiver_digest(pass->receiver, index);
}

/* Leaves the union of the ranks' sets in `all`. */
static am_status end_round(struct pass *pass, const struct piece_set *own, struct piece_set *all,
                           size_t done, bool *again)
{
    const struct sync *sync = pass->sync;
    struct round mine = {*own, done < pass->batch.count, sync->rank == 0 && sync->error.text[0]},
                 round;
    TRY(am_all_reduce(sync->comm, &mine, &round, sizeof round / sizeof(uint64_t), AM_U64, AM_OR));
    *all = round.pieces;
    *again = round.is_unfinished || mine.is_unfinished;
    return round.source_failed ? AM_ERR_SYSTEM : AM_OK;
}

static am_status share_digests(struct pass *pass)
{
    struct batch *batch = &pass->batch;
    size_t count = batch->count;
    while (count && !has_piece(&batch->compared, count - 1))
        count--;
    size_t bytes = offsetof(struct source_digests, digests) + count * sizeof(XXH128_hash_t);
    return am_broadcast(pass->sync->comm, &batch->source, bytes, AM_U8, 0);
}

/* Receivers copy what matched in earlier batches, which may take long too. */
static am_status copy_ahead(struct pass *pass)
{
    for (uint64_t again = pass->batch.pieces[0].bytes.start; again;) {
        double until = seconds_now() + ROUND_SECONDS;
        uint64_t is_unfinished;
        do
            is_unfinished = receiver_copy_ahead(pass->receiver);
        while (is_unfinished && seconds_now() < until);
        TRY(am_all_reduce(pass->sync->comm, &is_unfinished, &again, 1, AM_U64, AM_OR));
    }
    return AM_OK;
}

am_status compare_batch(struct pass *pass)
{
    struct batch *batch = &pass->batch;
    bool again = true;
    for (size_t done = 0; again;) {
        done = work_for_a_round(pass, look, done);
        TRY(end_round(pass, &batch->held, &batch->compared, done, &again));
    }
    again = true;
    for (size_t done = 0; again;) {
        done = work_for_a_round(pass, digest, done);
        TRY(share_digests(pass));
        receiver_compare(pass->receiver);
        TRY(end_round(pass, &batch->lacked, &batch->any_lacked, done, &again));
    }
    return copy_ahead(pass);
}
