/* Hierarchical all-to-all, and the exchange of many ranks, in which a rank's work is O(N).
 *
 * Between hosts, short parts go up the teams together (router.h), and with them the length of every
 * other part of an exchange that is not empty. On one host, a rank reads those lengths in the
 * headers. A second header exchange tells all ranks whether every output has room. Then the parts
 * that are left move as in the direct algorithm. */
#include "coll/algo/algorithms.h"
#include "coll/algo/direct.h"
#include "coll/algo/router.h"
#include "coll/variable_counts.h"

struct all_to_all {
    enum { ROUTING, CONFIRMING, MOVING } phase;
    size_t longest; /* of the parts that this rank routes */
    struct am__router router;
    struct am__direct direct;
};

static bool add_pieces(struct am__collective *call, struct all_to_all *state)
{
    const struct am__coll_args *args = &call->args;
    AM__EACH_PEER (peer, call->link) {
        struct am__layout part;
        struct am__view view;
        am__outgoing_part(args, peer, &part);
        size_t bytes = part.bytes <= state->longest ? part.bytes : 0,
               length = args->send_ranges[peer].length;
        if (args->ragged ? !length : !bytes)
            continue;
        void *payload =
            am__router_add(&state->router, (struct am__piece){(uint16_t)args->rank, (uint16_t)peer,
                                                              (uint32_t)bytes, length});
        am__view_of(&view, &part);
        if (bytes && !am__view_read(&view, 0, bytes, payload))
            return false;
    }
    return true;
}

static void learn_lengths(struct am__collective *call, const struct all_to_all *state)
{
    struct am__coll_args *args = &call->args;
    for (int rank = 0; rank < args->size; rank++)
        args->receive_ranges[rank].length =
            call->link->remote
                ? 0
                : am__tabled_share(am__header_from(&call->exchange, rank), args->rank).length;
    args->receive_ranges[args->rank].length = args->send_ranges[args->rank].length;
    for (const struct am__piece *piece = NULL;
         call->link->remote && (piece = am__next_piece(&state->router, piece));)
        args->receive_ranges[piece->sender].length = piece->length;
}

/* The direct algorithm starts before the second exchange, as it reads the headers of the first. */
static am_status end_routing(struct am__collective *call, struct all_to_all *state)
{
    state->phase = call->args.ragged ? CONFIRMING : MOVING;
    if (!call->args.ragged)
        return am__direct_start(call, &state->direct);
    learn_lengths(call, state);
    size_t due = am__place_received_parts(call);
    if (due <= call->args.out.shape[call->args.free_dim])
        AM__TRY(am__direct_start(call, &state->direct));
    am__post_room(call, due);
    return AM_OK;
}

static am_status deliver_pieces(struct am__collective *call, struct all_to_all *state)
{
    struct am__direct_peer *peers = state->direct.peers;
    for (const struct am__piece *piece = NULL; (piece = am__next_piece(&state->router, piece));) {
        struct am__chunk_transfer *from = &peers[piece->sender].from;
        if (!piece->bytes)
            continue;
        AM__CHECK_FORMAT(piece->sender != call->args.rank && piece->bytes == am__bytes_left(from),
                         "rank %d's part is garbled", piece->sender);
        am__view_write(&from->view, 0, piece->bytes, piece + 1);
        am__count_chunk(from, piece->bytes);
        call->chunks_received++;
    }
    AM__EACH_PEER (peer, call->link)
        if (am__bytes_left(&peers[peer].to) <= state->longest)
            peers[peer].to.at = peers[peer].to.end;
    return AM_OK;
}

static am_status start(struct am__collective *call, void *memory)
{
    struct all_to_all *state = memory;
    const am_call *given = &call->task->call;
    state->direct.peers = (struct am__direct_peer *)(state + 1);
    state->router.ranks = (struct am__router_stop *)(state->direct.peers + call->args.size);
    state->phase = ROUTING;
    if (!call->link->remote)
        return end_routing(call, state);
    state->longest = call->link->tuning.routed_part;
    AM__TRY(am__router_init(&state->router, call, state->longest));
    if (given->kind == AM_EXCHANGE && given->budget)
        state->longest = am__min(state->longest, given->budget);
    call->task->stats.steps += (size_t)call->link->teams->top;
    return add_pieces(call, state) ? AM_OK : am__fail_on_rank(AM_ERR_DEVICE, call->args.rank);
}

static am_status advance(struct am__collective *call, struct all_to_all *state, bool *moved)
{
    struct am__header_exchange *exchange = &call->exchange;
    if (state->phase == ROUTING) {
        *moved = am__router_step(&state->router, call);
        if (state->router.level <= call->link->teams->top)
            return AM_OK;
        AM__TRY(end_routing(call, state));
    }
    if (state->phase == CONFIRMING) {
        *moved |= am__exchange_step(exchange);
        if (exchange->arrived < call->args.size)
            return AM_OK;
        am__exchange_count(exchange, &call->task->stats, NULL);
        AM__TRY(am__check_exchanged_room(call));
        state->phase = MOVING;
    }
    return call->link->remote ? deliver_pieces(call, state) : AM_OK;
}

static bool step(struct am__collective *call, void *memory)
{
    struct all_to_all *state = memory;
    if (state->phase == MOVING)
        return am__direct_step(call, &state->direct);
    bool moved = false;
    call->status = advance(call, state, &moved);
    return moved;
}

const struct am__algorithm am__hierarchical_all_to_all = {
    start, step, sizeof(struct all_to_all),
    .bytes_per_rank = sizeof(struct am__direct_peer) + sizeof(struct am__router_stop),
    .zero_copy = true};
