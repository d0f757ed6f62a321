/* One-shot, for small inputs. Every input has arrived inline with its header, so each rank reduces
 * or copies all that it needs from there, and nothing more is sent. That is one step on one host.
 * In an all-reduce a rank reads (N - 1) S bytes, which is why longer inputs take two shots. */
#include "coll/algo/algorithms.h"

static size_t reduced_by(const struct am__coll_args *args, int rank)
{
    struct am__layout part;
    am__outgoing_part(args, rank, &part);
    return args->traits->to_root && rank != args->root ? 0 : part.bytes;
}

static am_status reduce(struct am__collective *call)
{
    size_t bytes = reduced_by(&call->args, call->args.rank);
    AM__EACH_PEER (peer, call->link) {
        am__count_sent(call->task, peer, reduced_by(&call->args, peer));
        call->task->stats.bytes_received += bytes;
    }
    AM__TRY(am__reducer_start(call, bytes > 0));
    am__reduce_range(call, 0, bytes, NULL);
    return AM_OK;
}

static am_status copy(struct am__collective *call)
{
    struct am__own_copy part;
    am__start_own_copy(call, &part);
    am__copy_chunk(call->link, &part.transfer, &part.source, SIZE_MAX);
    AM__EACH_PEER (peer, call->link) {
        am__start_outgoing(call, peer, &part.transfer); /* for the statistics */
        AM__TRY(am__start_incoming(call, peer, &part.transfer, &part.source));
        call->chunks_received += am__copy_chunk(call->link, &part.transfer, &part.source, SIZE_MAX);
    }
    return AM_OK;
}

static am_status start(struct am__collective *call, void *state)
{
    (void)state;
    return call->args.traits->reduces ? reduce(call) : copy(call);
}

const struct am__algorithm am__one_shot = {.start = start, .needs_inline = true};
