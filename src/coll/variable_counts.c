#include "coll/variable_counts.h"

#include "coll/header_post.h"

static am_status check_header(const struct am__engine *all, int rank)
{
    const struct am__header *header = all->peers[rank].header;
    size_t table = am__table_of(&all->args, rank);
    bool sound = am__slot_bytes(header) >= sizeof *header + table;
    for (int i = 1; sound && table && i < all->args.size; i++)
        sound = header->ends[i - 1] <= header->ends[i];
    return sound ? AM_OK : am__fail(AM_ERR_FORMAT, "rank %d's header is garbled", rank);
}

static void append_piece(struct am__text *text, const struct am__coll_args *args, size_t length)
{
    am_tensor piece = args->agreed;
    piece.shape[args->free_dim] = length * am__args_unit(args, args->free_dim);
    am__append_tensor(text, &piece);
}

static am_status check_against_root(const struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    for (int rank = 0; rank < args->size; rank++) {
        size_t length = all->peers[rank].header->terms.length;
        size_t share = am__tabled_share(all->peers[args->root].header, rank).length;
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

static size_t length_between(const struct am__engine *all, int sender, int receiver)
{
    const struct am__header *header = all->peers[sender].header;
    return all->args.traits->scatters ? am__tabled_share(header, receiver).length
                                      : header->terms.length;
}

static size_t length_due(const struct am__engine *all, int receiver)
{
    size_t total = 0;
    for (int sender = 0; sender < all->args.size; sender++)
        if (__builtin_add_overflow(total, length_between(all, sender, receiver), &total))
            return SIZE_MAX;
    return total;
}

static am_status check_room(const struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    size_t unit = am__args_unit(args, args->free_dim), due = 0;
    for (int rank = 0; rank < args->size; rank++) {
        size_t capacity = all->peers[rank].header->terms.capacity;
        if (rank == 0 || args->traits->scatters)
            due = length_due(all, rank);
        if (due > capacity)
            return am__fail(AM_ERR_CAPACITY,
                            "rank %d is due a length of %zu along dim %d, but its out has %zu",
                            rank, due * unit, args->free_dim, capacity * unit);
    }
    return AM_OK;
}

am_status am__resolve_counts(struct am__engine *all)
{
    struct am__coll_args *args = &all->args;
    for (int rank = 0; all->link->remote && rank < args->size; rank++)
        AM__TRY(check_header(all, rank));
    if (!args->ragged)
        return check_against_root(all);
    size_t *told = all->task->call.recv_counts, start = 0;
    for (int rank = 0; rank < args->size; rank++) {
        args->gathers[rank] = (am_range){start, length_between(all, rank, args->rank)};
        start += args->gathers[rank].length;
        if (told)
            told[rank] = args->gathers[rank].length * am__args_unit(args, args->free_dim);
    }
    return check_room(all);
}
