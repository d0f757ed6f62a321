#include "support/general_case.h"

static void open_case(struct generator *gen, struct general_case *test, am_kind kind, am_op op)
{
    int root = random_below(&gen->all, gen->size);
    *test = (struct general_case){
        .call = *CALL(kind, op, .root = root, .factor = factor_of(gen->rank))};
}

void general_case_input(struct generator *gen, struct general_case *test, struct array input)
{
    test->first = generate_tensor(gen, input.shape);
    test->call.in = test->first.view;
    guarded_fill(&test->first, test->call.in, input);
}

void general_case_output(struct generator *gen, struct general_case *test, struct array result)
{
    test->second = generate_tensor(gen, result.shape);
    test->call.out = test->second.view;
    guarded_expect(&test->second, test->call.out, result);
}

/* `in_place` is the part of the input that may take the result. */
static void place_output_or(struct generator *gen, struct general_case *test, struct array result,
                            am_tensor in_place)
{
    if (!one_in(&gen->own, 3)) {
        general_case_output(gen, test, result);
        return;
    }
    test->call.out = in_place;
    guarded_expect(&test->first, in_place, result);
}

static bool receives(const struct generator *gen, const struct general_case *test)
{
    return !kind_has_root(test->call.kind) || gen->rank == test->call.root;
}

void generate_reduce(struct generator *gen, struct general_case *test)
{
    am_op op;
    am_kind kind = one_in(&gen->all, 3) ? AM_REDUCE : AM_ALL_REDUCE;
    struct shape shape = generate_shape(gen, kind, 0, &op);
    open_case(gen, test, kind, op);
    uint64_t seed = random_bits(&gen->all);
    general_case_input(gen, test, array_input(shape, op, seed, gen->rank));
    if (receives(gen, test))
        place_output_or(gen, test, array_reduction(shape, op, seed, gen->size), test->call.in);
}

/* Only the root's split counts, so other ranks may leave theirs out. */
static void choose_cut(struct generator *gen, struct general_case *test, struct shape shape)
{
    test->call.dim = random_below(&gen->all, shape.ndim);
    random_split(&gen->all, &test->cut, shape, test->call.dim, gen->size);
    if (receives(gen, test) || one_in(&gen->own, 2))
        test->call.split = test->cut.split;
}

void generate_gather(struct generator *gen, struct general_case *test)
{
    am_op op;
    am_kind kind = one_in(&gen->all, 3) ? AM_GATHER : AM_ALL_GATHER;
    struct shape shape = generate_shape(gen, kind, 1, &op);
    open_case(gen, test, kind, op);
    choose_cut(gen, test, shape);
    uint64_t seed = random_bits(&gen->all);
    int dim = test->call.dim;
    am_range own = test->cut.ranges[gen->rank];
    struct array input = array_cut(array_input(shape, op, seed, 0), dim, own);
    if (receives(gen, test) && one_in(&gen->own, 3)) {
        test->first = generate_tensor(gen, shape);
        test->call.out = test->first.view;
        test->call.in = narrow(test->call.out, dim, own);
        guarded_fill(&test->first, test->call.in, input);
        guarded_expect(&test->first, test->call.out, array_input(shape, op, seed, 0));
    } else {
        general_case_input(gen, test, input);
        if (receives(gen, test))
            general_case_output(gen, test, array_input(shape, op, seed, 0));
    }
}

static void scatter_kind(struct generator *gen, struct general_case *test, am_kind kind)
{
    am_op op;
    struct shape shape = generate_shape(gen, kind, 1, &op);
    open_case(gen, test, kind, op);
    choose_cut(gen, test, shape);
    uint64_t seed = random_bits(&gen->all);
    am_range own = test->cut.ranges[gen->rank];
    struct array whole = op ? array_reduction(shape, op, seed, gen->size)
                            : array_input(shape, op, seed, test->call.root);
    struct array result = array_cut(whole, test->call.dim, own);
    if (op || gen->rank == test->call.root) {
        general_case_input(gen, test, array_input(shape, op, seed, gen->rank));
        place_output_or(gen, test, result, narrow(test->call.in, test->call.dim, own));
    } else {
        general_case_output(gen, test, result);
    }
}

