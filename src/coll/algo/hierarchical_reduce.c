/* The reduce-scatter of the hierarchical collectives. At level 1 ranks send their own values to a
 * tile's holder, or it reads them in place. Above that, a chunk has the same piece of each of the
 * sender's partials. The holder reduces a piece once every child's chunk of it is there.
 *
 * In a reduction by subtrees (coll/forest.h) level 1 takes partials too, and a child that holds no
 * leaf sends nothing. */
#include "coll/algo/hierarchical.h"
#include "coll/partials.h"

/* A holder's own partials wait for those of other hosts, so a host keeps as many as a long link has
 * in flight. What goes out need only wait for room in a channel. */
enum { WINDOW_BYTES = 8 << 20, LEAST_KEPT = 4, OUTGOING = 2 };

static struct am__tile_filter filter_of(const struct am__teams *teams, int level, int child)
{
    return child == teams->own[level].own_child ? am__held_at(level) : am__held_by(level, child);
}

static size_t piece_bytes(const struct am__collective *call, int level)
{
    const struct am__tuning *tuning = &call->link->tuning;
    size_t chunk = level > call->teams->host_level ? tuning->remote_chunk
                   : level == 1 && call->zero_copy ? tuning->zero_copy_chunk
                                                   : tuning->pair_chunk;
    return am__round_to_grain(chunk / am__message_width(call, level)) * call->args.in.width;
}

size_t am__upward_init(struct am__upward *up, const struct am__collective *call,
                       const struct am__tiling *tiling)
{
    const struct am__teams *teams = call->teams;
    up->tiling = tiling;
    up->reduction = am__reduction_of(&call->args);
    up->partial_bytes = tiling->bytes / call->args.in.width * am__partial_width(&up->reduction);
    up->buffer_bytes =
        am__round_up(AM__LINE + up->partial_bytes * (size_t)teams->most_subtrees, AM__LINE);
    up->results = (struct am__tile_queue){.room = call->args.has_out ? 0 : OUTGOING};
    up->term_bytes = 0;
    size_t buffers = up->results.room;
    size_t window = WINDOW_BYTES / (size_t)call->link->desc.local_size /
                    am__max(up->buffer_bytes, AM__DESCRIPTION_BYTES);
    for (int level = teams->top, above = 0; level >= 1; level--) {
        const struct am__level *own = &teams->own[level];
        struct am__upward_level *at = &up->levels[level];
        at->piece = piece_bytes(call, level);
        up->term_bytes = am__max(
            up->term_bytes, am__round_up((size_t)own->subtree_count * sizeof *up->terms, AM__LINE));
        at->above = above;
        at->filling = NULL;
        above = own->children > 1 ? level : above;
        for (int child = 0; child < own->children; child++) {
            size_t room = child != own->own_child     ? OUTGOING
                          : level > teams->host_level ? am__max(window, LEAST_KEPT)
                                                      : LEAST_KEPT;
            at->streams[child] = (struct am__upward_stream){.queue.room = room};
            buffers += level > 1 && own->children > 1 ? room : 0;
        }
    }
    /* A tile has two buffers while it is reduced from one level's to the next's. */
    return (am__min(buffers, 2 * tiling->count) + call->args.by_subtrees) * up->buffer_bytes +
           up->term_bytes;
}

am_status am__upward_start(struct am__upward *up, struct am__collective *call, char *scratch)
{
    const struct am__teams *teams = call->teams;
    up->terms = (struct am__term *)scratch;
    up->own_partials = scratch + up->term_bytes;
    up->unused = up->own_partials + (call->args.by_subtrees ? up->buffer_bytes : 0);
    up->spare = NULL;
    for (int level = 1; level <= teams->top; level++) {
        const struct am__level *own = &teams->own[level];
        for (int child = 0; child < own->children; child++) {
            bool is_idle =
                level > 1 ? own->children == 1 : call->zero_copy && child != own->own_child;
            up->levels[level].streams[child].tile =
                is_idle ? up->tiling->count
                        : am__next_tile(up->tiling, 0, filter_of(teams, level, child));
        }
    }
    for (int child = 0; child < teams->own[1].children; child++) {
        int peer = am__leader_of_child(teams, 1, child);
        const struct am__header *header = am__header_from(&call->exchange, peer);
        if (call->args.op == AM_SCALED_SUM && !call->args.by_subtrees)
            call->reducer.factors[peer] = header->own.factor;
        if (!call->zero_copy || peer == call->link->rank)
            continue;
        AM__TRY(
            am__attach_buffer(call->link, peer, header->own.in, &call->attached[2 * (size_t)peer]));
        struct am__tile_filter read = am__held_by(1, child);
        for (size_t tile = 0; (tile = am__next_tile(up->tiling, tile, read)) < up->tiling->count;
             tile++)
            am__count_sent(call->task, peer, am__tile_range(up->tiling, call, tile).length);
    }
    if (call->args.has_out)
        am__view_of(&call->reducer.out, &call->args.out);
    return AM_OK;
}

