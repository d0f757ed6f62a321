#include "coll/variable_counts.h"

#include "coll/given_parts.h"

static am_status check_header(const struct am__collective *call, int rank)
{
    const struct am__header *header = am__header_from(&call->exchange, rank);
    const struct am__coll_args *args = &call->args;
    const char *end = am__payload_of(header, header->word, true, args->size);
    bool tabled = am__has_table(header->word);
    bool sound =
        am__slot_bytes(header) >= (size_t)(end - (const char *)header) &&
        (!args->ragged || (!(header->word & AM__SHORT) && tabled == args->traits->scatters));
    for (int i = 1; sound && tabled && i < args->size; i++)
        sound = header->ends[i - 1] <= header->ends[i];
    return sound ? AM_OK : am__fail(AM_ERR_FORMAT, "rank %d's header is garbled", rank);
}

static void append_piece(struct am__text *text, const struct am__coll_args *args, size_t length)
{
    am_tensor piece = args->agreed;
    piece.shape[args->free_dim] = length * am__args_unit(args, args->free_dim);
    am__append_tensor(text, &piece);
}

static am_status check_against_root(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    const struct am__header *root = am__header_from(&call->exchange, args->root);
    for (int rank = 0; rank < args->size; rank++) {
        size_t length = am__header_from(&call->exchange, rank)->own.length;
        size_t share =
            am__has_table(root->word) ? am__tabled_share(root, rank).length : root->own.length;
        if (length == share)
            continue;
        struct am__text text = {0};
        append_piece(&text, args, length);
        am__append(&text, ", but rank %d, the root, has a share of ", args->root);
        append_piece(&text, args, share);
        return am__fail(AM_ERR_MISMATCH, "rank %d passed %s for it", rank, text.chars);
    }
    return AM_OK;
}

static size_t length_between(const struct am__collective *call, int sender, int receiver)
{
    const struct am__header *header = am__header_from(&call->exchange, sender);
    return call->args.traits->scatters ? am__tabled_share(header, receiver).length
                                       : header->own.length;
}

static size_t length_due(const struct am__collective *call, int receiver)
{
    size_t total = 0;
    for (int sender = 0; sender < call->args.size; sender++)
        if (__builtin_add_overflow(total, length_between(call, sender, receiver), &total))
            return SIZE_MAX;
    return total;
}

static am_status fail_for_room(const struct am__coll_args *args, int rank, size_t due,
                               size_t capacity)
{
    size_t unit = am__args_unit(args, args->free_dim);
    return am__fail(AM_ERR_CAPACITY,
                    "rank %d is due a length of %zu along dim %d, but its out has %zu", rank,
                    due * unit, args->free_dim, capacity * unit);
}

static am_status check_room(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    size_t due = 0;
    for (int rank = 0; rank < args->size; rank++) {
        size_t capacity = am__header_from(&call->exchange, rank)->own.capacity;
        if (rank == 0 || args->traits->scatters)
            due = length_due(call, rank);
        if (due > capacity)
            return fail_for_room(args, rank, due, capacity);
    }
    return AM_OK;
}

uint64_t am__hash_of_expected(const struct am__coll_args *args)
{
    if (!args->parts)
        return 0;
    uint64_t hash = 0;
    for (int rank = 0; rank < args->size; rank++)
        hash = am__fold(hash, args->receive_ranges[rank].length);
    return hash | 1;
}

static bool gets_what_it_expects(const struct am__collective *call, int receiver)
{
    uint64_t expected = am__header_from(&call->exchange, receiver)->own.length, hash = 0;
    for (int sender = 0; expected && sender < call->args.size; sender++)
        hash = am__fold(hash, length_between(call, sender, receiver));
    return !expected || expected == (hash | 1);
}

/* A rank that is sent other lengths than it expects keeps that as its error, for the explanation.
 */
static void compare_with_expected(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    for (int rank = 0; rank < args->size && call->task->status == AM_OK; rank++) {
        size_t sent = args->receive_ranges[rank].length * am__args_unit(args, 0);
        if (sent != args->parts->recv_counts[rank])
            am__task_set_error(call->task,
                               am__fail(AM_ERR_MISMATCH,
                                        "recv_counts[%d] is %zu, but rank %d sends it %zu", rank,
                                        args->parts->recv_counts[rank], rank, sent));
    }
}

static am_status fail_for_counts(struct am__collective *call)
{
    call->needs_explaining = true;
    return AM_ERR_MISMATCH;
}

size_t am__place_received_parts(struct am__collective *call)
{
    struct am__coll_args *args = &call->args;
    if (args->parts) {
        compare_with_expected(call);
        return call->task->status == AM_OK ? 0 : SIZE_MAX;
    }
    size_t *recv_counts = call->task->call.recv_counts, end = 0;
    for (int rank = 0; rank < args->size; rank++) {
        am_range *range = &args->receive_ranges[rank];
        range->start = end;
        if (__builtin_add_overflow(end, range->length, &end))
            end = SIZE_MAX;
        if (recv_counts)
            recv_counts[rank] = range->length * am__args_unit(args, args->free_dim);
    }
    return end;
}

void am__post_room(struct am__collective *call, size_t due)
{
    struct am__header *header = am__header_slot(&call->exchange);
    size_t capacity = call->args.out.shape[call->args.free_dim];
    header->word = call->task->status != AM_OK ? AM__MISMATCHED | AM__STAYS
                   : due <= capacity           ? AM__LATER_EXCHANGE | AM__HAS_ROOM | AM__STAYS
                                               : AM__LATER_EXCHANGE;
    header->own = (struct am__rank_args){.length = due, .capacity = capacity};
    am__exchange_post(&call->exchange, sizeof *header, NULL);
}

am_status am__check_exchanged_room(struct am__collective *call)
{
    uint64_t word = call->exchange.word;
    if (am__signature_of(word) == AM__MISMATCHED)
        return fail_for_counts(call);
    for (int rank = 0; !(word & AM__HAS_ROOM) && rank < call->args.size; rank++) {
        const struct am__header *header = am__header_from(&call->exchange, rank);
        if (am__slot_bytes(header) == sizeof *header && !(header->word & AM__HAS_ROOM))
            return fail_for_room(&call->args, rank, header->own.length, header->own.capacity);
    }
    AM__CHECK_FORMAT(word == (AM__LATER_EXCHANGE | AM__HAS_ROOM | AM__STAYS),
                     "the ranks' headers are garbled");
    return AM_OK;
}

am_status am__resolve_counts(struct am__collective *call)
{
    struct am__coll_args *args = &call->args;
    for (int rank = 0; call->link->remote && rank < args->size; rank++)
        AM__TRY(check_header(call, rank));
    if (!args->ragged)
        return check_against_root(call);
    for (int rank = 0; rank < args->size; rank++)
        args->receive_ranges[rank].length = length_between(call, rank, args->rank);
    am__place_received_parts(call);
    for (int rank = 0; args->traits->scatters && rank < args->size; rank++)
        if (!gets_what_it_expects(call, rank))
            return fail_for_counts(call);
    return check_room(call);
}
