/* Cases in which only the senders know the lengths. */
#include "support/general_case.h"

static size_t random_capacity(struct generator *gen, size_t needed, bool too_small)
{
    if (too_small)
        return one_in(&gen->own, 2) ? needed - 1 : (size_t)random_below(&gen->own, (int)needed);
    return needed + (one_in(&gen->own, 2) ? 0 : random_below(&gen->own, 4));
}

/* `parts` is what each sender has for this rank. Spare capacity must stay untouched, and after a
 * shortfall all of the output must. */
static void expect_parts(struct generator *gen, struct general_case *test, struct array *parts,
                         bool receives)
{
    am_call *call = &test->call;
    for (int rank = 0; rank < gen->size; rank++) {
        struct shape part = parts[rank].shape;
        test->lengths[rank] = part.lengths[call->dim] * shape_unit(part, call->dim);
        test->told[rank] = SIZE_MAX;
    }
    struct array result = array_join(parts, gen->size, call->dim);
    size_t needed = result.shape.lengths[call->dim];
    size_t capacity =
        random_capacity(gen, needed, test->falls_short && gen->rank == test->short_rank);
    struct guarded_tensor *out = &test->second;
    *out = generate_tensor(gen, with_length(result.shape, call->dim, capacity));
    am_range filled = {0, receives && !test->falls_short ? needed : 0};
    guarded_expect(out, narrow(out->view, call->dim, filled), array_cut(result, call->dim, filled));
    call->out = receives ? out->view : (am_tensor){0};
    call->recv_counts = one_in(&gen->own, 5) ? NULL : test->told;
    test->checks_lengths = receives && call->recv_counts;
}

void generate_ragged_gather(struct generator *gen, struct general_case *test)
{
    am_op op;
    struct split_case cut;
    am_kind kind = one_in(&gen->all, 2) ? AM_GATHER : AM_ALL_GATHER;
    struct shape shape = generate_shape(gen, kind, 1, &op);
    int dim = random_below(&gen->all, shape.ndim), root = random_below(&gen->all, gen->size);
    random_split(&gen->all, &cut, shape, dim, gen->size);
    uint64_t seed = random_bits(&gen->all);
    *test = (struct general_case){.call = *CALL(kind, .root = root, .dim = dim, .ragged = true),
                                  .falls_short = one_in(&gen->all, 5) && shape.lengths[dim],
                                  .short_rank = root};
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < gen->size; rank++)
        parts[rank] = array_cut(array_input(shape, op, seed, 0), dim, cut.ranges[rank]);
    general_case_input(gen, test,
                       array_cut(array_input(shape, op, seed, 0), dim, cut.ranges[gen->rank]));
    expect_parts(gen, test, parts, kind == AM_ALL_GATHER || gen->rank == root);
}

/* Budgets differ between calls, but always hold a row. */
static size_t random_budget(struct rng *rng, struct shape shape)
{
    size_t row = shape_blocks(with_length(shape, 0, 1)) * am_dtype_size(shape.dtype);
    return one_in(rng, 2) ? 0 : row + random_below(rng, 300);
}

void generate_exchange(struct generator *gen, struct general_case *test)
{
    am_op op;
    struct shape shape = generate_shape(gen, AM_EXCHANGE, 1, &op);
    int unlucky = random_below(&gen->all, gen->size);
    bool may_fall_short = one_in(&gen->all, 5);
    uint64_t seed = random_bits(&gen->all);
    *test =
        (struct general_case){.call = *CALL(AM_EXCHANGE, .budget = random_budget(&gen->all, shape),
                                            .send_counts = test->cut.counts),
                              .short_rank = unlucky};
    struct array parts[MOST_RANKS];
    for (int rank = 0; rank < gen->size; rank++) {
        size_t rows =
            one_in(&gen->all, 5) ? 0 : random_below(&gen->all, 2 * (int)shape.lengths[0] + 1);
        struct shape sent = with_length(shape, 0, rows);
        struct split_case other, *cut = rank == gen->rank ? &test->cut : &other;
        random_split(&gen->all, cut, sent, 0, gen->size);
        parts[rank] = array_cut(array_input(sent, op, seed, rank), 0, cut->ranges[gen->rank]);
        test->falls_short |= may_fall_short && cut->counts[unlucky];
        if (rank == gen->rank)
            general_case_input(gen, test, array_input(sent, op, seed, rank));
    }
    expect_parts(gen, test, parts, true);
}