/* NULL while the queue is full. The buffer joins the queue once it has been filled. */
static struct am__tile_buffer *take_buffer(struct am__upward *up, struct am__tile_queue *queue)
{
    if (!queue->room)
        return NULL;
    queue->room--;
    struct am__tile_buffer *buffer = up->spare ? up->spare : (struct am__tile_buffer *)up->unused;
    if (up->spare)
        up->spare = buffer->next;
    else
        up->unused += up->buffer_bytes;
    buffer->next = NULL;
    return buffer;
}

static void enqueue(struct am__tile_queue *queue, struct am__tile_buffer *buffer)
{
    *(queue->first ? &queue->last->next : &queue->first) = buffer;
    queue->last = buffer;
}

void am__upward_dequeue(struct am__upward *up, struct am__tile_queue *queue)
{
    struct am__tile_buffer *buffer = queue->first;
    queue->first = buffer->next;
    queue->room++;
    buffer->next = up->spare;
    up->spare = buffer;
}

/* The next piece of a stream. */
struct piece {
    int level, child;
    struct am__upward_stream *stream;
    struct am__route route;
    size_t offset, bytes; /* in the owner's part, or in the whole vector */
    size_t count;         /* of elements */
    size_t wide_at;       /* where it starts in each of a buffer's partials, */
    size_t wide_bytes;    /* and its length there */
    bool has_inputs;      /* and not partials */
    bool ends_tile;
};

static void find_piece(struct piece *piece, struct am__upward *up,
                       const struct am__collective *call, int level, int child)
{
    struct am__upward_stream *stream = &up->levels[level].streams[child];
    am_range range = am__tile_range(up->tiling, call, stream->tile);
    size_t width = call->args.in.width, wide = am__partial_width(&up->reduction);
    piece->level = level;
    piece->child = child;
    piece->stream = stream;
    am__route_of(&piece->route, call, &up->tiling->tiles[stream->tile]);
    piece->offset = range.start + stream->at;
    piece->bytes = am__min(range.length - stream->at, up->levels[level].piece);
    piece->count = piece->bytes / width;
    piece->wide_at = stream->at / width * wide;
    piece->wide_bytes = piece->count * wide;
    piece->has_inputs = level == 1 && !call->args.by_subtrees;
    piece->ends_tile = stream->at + piece->bytes == range.length;
}

static void pass_piece(struct am__upward *up, const struct am__teams *teams,
                       const struct piece *piece)
{
    struct am__upward_stream *stream = piece->stream;
    stream->at = piece->ends_tile ? 0 : stream->at + piece->bytes;
    if (!piece->ends_tile)
        return;
    if (piece->level > 1)
        am__upward_dequeue(up, &stream->queue);
    stream->tile =
        am__next_tile(up->tiling, stream->tile + 1, filter_of(teams, piece->level, piece->child));
}

static void find_part(struct am__layout *part, const struct am__upward *up,
                      const struct am__collective *call, const struct piece *piece)
{
    am__outgoing_part(&call->args, up->tiling->tiles[piece->stream->tile].owner, part);
}

static void view_input(struct am__view *view, const struct am__upward *up,
                       const struct am__collective *call, const struct piece *piece)
{
    struct am__layout part;
    find_part(&part, up, call, piece);
    am__view_of(view, &part);
}

static size_t chunk_bytes(const struct am__teams *teams, const struct piece *piece, int child)
{
    return piece->has_inputs
               ? piece->bytes
               : piece->wide_bytes * (size_t)teams->own[piece->level].child_subtrees[child];
}

static bool send_partials(const struct am__upward *up, struct am__link *link,
                          const struct piece *piece, int peer, size_t bytes)
{
    const char *partials = piece->stream->queue.first->values + piece->wide_at;
    if (bytes == piece->wide_bytes)
        return am__send(link, AM__COLL_DATA, peer, partials, bytes);
    char *slot = am__reserve_bytes(link, AM__COLL_DATA, peer, bytes);
    if (!slot)
        return false;
    for (size_t at = 0; at < bytes; at += piece->wide_bytes, partials += up->partial_bytes)
        memcpy(slot + at, partials, piece->wide_bytes);
    am__publish(link, AM__COLL_DATA, peer, bytes);
    return true;
}

