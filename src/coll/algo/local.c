/* Any collective on a single rank: a copy from input to output, or nothing in place. A reduction
 * still goes through the kernel, which applies the factor. It works a chunk at a time, so that a
 * long call does not hold up the rank's other requests. */
#include "coll/algo/algorithms.h"

static am_status start(struct am__collective *call, void *state)
{
    struct am__own_copy *copy = state;
    if (!call->args.traits->reduces) {
        am__start_own_copy(call, copy);
        return AM_OK;
    }
    am__set_range(&copy->transfer, 0, call->args.in.bytes);
    return am__reducer_start(call, false);
}

static bool step(struct am__collective *call, void *state)
{
    struct am__own_copy *copy = state;
    size_t bytes = am__min(am__bytes_left(&copy->transfer), call->link->tuning.zero_copy_chunk);
    if (call->args.traits->reduces) {
        am__reduce_range(call, copy->transfer.at, bytes, NULL);
        am__count_chunk(&copy->transfer, bytes);
    } else {
        am__copy_chunk(call->link, &copy->transfer, &copy->source, bytes);
    }
    call->done = !am__bytes_left(&copy->transfer);
    return true;
}

const struct am__algorithm am__local = {start, step, .state_bytes = sizeof(struct am__own_copy)};
