#include "coll/algo/router.h"

/* A message starts with a piece from nobody, whose length is the message's bytes. */
enum { NOBODY = UINT16_MAX };

static size_t piece_bytes(size_t payload)
{
    return sizeof(struct am__piece) + am__round_up(payload, sizeof(uint64_t));
}

/* Finds how far this rank holds a receiver's pieces, and marks whom it gets them from and passes
 * them to. */
static void follow_route(struct am__router *router, const struct am__teams *teams, int receiver)
{
    struct am__route route;
    am__route_to(&route, teams, receiver, (unsigned)receiver);
    int level = 1;
    for (; level <= teams->top; level++) {
        const struct am__level *own = &teams->own[level];
        int holding = am__holding_child(&route, level, own->children);
        if (holding != own->own_child) {
            int next = am__holder_in_child(teams, &route, level, holding);
            router->ranks[receiver].next = (uint16_t)next;
            router->ranks[next].sends_at = (uint16_t)level;
            break;
        }
        for (int child = 0; child < own->children; child++)
            if (child != holding)
                router->ranks[am__holder_in_child(teams, &route, level, child)].receives_at =
                    (uint16_t)level;
    }
    router->ranks[receiver].level = (uint16_t)(level - 1);
}

/* At a level, a rank holds a piece from every rank of its team for each of its receivers. */
static size_t most_pieces(const struct am__router_stop *ranks, const struct am__teams *teams)
{
    size_t most = (size_t)teams->size;
    for (int level = 1; level <= teams->top; level++) {
        size_t senders = 0, receivers = 0;
        for (int i = 0; i < teams->own[level].subtree_count; i++)
            senders += teams->own[level].subtrees[i].leaves;
        for (int rank = 0; rank < teams->size; rank++)
            receivers += ranks[rank].level >= level;
        most = am__max(most, senders * receivers);
    }
    return most;
}

am_status am__router_init(struct am__router *router, struct am__collective *call, size_t longest)
{
    const struct am__teams *teams = call->link->teams;
    size_t ranks = (size_t)teams->size;
    memset(router->ranks, 0, ranks * sizeof *router->ranks);
    for (int receiver = 0; receiver < teams->size; receiver++)
        follow_route(router, teams, receiver);
    router->partner_count = 0;
    AM__EACH_PEER (peer, call->link)
        if (router->ranks[peer].sends_at || router->ranks[peer].receives_at)
            router->partners[router->partner_count++] = (uint16_t)peer;
    router->longest = longest;
    router->level = 0;
    router->bytes = 0;
    size_t fronts = ranks * piece_bytes(0);
    router->room = most_pieces(router->ranks, teams) * piece_bytes(longest) + fronts;
    AM__CHECK_ALLOC(router->held = am__scratch(call, 2 * router->room + fronts));
    router->outbox = router->held + router->room;
    return AM_OK;
}

void *am__router_add(struct am__router *router, struct am__piece piece)
{
    struct am__piece *added = (struct am__piece *)(router->held + router->bytes);
    *added = piece;
    memset((char *)(added + 1) + piece.bytes, 0, -piece.bytes % sizeof(uint64_t));
    router->bytes += piece_bytes(piece.bytes);
    return added + 1;
}

const struct am__piece *am__next_piece(const struct am__router *router, const struct am__piece *at)
{
    const char *next = at ? (const char *)at + piece_bytes(at->bytes) : router->held;
    while (next < router->held + router->bytes &&
           ((const struct am__piece *)next)->sender == NOBODY)
        next += piece_bytes(0);
    return next < router->held + router->bytes ? (const struct am__piece *)next : NULL;
}

static struct am__router_stop *next_stop(const struct am__router *router,
                                         const struct am__piece *piece)
{
    const struct am__router_stop *receiver = &router->ranks[piece->receiver];
    return receiver->level < router->level ? &router->ranks[receiver->next] : NULL;
}