static bool send_own_partials(const struct am__upward *up, struct am__collective *call,
                              const struct piece *piece, int peer, size_t bytes)
{
    struct am__layout part;
    find_part(&part, up, call, piece);
    char *slot = am__reserve_bytes(call->link, AM__COLL_DATA, peer, bytes);
    if (!slot || !am__make_partials(call, &part, piece->offset, piece->count, slot))
        return false;
    am__publish(call->link, AM__COLL_DATA, peer, bytes);
    return true;
}

static bool send_piece(struct am__upward *up, struct am__collective *call,
                       const struct piece *piece)
{
    const struct am__teams *teams = call->teams;
    int peer = am__holder_in_child(teams, &piece->route, piece->level, piece->child);
    size_t bytes = chunk_bytes(teams, piece, teams->own[piece->level].own_child);
    if (!bytes)
        return true;
    if (piece->has_inputs) {
        struct am__chunk_transfer transfer;
        view_input(&transfer.view, up, call, piece);
        am__set_range(&transfer, piece->offset, bytes);
        if (!am__send_chunk(call->link, AM__COLL_DATA, peer, &transfer, bytes))
            return false;
    } else if (piece->level == 1 ? !send_own_partials(up, call, piece, peer, bytes)
                                 : !send_partials(up, call->link, piece, peer, bytes)) {
        return false;
    }
    am__count_sent(call->task, peer, bytes);
    return true;
}

/* What each child has for a piece. */
struct arrivals {
    int peers[AM__MOST_TEAMMATES];
    const char *chunks[AM__MOST_TEAMMATES];
    bool in_place;
};

static bool peek_chunks(struct arrivals *from, struct am__collective *call,
                        const struct piece *piece)
{
    struct am__link *link = call->link;
    from->in_place = piece->level == 1 && call->zero_copy;
    for (int child = 0; child < call->teams->own[piece->level].children; child++) {
        int peer = from->peers[child] =
            am__holder_in_child(call->teams, &piece->route, piece->level, child);
        if (child == piece->child || from->in_place || !chunk_bytes(call->teams, piece, child))
            continue;
        if (!(from->chunks[child] = am__peek(link, AM__COLL_DATA, peer)))
            return false;
        if (am__peeked_bytes(link, AM__COLL_DATA, peer) != chunk_bytes(call->teams, piece, child))
            return am__fail_garbled(link, peer);
    }
    return true;
}

/* With zero copy, all inputs are dense, so a piece lies at the same offset in each. */
static bool find_inputs(struct arrivals *from, const struct am__upward *up,
                        struct am__collective *call, const struct piece *piece)
{
    struct am__view input;
    view_input(&input, up, call, piece);
    const char *own = am__view_piece(&input, piece->offset, piece->bytes);
    for (int child = 0; from->in_place && child < call->teams->own[1].children; child++)
        if (child != piece->child)
            from->chunks[child] =
                call->attached[2 * (size_t)from->peers[child]].base + (own - call->args.in.base);
    from->chunks[piece->child] = own ? own : call->reducer.bounce;
    return own || am__parallel_read(&call->link->parallel, &input, piece->offset, piece->bytes,
                                    call->reducer.bounce);
}

static bool find_own_partials(struct arrivals *from, const struct am__upward *up,
                              struct am__collective *call, const struct piece *piece)
{
    struct am__layout part;
    find_part(&part, up, call, piece);
    return (from->chunks[piece->child] =
                am__find_partials(call, &part, piece->offset, piece->count, up->own_partials));
}

static struct am__terms list_terms(const struct am__upward *up, const struct am__collective *call,
                                   const struct piece *piece, const struct arrivals *from)
{
    const struct am__level *own = &call->teams->own[piece->level];
    for (int i = 0; i < own->subtree_count; i++) {
        const struct am__subtree *subtree = &own->subtrees[i];
        size_t stride = subtree->child == piece->child && piece->level > 1 ? up->partial_bytes
                                                                           : piece->wide_bytes;
        up->terms[i] =
            (struct am__term){subtree->first, subtree->leaves,
                              from->chunks[subtree->child] + (size_t)subtree->index * stride,
                              piece->has_inputs ? call->reducer.factors[subtree->first] : 1};
    }
    return (struct am__terms){up->terms, own->subtree_count, piece->has_inputs};
}

