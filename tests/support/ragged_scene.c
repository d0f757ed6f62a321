/* Scenes in which only the senders know the lengths. */
#include "support/scene.h"

static size_t roll_capacity(struct draw *draw, size_t needed, bool too_small)
{
    if (too_small)
        return one_in(&draw->own, 2) ? needed - 1 : (size_t)roll(&draw->own, (int)needed);
    return needed + (one_in(&draw->own, 2) ? 0 : roll(&draw->own, 4));
}

/* `parts` is what each sender has for this rank. Spare capacity must stay untouched, and after a
 * shortfall all of the output must. */
static void expect_parts(struct draw *draw, struct scene *scene, struct array *parts, bool receives)
{
    am_call *call = &scene->call;
    for (int rank = 0; rank < draw->size; rank++) {
        struct shape part = parts[rank].shape;
        scene->lengths[rank] = part.lengths[call->dim] * shape_unit(part, call->dim);
        scene->told[rank] = SIZE_MAX;
    }
    struct array result = array_join(parts, draw->size, call->dim);
    size_t needed = result.shape.lengths[call->dim];
    size_t capacity =
        roll_capacity(draw, needed, scene->falls_short && draw->rank == scene->short_rank);
    struct canvas *out = &scene->second;
    *out = draw_canvas(draw, with_length(result.shape, call->dim, capacity));
    am_range filled = {0, receives && !scene->falls_short ? needed : 0};
    canvas_expect(out, narrow(out->view, call->dim, filled), array_cut(result, call->dim, filled));
    call->out = receives ? out->view : (am_tensor){0};
    call->recv_counts = one_in(&draw->own, 5) ? NULL : scene->told;
    scene->checks_lengths = receives && call->recv_counts;
}

void scene_ragged_gather(struct draw *draw, struct scene *scene)
{
    am_op op;
    struct cut cut;
    am_kind kind = one_in(&draw->all, 2) ? AM_GATHER : AM_ALL_GATHER;
    struct shape shape = draw_shape(draw, kind, 1, &op);
    int dim = roll(&draw->all, shape.ndim), root = roll(&draw->all, draw->size);
    roll_cut(&draw->all, &cut, shape, dim, draw->size);
    uint64_t seed = roll_bits(&draw->all);
    *scene = (struct scene){.call = *CALL(kind, .root = root, .dim = dim, .ragged = true),
                            .falls_short = one_in(&draw->all, 5) && shape.lengths[dim],
                            .short_rank = root};
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < draw->size; rank++)
        parts[rank] = array_cut(array_input(shape, op, seed, 0), dim, cut.ranges[rank]);
    scene_input(draw, scene,
                array_cut(array_input(shape, op, seed, 0), dim, cut.ranges[draw->rank]));
    expect_parts(draw, scene, parts, kind == AM_ALL_GATHER || draw->rank == root);
}

/* Budgets differ between calls, but always hold a row. */
static size_t roll_budget(struct dice *dice, struct shape shape)
{
    size_t row = shape_blocks(with_length(shape, 0, 1)) * am_dtype_size(shape.dtype);
    return one_in(dice, 2) ? 0 : row + roll(dice, 300);
}

void scene_exchange(struct draw *draw, struct scene *scene)
{
    am_op op;
    struct shape shape = draw_shape(draw, AM_EXCHANGE, 1, &op);
    int unlucky = roll(&draw->all, draw->size);
    bool may_fall_short = one_in(&draw->all, 5);
    uint64_t seed = roll_bits(&draw->all);
    *scene = (struct scene){.call = *CALL(AM_EXCHANGE, .budget = roll_budget(&draw->all, shape),
                                          .send_counts = scene->cut.counts),
                            .short_rank = unlucky};
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < draw->size; rank++) {
        size_t rows = one_in(&draw->all, 5) ? 0 : roll(&draw->all, 2 * (int)shape.lengths[0] + 1);
        struct shape sent = with_length(shape, 0, rows);
        struct cut other, *cut = rank == draw->rank ? &scene->cut : &other;
        roll_cut(&draw->all, cut, sent, 0, draw->size);
        parts[rank] = array_cut(array_input(sent, op, seed, rank), 0, cut->ranges[draw->rank]);
        scene->falls_short |= may_fall_short && cut->counts[unlucky];
        if (rank == draw->rank)
            scene_input(draw, scene, array_input(sent, op, seed, rank));
    }
    expect_parts(draw, scene, parts, true);
}
