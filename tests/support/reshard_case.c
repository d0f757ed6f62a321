#include "support/reshard_case.h"

static void random_side(struct generator *gen, struct side *side, struct shape shape, int dim)
{
    random_split(&gen->all, &side->cut, shape, dim, gen->size);
    side->placement.dim = dim;
    side->placement.split = side->cut.split;
}

/* Ten cases in turn: the nine pairs of kinds, and two splits of one dimension. */
static void random_resharding(struct generator *gen, struct reshard_case *change)
{
    int pair = gen->turn % 10;
    bool one_dim = pair == 9;
    change->from.placement.kind = one_dim ? AM_SHARDED : AM_REPLICATED + pair / 3;
    change->to.placement.kind = one_dim ? AM_SHARDED : AM_REPLICATED + pair % 3;
    bool sums = side_is(&change->from, AM_PARTIAL) || side_is(&change->to, AM_PARTIAL);
    am_op unused;
    struct shape shape =
        generate_shape(gen, sums ? AM_ALL_REDUCE : AM_SCATTER, 2 - one_dim, &unused);
    int dim = random_below(&gen->all, shape.ndim);
    random_side(gen, &change->from, shape, dim);
    random_side(gen, &change->to, shape,
                one_dim ? dim : (dim + 1 + random_below(&gen->all, shape.ndim - 1)) % shape.ndim);
    if (one_dim && !change->from.cut.split.counts && !change->to.cut.split.counts)
        (one_in(&gen->own, 2) ? &change->from : &change->to)->placement.length =
            shape.lengths[dim] * shape_unit(shape, dim);
    change->shape = shape;
    change->seed = random_bits(&gen->all);
}

static am_range own_range(const struct side *side, struct shape shape, int rank)
{
    return side_is(side, AM_SHARDED) ? side->cut.ranges[rank]
                                     : (am_range){0, shape.lengths[side->placement.dim]};
}

static struct array held(const struct side *side, struct array whole, int rank)
{
    return array_cut(whole, side->placement.dim, own_range(side, whole.shape, rank));
}

/* The input of `rank`, or for a tensor that is not partial the whole of it. */
static struct array input_of(const struct reshard_case *change, int rank)
{
    bool partial = side_is(&change->from, AM_PARTIAL);
    return array_input(change->shape, partial ? AM_SUM : 0, change->seed, partial ? rank : 0);
}

/* Zero, or for floats -0. */
static struct array zeros(struct shape shape)
{
    size_t width = am_dtype_size(shape.dtype), count = shape_blocks(shape);
    struct array array = {shape, allocate(count * width)};
    for (size_t i = 1; shape.dtype <= AM_F8_E5M2 && i <= count; i++)
        array.data[i * width - 1] = (char)0x80;
    return array;
}

static struct array expected_of(const struct reshard_case *change, int rank, int size)
{
    const struct side *from = &change->from, *to = &change->to;
    if (!side_is(to, AM_PARTIAL) && side_is(from, AM_PARTIAL))
        return held(to, array_reduction(change->shape, AM_SUM, change->seed, size), rank);
    if (!side_is(to, AM_PARTIAL) || side_is(from, AM_PARTIAL))
        return held(to, input_of(change, rank), rank);
    if (side_is(from, AM_REPLICATED))
        return rank == 0 ? input_of(change, rank) : zeros(change->shape);
    struct array parts[MOST_RANKS];
    for (int owner = 0; owner < size; owner++)
        parts[owner] =
            held(from, owner == rank ? input_of(change, rank) : zeros(change->shape), owner);
    return array_join(parts, size, from->placement.dim);
}

void generate_reshard(struct generator *gen, struct general_case *test, struct reshard_case *change)
{
    *test = (struct general_case){0};
    *change = (struct reshard_case){0};
    random_resharding(gen, change);
    const struct side *from = &change->from, *to = &change->to;
    struct array input = held(from, input_of(change, gen->rank), gen->rank);
    struct array result = expected_of(change, gen->rank, gen->size);
    if ((side_is(from, AM_SHARDED) && side_is(to, AM_SHARDED)) || !one_in(&gen->own, 3)) {
        general_case_input(gen, test, input);
        general_case_output(gen, test, result);
        return;
    }
    test->first = generate_tensor(gen, change->shape);
    am_tensor whole = test->first.view;
    test->call.in = narrow(whole, from->placement.dim, own_range(from, change->shape, gen->rank));
    test->call.out = narrow(whole, to->placement.dim, own_range(to, change->shape, gen->rank));
    guarded_fill(&test->first, test->call.in, input);
    guarded_expect(&test->first, test->call.out, result);
}