/* Where the reduced tile waits; NULL if it goes to the output. */
static struct am__tile_queue *queue_after(struct am__upward *up, const struct am__collective *call,
                                          const struct piece *piece)
{
    const struct am__tile *tile = &up->tiling->tiles[piece->stream->tile];
    int above = up->levels[piece->level].above;
    if (!above)
        return call->args.has_out ? NULL : &up->results;
    int child = tile->level >= above ? call->teams->own[above].own_child : tile->child;
    return &up->levels[above].streams[child].queue;
}

static void reduce_terms(const struct am__upward *up, struct am__collective *call,
                         const struct piece *piece, struct am__terms terms)
{
    const struct am__upward_level *at = &up->levels[piece->level];
    if (at->above) {
        for (char *partial = at->filling->values + piece->wide_at; terms.count;
             partial += up->partial_bytes)
            am__parallel_reduce_subtree(&call->link->parallel, &up->reduction,
                                        am__take_subtree(&terms, &up->reduction), partial,
                                        piece->count);
        return;
    }
    char *result = at->filling ? at->filling->values + piece->stream->at
                               : am__view_piece(&call->reducer.out, piece->offset, piece->bytes);
    am__parallel_reduce_root(&call->link->parallel, &up->reduction, terms,
                             result ? result : call->reducer.bounce, piece->count);
    if (!result)
        am__parallel_write(&call->link->parallel, &call->reducer.out, piece->offset, piece->bytes,
                           call->reducer.bounce);
}

static bool reduce_piece(struct am__upward *up, struct am__collective *call,
                         const struct piece *piece)
{
    struct am__link *link = call->link;
    struct am__upward_level *at = &up->levels[piece->level];
    struct am__tile_queue *queue = queue_after(up, call, piece);
    struct arrivals from = {0};
    if ((queue && !at->filling && !(at->filling = take_buffer(up, queue))) ||
        !peek_chunks(&from, call, piece))
        return false;
    if (piece->level > 1)
        from.chunks[piece->child] = piece->stream->queue.first->values + piece->wide_at;
    else if (!(piece->has_inputs ? find_inputs : find_own_partials)(&from, up, call, piece))
        return false;
    if (from.in_place && !am__begin_read(link, call->number))
        return false;
    reduce_terms(up, call, piece, list_terms(up, call, piece, &from));
    if ((from.in_place && !am__end_read(link, call->number)) || am__has_failed_locally(&call->args))
        return false;
    for (int child = 0; child < call->teams->own[piece->level].children; child++) {
        if (child != piece->child && !from.in_place && chunk_bytes(call->teams, piece, child))
            am__release(link, AM__COLL_DATA, from.peers[child]);
        call->task->stats.bytes_received +=
            child == piece->child ? 0 : chunk_bytes(call->teams, piece, child);
    }
    if (queue && piece->ends_tile) {
        enqueue(queue, at->filling);
        at->filling = NULL;
    }
    return true;
}

/* Whether no result is due before a stream's tile, on the connections that the tile takes. */
static bool has_turn(const struct am__upward *up, const struct am__teams *teams, int level,
                     int child)
{
    const struct am__level *own = &teams->own[level];
    size_t tile = up->levels[level].streams[child].tile;
    if (!up->down || level <= teams->host_level)
        return true;
    if (child != own->own_child)
        return am__partial_comes_first(up->tiling, teams->top - level, tile,
                                       up->down->to[level][child].tile);
    for (int other = 0; other < own->children; other++)
        if (!am__partial_comes_first(up->tiling, teams->top - level, tile,
                                     up->down->from[level][other].tile))
            return false;
    return true;
}

/* Each rank sends before it reduces, and starts with the next child, so that peers get work early.
 */
bool am__upward_step(struct am__upward *up, struct am__collective *call, bool *done)
{
    const struct am__teams *teams = call->teams;
    bool moved = false;
    for (int level = 1; level <= teams->top; level++) {
        const struct am__level *own = &teams->own[level];
        for (int i = 1; i <= own->children; i++) {
            int child = (own->own_child + i) % own->children;
            const struct am__upward_stream *stream = &up->levels[level].streams[child];
            if (stream->tile < up->tiling->count && (level == 1 || stream->queue.first) &&
                has_turn(up, teams, level, child)) {
                struct piece piece;
                find_piece(&piece, up, call, level, child);
                if ((child == own->own_child ? reduce_piece : send_piece)(up, call, &piece)) {
                    pass_piece(up, teams, &piece);
                    moved = true;
                }
            }
            *done &= stream->tile == up->tiling->count;
        }
    }
    return moved;
}
