/* Ring all-gather, for long vectors between hosts. Each rank sends its own piece to the next rank,
 * and then passes on each piece as it arrives: N - 1 pieces, and S (N - 1) / N bytes. The ranks of
 * a host are neighbours in the ring, so only one of them sends to another host. */
#include "coll/algo/algorithms.h"
#include "topo/hosts.h"

struct side {
    struct am__chunk_transfer transfer;
    int peer, pieces; /* that have been started */
};

struct ring {
    struct side out, in;
    struct am__own_copy own;
    int position;
    int order[]; /* of the ranks around the ring */
};

static int rank_behind(const struct am__link *link, const struct ring *ring, int places)
{
    return ring->order[(ring->position - places + link->size) % link->size];
}

/* Moves a complete transfer on to the next piece that is not empty. */
static void start_next_piece(struct am__collective *call, struct ring *ring, struct side *side)
{
    bool sends = side == &ring->out;
    while (!am__bytes_left(&side->transfer) && side->pieces < call->link->size - 1) {
        int owner = rank_behind(call->link, ring, !sends + side->pieces++);
        struct am__layout piece = call->args.in;
        if (owner != call->link->rank)
            am__incoming_part(&call->args, owner, &piece);
        am__view_of(&side->transfer.view, &piece);
        side->transfer.at = 0;
        side->transfer.end = piece.bytes;
        if (sends)
            am__count_sent(call->task, side->peer, piece.bytes);
        else
            call->task->stats.bytes_received += piece.bytes;
    }
}

static am_status start(struct am__collective *call, void *state)
{
    struct ring *ring = state;
    const struct am__link *link = call->link;
    am__order_by_host(ring->order, am__peer_infos(link), link->size);
    for (ring->position = 0; ring->order[ring->position] != link->rank;)
        ring->position++;
    ring->out = (struct side){.peer = rank_behind(link, ring, link->size - 1)};
    ring->in = (struct side){.peer = rank_behind(link, ring, 1)};
    am__start_own_copy(call, &ring->own);
    start_next_piece(call, ring, &ring->in);
    start_next_piece(call, ring, &ring->out);
    return AM_OK;
}

static bool step(struct am__collective *call, void *state)
{
    struct ring *ring = state;
    struct am__link *link = call->link;
    struct am__chunk_transfer *out = &ring->out.transfer, *in = &ring->in.transfer;
    /* With a lead of one, the piece to send is the one that is arriving. */
    int lead = ring->out.pieces - ring->in.pieces;
    size_t held = lead < 1 ? SIZE_MAX : lead == 1 ? in->at - out->at : 0;
    bool moved = am__send_chunk(link, AM__COLL_DATA, ring->out.peer, out,
                                am__min(held, link->tuning.remote_chunk));
    moved |= am__receive_chunk(link, AM__COLL_DATA, ring->in.peer, in, SIZE_MAX);
    moved |= am__copy_chunk(call->link, &ring->own.transfer, &ring->own.source,
                            link->tuning.remote_chunk);
    start_next_piece(call, ring, &ring->in);
    start_next_piece(call, ring, &ring->out);
    call->done = am__is_complete(call, out) && am__is_complete(call, in) &&
                 am__is_complete(call, &ring->own.transfer);
    return moved;
}

const struct am__algorithm am__ring_all_gather = {start, step, sizeof(struct ring),
                                                  .bytes_per_rank = sizeof(int)};