void generate_scatter(struct generator *gen, struct general_case *test)
{
    scatter_kind(gen, test, AM_SCATTER);
}

void generate_reduce_scatter(struct generator *gen, struct general_case *test)
{
    scatter_kind(gen, test, AM_REDUCE_SCATTER);
}

/* The ranks hold one tensor cut along concat_dim, and end up with it cut along dim. */
void generate_all_to_all_across(struct generator *gen, struct general_case *test)
{
    am_op op;
    struct shape shape = generate_shape(gen, AM_ALL_TO_ALL, 2, &op);
    open_case(gen, test, AM_ALL_TO_ALL, op);
    choose_cut(gen, test, shape);
    int dim = test->call.dim,
        other = (dim + 1 + random_below(&gen->all, shape.ndim - 1)) % shape.ndim;
    random_split(&gen->all, &test->concat, shape, other, gen->size);
    test->call.concat_dim = other;
    test->call.concat_split = test->concat.split;
    uint64_t seed = random_bits(&gen->all);
    general_case_input(
        gen, test,
        array_cut(array_input(shape, op, seed, 0), other, test->concat.ranges[gen->rank]));
    general_case_output(
        gen, test, array_cut(array_input(shape, op, seed, 0), dim, test->cut.ranges[gen->rank]));
}

void generate_all_to_all_along(struct generator *gen, struct general_case *test)
{
    am_op op;
    struct shape shape = generate_shape(gen, AM_ALL_TO_ALL, 1, &op);
    open_case(gen, test, AM_ALL_TO_ALL, op);
    int dim = test->call.dim = test->call.concat_dim = random_below(&gen->all, shape.ndim);
    if (one_in(&gen->all, 2)) /* even shares, which alone work in place, are otherwise rare */
        shape.lengths[dim] = (shape.lengths[dim] / gen->size + 1) * gen->size;
    random_split(&gen->all, &test->cut, shape, dim, gen->size);
    test->call.split = test->cut.split;
    uint64_t seed = random_bits(&gen->all);
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < gen->size; rank++)
        parts[rank] =
            array_cut(array_input(shape, op, seed, rank), dim, test->cut.ranges[gen->rank]);
    general_case_input(gen, test, array_input(shape, op, seed, gen->rank));
    /* One rank that works in place makes all copy, so in some turns none does. */
    if (split_is_even(&test->cut, gen->size) && !one_in(&gen->all, 3))
        place_output_or(gen, test, array_join(parts, gen->size, dim), test->call.in);
    else
        general_case_output(gen, test, array_join(parts, gen->size, dim));
}

/* The root gives two tensors, the same one twice, or just one of them. */
void generate_broadcast(struct generator *gen, struct general_case *test)
{
    am_op op;
    struct shape shape = generate_shape(gen, AM_BROADCAST, 0, &op);
    open_case(gen, test, AM_BROADCAST, op);
    uint64_t seed = random_bits(&gen->all);
    int root = test->call.root;
    if (gen->rank == root)
        general_case_input(gen, test, array_input(shape, op, seed, root));
    if (gen->rank != root) {
        general_case_output(gen, test, array_input(shape, op, seed, root));
    } else if (one_in(&gen->own, 2)) {
        place_output_or(gen, test, array_input(shape, op, seed, root), test->call.in);
    } else if (one_in(&gen->own, 2)) {
        test->call.out = test->call.in;
        test->call.in = (am_tensor){0};
    }
}

void general_case_verify(struct general_case *test)
{
    if (test->checks_lengths)
        CHECK_BYTES(test->told, test->lengths, sizeof test->told);
    guarded_verify(&test->first);
    guarded_verify(&test->second);
}

void general_case_verify_failed(struct general_case *test)
{
    bool in_place = !test->second.region && test->call.out.data;
    guarded_ignore_view(in_place ? &test->first : &test->second);
    test->checks_lengths = false;
    general_case_verify(test);
}
