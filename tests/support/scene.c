#include "support/scene.h"

static void open_scene(struct draw *draw, struct scene *scene, am_kind kind, am_op op)
{
    int root = roll(&draw->all, draw->size);
    *scene = (struct scene){.call = *CALL(kind, op, .root = root, .factor = factor_of(draw->rank))};
}

void scene_input(struct draw *draw, struct scene *scene, struct array input)
{
    scene->first = draw_canvas(draw, input.shape);
    scene->call.in = scene->first.view;
    canvas_fill(&scene->first, scene->call.in, input);
}

void scene_output(struct draw *draw, struct scene *scene, struct array result)
{
    scene->second = draw_canvas(draw, result.shape);
    scene->call.out = scene->second.view;
    canvas_expect(&scene->second, scene->call.out, result);
}

/* `in_place` is the part of the input that may take the result. */
static void place_output_or(struct draw *draw, struct scene *scene, struct array result,
                            am_tensor in_place)
{
    if (!one_in(&draw->own, 3)) {
        scene_output(draw, scene, result);
        return;
    }
    scene->call.out = in_place;
    canvas_expect(&scene->first, in_place, result);
}

static bool receives(const struct draw *draw, const struct scene *scene)
{
    return !kind_has_root(scene->call.kind) || draw->rank == scene->call.root;
}

void scene_reduce(struct draw *draw, struct scene *scene)
{
    am_op op;
    am_kind kind = one_in(&draw->all, 3) ? AM_REDUCE : AM_ALL_REDUCE;
    struct shape shape = draw_shape(draw, kind, 0, &op);
    open_scene(draw, scene, kind, op);
    uint64_t seed = roll_bits(&draw->all);
    scene_input(draw, scene, array_input(shape, op, seed, draw->rank));
    if (receives(draw, scene))
        place_output_or(draw, scene, array_reduction(shape, op, seed, draw->size), scene->call.in);
}

/* Only the root's split counts, so other ranks may leave theirs out. */
static void choose_cut(struct draw *draw, struct scene *scene, struct shape shape)
{
    scene->call.dim = roll(&draw->all, shape.ndim);
    roll_cut(&draw->all, &scene->cut, shape, scene->call.dim, draw->size);
    if (receives(draw, scene) || one_in(&draw->own, 2))
        scene->call.split = scene->cut.split;
}

void scene_gather(struct draw *draw, struct scene *scene)
{
    am_op op;
    am_kind kind = one_in(&draw->all, 3) ? AM_GATHER : AM_ALL_GATHER;
    struct shape shape = draw_shape(draw, kind, 1, &op);
    open_scene(draw, scene, kind, op);
    choose_cut(draw, scene, shape);
    uint64_t seed = roll_bits(&draw->all);
    int dim = scene->call.dim;
    am_range own = scene->cut.ranges[draw->rank];
    struct array input = array_cut(array_input(shape, op, seed, 0), dim, own);
    if (receives(draw, scene) && one_in(&draw->own, 3)) {
        scene->first = draw_canvas(draw, shape);
        scene->call.out = scene->first.view;
        scene->call.in = narrow(scene->call.out, dim, own);
        canvas_fill(&scene->first, scene->call.in, input);
        canvas_expect(&scene->first, scene->call.out, array_input(shape, op, seed, 0));
    } else {
        scene_input(draw, scene, input);
        if (receives(draw, scene))
            scene_output(draw, scene, array_input(shape, op, seed, 0));
    }
}

static void scatter_kind(struct draw *draw, struct scene *scene, am_kind kind)
{
    am_op op;
    struct shape shape = draw_shape(draw, kind, 1, &op);
    open_scene(draw, scene, kind, op);
    choose_cut(draw, scene, shape);
    uint64_t seed = roll_bits(&draw->all);
    am_range own = scene->cut.ranges[draw->rank];
    struct array whole = op ? array_reduction(shape, op, seed, draw->size)
                            : array_input(shape, op, seed, scene->call.root);
    struct array result = array_cut(whole, scene->call.dim, own);
    if (op || draw->rank == scene->call.root) {
        scene_input(draw, scene, array_input(shape, op, seed, draw->rank));
        place_output_or(draw, scene, result, narrow(scene->call.in, scene->call.dim, own));
    } else {
        scene_output(draw, scene, result);
    }
}