/* Sorts what leaves at the next level into a message for each peer, and closes the gaps. */
static void begin_level(struct am__router *router, int size)
{
    router->level++;
    const struct am__piece *piece = NULL;
    while ((piece = am__next_piece(router, piece)))
        if (next_stop(router, piece))
            next_stop(router, piece)->out_end += piece_bytes(piece->bytes);
    size_t end = 0;
    for (struct am__router_stop *peer = router->ranks; peer < router->ranks + size; peer++) {
        if (peer->sends_at != router->level)
            continue;
        size_t bytes = piece_bytes(0) + peer->out_end;
        *(struct am__piece *)(router->outbox + end) = (struct am__piece){NOBODY, .length = bytes};
        peer->out = end;
        peer->out_end = end + piece_bytes(0);
        end += bytes;
    }
    size_t kept = 0;
    for (const struct am__piece *next = am__next_piece(router, NULL); (piece = next);) {
        struct am__router_stop *peer = next_stop(router, piece);
        size_t bytes = piece_bytes(piece->bytes), *to = peer ? &peer->out_end : &kept;
        next = am__next_piece(router, piece);
        AM__ASSUME(router->held && router->outbox);
        memmove((peer ? router->outbox : router->held) + *to, piece, bytes);
        *to += bytes;
    }
    router->bytes = kept;
}

static bool is_sound(const struct am__router *router, size_t at, size_t end, int size)
{
    for (at += piece_bytes(0); at < end;) {
        const struct am__piece *piece = (const struct am__piece *)(router->held + at);
        if (end - at < sizeof *piece || piece->sender >= size || piece->receiver >= size ||
            router->ranks[piece->receiver].level < router->level || piece->bytes > router->longest)
            return false;
        at += piece_bytes(piece->bytes);
    }
    return at == end;
}

/* Reads the length at the front of a peer's message, and sets room aside for it. */
static bool admit(struct am__router *router, struct am__link *link, int rank)
{
    struct am__router_stop *peer = &router->ranks[rank];
    struct am__piece front = {0};
    const char *chunk = am__peek(link, AM__COLL_DATA, rank);
    if (!chunk)
        return false;
    if (am__peeked_bytes(link, AM__COLL_DATA, rank) >= sizeof front)
        memcpy(&front, chunk, sizeof front);
    size_t room = router->room - router->bytes;
    if (front.sender != NOBODY || front.length < sizeof front || front.length > room ||
        front.length % sizeof(uint64_t))
        return am__fail_garbled(link, rank);
    peer->in = router->bytes;
    peer->in_end = router->bytes += front.length;
    return true;
}

static bool send_to(struct am__router *router, struct am__link *link, int rank)
{
    struct am__router_stop *peer = &router->ranks[rank];
    struct am__chunk_transfer transfer;
    am__view_flat(&transfer.view, router->outbox, peer->out_end);
    am__set_range(&transfer, peer->out, peer->out_end - peer->out);
    bool moved = am__send_chunk(link, AM__COLL_DATA, rank, &transfer, SIZE_MAX);
    peer->out = transfer.at;
    peer->sends_at = am__bytes_left(&transfer) ? peer->sends_at : 0;
    return moved;
}

static bool receive_from(struct am__router *router, struct am__link *link, int rank)
{
    struct am__router_stop *peer = &router->ranks[rank];
    if (!peer->in_end && !admit(router, link, rank))
        return false;
    struct am__chunk_transfer transfer;
    am__view_flat(&transfer.view, router->held, peer->in_end);
    am__set_range(&transfer, peer->in + peer->received, peer->in_end - peer->in - peer->received);
    if (!am__receive_chunk(link, AM__COLL_DATA, rank, &transfer, SIZE_MAX))
        return false;
    peer->received = transfer.at - peer->in;
    if (am__bytes_left(&transfer))
        return true;
    if (!is_sound(router, peer->in, peer->in_end, link->size))
        return am__fail_garbled(link, rank);
    peer->receives_at = 0;
    return true;
}

bool am__router_step(struct am__router *router, struct am__collective *call)
{
    struct am__link *link = call->link;
    bool moved = false, is_over = true;
    for (int i = 0; router->level && i < router->partner_count; i++) {
        int rank = router->partners[i];
        const struct am__router_stop *peer = &router->ranks[rank];
        moved |= peer->sends_at == router->level && send_to(router, link, rank);
        moved |= peer->receives_at == router->level && receive_from(router, link, rank);
        is_over &= peer->sends_at != router->level && peer->receives_at != router->level;
    }
    if (!is_over)
        return moved;
    if (router->level == link->teams->top)
        router->level++;
    else
        begin_level(router, link->size);
    return true;
}
