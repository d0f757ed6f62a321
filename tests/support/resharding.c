#include "support/resharding.h"

static void roll_side(struct draw *draw, struct side *side, struct shape shape, int dim)
{
    roll_cut(&draw->all, &side->cut, shape, dim, draw->size);
    side->placement.dim = dim;
    side->placement.split = side->cut.split;
}

/* Ten cases in turn: the nine pairs of kinds, and two splits of one dimension. */
static void roll_change(struct draw *draw, struct change *change)
{
    int pair = draw->turn % 10;
    bool one_dim = pair == 9;
    change->from.placement.kind = one_dim ? AM_SHARDED : AM_REPLICATED + pair / 3;
    change->to.placement.kind = one_dim ? AM_SHARDED : AM_REPLICATED + pair % 3;
    bool sums = side_is(&change->from, AM_PARTIAL) || side_is(&change->to, AM_PARTIAL);
    am_op unused;
    struct shape shape = draw_shape(draw, sums ? AM_ALL_REDUCE : AM_SCATTER, 2 - one_dim, &unused);
    int dim = roll(&draw->all, shape.ndim);
    roll_side(draw, &change->from, shape, dim);
    roll_side(draw, &change->to, shape,
              one_dim ? dim : (dim + 1 + roll(&draw->all, shape.ndim - 1)) % shape.ndim);
    if (one_dim && !change->from.cut.split.counts && !change->to.cut.split.counts)
        (one_in(&draw->own, 2) ? &change->from : &change->to)->placement.length =
            shape.lengths[dim] * shape_unit(shape, dim);
    change->shape = shape;
    change->seed = roll_bits(&draw->all);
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
static struct array input_of(const struct change *change, int rank)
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

static struct array expected_of(const struct change *change, int rank, int size)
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

void scene_reshard(struct draw *draw, struct scene *scene, struct change *change)
{
    *scene = (struct scene){0};
    *change = (struct change){0};
    roll_change(draw, change);
    const struct side *from = &change->from, *to = &change->to;
    struct array input = held(from, input_of(change, draw->rank), draw->rank);
    struct array result = expected_of(change, draw->rank, draw->size);
    if ((side_is(from, AM_SHARDED) && side_is(to, AM_SHARDED)) || !one_in(&draw->own, 3)) {
        scene_input(draw, scene, input);
        scene_output(draw, scene, result);
        return;
    }
    scene->first = draw_canvas(draw, change->shape);
    am_tensor whole = scene->first.view;
    scene->call.in = narrow(whole, from->placement.dim, own_range(from, change->shape, draw->rank));
    scene->call.out = narrow(whole, to->placement.dim, own_range(to, change->shape, draw->rank));
    canvas_fill(&scene->first, scene->call.in, input);
    canvas_expect(&scene->first, scene->call.out, result);
}