void scene_scatter(struct draw *draw, struct scene *scene)
{
    scatter_kind(draw, scene, AM_SCATTER);
}

void scene_reduce_scatter(struct draw *draw, struct scene *scene)
{
    scatter_kind(draw, scene, AM_REDUCE_SCATTER);
}

/* The ranks hold one tensor cut along concat_dim, and end up with it cut along dim. */
void scene_all_to_all_across(struct draw *draw, struct scene *scene)
{
    am_op op;
    struct shape shape = draw_shape(draw, AM_ALL_TO_ALL, 2, &op);
    open_scene(draw, scene, AM_ALL_TO_ALL, op);
    choose_cut(draw, scene, shape);
    int dim = scene->call.dim, other = (dim + 1 + roll(&draw->all, shape.ndim - 1)) % shape.ndim;
    roll_cut(&draw->all, &scene->concat, shape, other, draw->size);
    scene->call.concat_dim = other;
    scene->call.concat_split = scene->concat.split;
    uint64_t seed = roll_bits(&draw->all);
    scene_input(
        draw, scene,
        array_cut(array_input(shape, op, seed, 0), other, scene->concat.ranges[draw->rank]));
    scene_output(draw, scene,
                 array_cut(array_input(shape, op, seed, 0), dim, scene->cut.ranges[draw->rank]));
}

void scene_all_to_all_along(struct draw *draw, struct scene *scene)
{
    am_op op;
    struct shape shape = draw_shape(draw, AM_ALL_TO_ALL, 1, &op);
    open_scene(draw, scene, AM_ALL_TO_ALL, op);
    int dim = scene->call.dim = scene->call.concat_dim = roll(&draw->all, shape.ndim);
    if (one_in(&draw->all, 2)) /* even shares, which alone work in place, are otherwise rare */
        shape.lengths[dim] = (shape.lengths[dim] / draw->size + 1) * draw->size;
    roll_cut(&draw->all, &scene->cut, shape, dim, draw->size);
    scene->call.split = scene->cut.split;
    uint64_t seed = roll_bits(&draw->all);
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < draw->size; rank++)
        parts[rank] =
            array_cut(array_input(shape, op, seed, rank), dim, scene->cut.ranges[draw->rank]);
    scene_input(draw, scene, array_input(shape, op, seed, draw->rank));
    /* One rank that works in place makes all copy, so in some turns none does. */
    if (cut_is_even(&scene->cut, draw->size) && !one_in(&draw->all, 3))
        place_output_or(draw, scene, array_join(parts, draw->size, dim), scene->call.in);
    else
        scene_output(draw, scene, array_join(parts, draw->size, dim));
}

/* The root gives two tensors, the same one twice, or just one of them. */
void scene_broadcast(struct draw *draw, struct scene *scene)
{
    am_op op;
    struct shape shape = draw_shape(draw, AM_BROADCAST, 0, &op);
    open_scene(draw, scene, AM_BROADCAST, op);
    uint64_t seed = roll_bits(&draw->all);
    int root = scene->call.root;
    if (draw->rank == root)
        scene_input(draw, scene, array_input(shape, op, seed, root));
    if (draw->rank != root) {
        scene_output(draw, scene, array_input(shape, op, seed, root));
    } else if (one_in(&draw->own, 2)) {
        place_output_or(draw, scene, array_input(shape, op, seed, root), scene->call.in);
    } else if (one_in(&draw->own, 2)) {
        scene->call.out = scene->call.in;
        scene->call.in = (am_tensor){0};
    }
}

void scene_verify(struct scene *scene)
{
    if (scene->checks_lengths)
        CHECK_BYTES(scene->told, scene->lengths, sizeof scene->told);
    canvas_verify(&scene->first);
    canvas_verify(&scene->second);
}

void scene_verify_failed(struct scene *scene)
{
    bool in_place = !scene->second.region && scene->call.out.data;
    canvas_excuse(in_place ? &scene->first : &scene->second);
    scene->checks_lengths = false;
    scene_verify(scene);
}
