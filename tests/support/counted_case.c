#include "support/counted_case.h"

#include <stdlib.h>

enum { GUARD = 64, WIDEST_GAP = 5 };

/* What all ranks draw alike. Lengths are in blocks. */
struct plan {
    uint64_t seed;
    int longest;
    bool is_symmetric; /* each two ranks of an exchange send each other equally much */
};

static bool scatters(am_kind kind)
{
    return kind == AM_SCATTER || kind == AM_EXCHANGE;
}

static uint64_t seed_of(const struct counted_case *test, const struct plan *plan, int sender,
                        int receiver)
{
    return plan->seed + (uint64_t)(sender * MOST_RANKS + (scatters(test->kind) ? receiver : 0));
}

static size_t length_of(const struct counted_case *test, const struct plan *plan, int sender,
                        int receiver)
{
    if ((test->kind == AM_SCATTER && sender != test->root) ||
        (test->kind == AM_GATHER && receiver != test->root))
        return 0;
    bool swaps = plan->is_symmetric && test->kind == AM_EXCHANGE && sender > receiver;
    struct rng rng = {swaps ? seed_of(test, plan, receiver, sender)
                            : seed_of(test, plan, sender, receiver)};
    return one_in(&rng, 4) ? 0 : (size_t)random_below(&rng, plan->longest + 1);
}

/* Gives the pieces their displacements, and returns the bytes that they span. */
static size_t lay_out(struct generator *gen, const struct counted_case *test,
                      struct counted_side *side, bool may_be_spread)
{
    size_t block = am_dtype_block(test->dtype), end = 0;
    side->is_packed = !may_be_spread || gen->turn % 3 == 1 || one_in(&gen->own, 4);
    bool is_reversed = !side->is_packed && one_in(&gen->own, 2);
    bool has_gaps = !side->is_packed && !one_in(&gen->own, 4);
    int first = side->is_packed || one_in(&gen->own, 2) ? 0 : random_below(&gen->own, gen->size);
    for (int i = 0; i < gen->size; i++) {
        int rank = (first + (is_reversed ? gen->size - i : i)) % gen->size;
        end += has_gaps ? block * (size_t)random_below(&gen->own, WIDEST_GAP) : 0;
        side->displacements[rank] = side->counts[rank] ? end : SIZE_MAX;
        end += side->counts[rank];
    }
    return end / block * am_dtype_size(test->dtype);
}

static size_t bytes_of(const struct counted_case *test, size_t elements)
{
    return elements / am_dtype_block(test->dtype) * am_dtype_size(test->dtype);
}

static size_t offset_of(const struct counted_case *test, const struct counted_side *side, int rank)
{
    return (size_t)(side->data - test->region) +
           (side->counts[rank] ? bytes_of(test, side->displacements[rank]) : 0);
}

/* A buffer with a single piece has it under this rank's number. */
static void count_pieces(const struct generator *gen, struct counted_case *test,
                         const struct plan *plan)
{
    size_t block = am_dtype_block(test->dtype);
    int rank = gen->rank;
    for (int peer = 0; peer < gen->size; peer++) {
        if (scatters(test->kind) || peer == rank)
            test->in.counts[peer] =
                block * length_of(test, plan, rank, scatters(test->kind) ? peer : test->root);
        if (test->kind != AM_SCATTER || peer == rank)
            test->out.counts[peer] =
                block * length_of(test, plan, test->kind == AM_SCATTER ? test->root : peer, rank);
    }
}

static void place_buffers(struct generator *gen, struct counted_case *test, const struct plan *plan)
{
    size_t in_bytes = lay_out(gen, test, &test->in, scatters(test->kind));
    size_t out_bytes = lay_out(gen, test, &test->out, test->kind != AM_SCATTER);
    size_t in = GUARD + (size_t)random_below(&gen->own, GUARD), out = in + in_bytes + GUARD;
    test->bytes = out + out_bytes + GUARD;
    test->on_heap = gen->arena.bytes < test->bytes;
    test->region = test->on_heap ? allocate(test->bytes) : gen->arena.base;
    test->in.data = test->region + in;
    test->out.data = test->region + out;

    bool has_both = test->kind == AM_EXCHANGE
                        ? plan->is_symmetric
                        : test->kind == AM_ALL_GATHER || gen->rank == test->root;
    bool in_place = has_both && one_in(&gen->own, 3);
    if (in_place && test->kind == AM_EXCHANGE)
        test->in = test->out;
    else if (in_place && test->kind == AM_SCATTER)
        test->out.data = test->region + offset_of(test, &test->in, gen->rank);
    else if (in_place)
        test->in.data = test->region + offset_of(test, &test->out, gen->rank);
    test->is_general = test->in.is_packed && test->out.is_packed &&
                       !(in_place && test->kind == AM_EXCHANGE) && one_in(&gen->own, 3);
}

void counted_prepare(struct generator *gen, struct counted_case *test)
{
    static const am_kind kinds[] = {AM_ALL_GATHER, AM_ALL_GATHER, AM_GATHER,
                                    AM_SCATTER,    AM_EXCHANGE,   AM_EXCHANGE};
    *test = (struct counted_case){.comm = gen->comm};
    test->kind = kinds[random_below(&gen->all, COUNT(kinds))];
    test->root = random_below(&gen->all, gen->size);
    am_op op;
    random_type(&gen->all, test->kind, &test->dtype, &op);
    struct plan plan = {.seed = random_bits(&gen->all)};
    plan.is_symmetric = one_in(&gen->all, 2);
    plan.longest =
        one_in(&gen->all, 3) ? 3 : 1 + 2 * gen->bytes / gen->size / (int)am_dtype_size(test->dtype);
    describe("turn %d: %s with counts of up to %d blocks of %s, root %d", gen->turn,
             am_kind_name(test->kind), plan.longest, am_dtype_name(test->dtype), test->root);
    count_pieces(gen, test, &plan);
    place_buffers(gen, test, &plan);

    fill_with_noise(test->region, test->bytes, random_bits(&gen->own));
    for (int peer = 0; peer < gen->size; peer++)
        fill_with_noise(test->region + offset_of(test, &test->in, peer),
                        bytes_of(test, test->in.counts[peer]),
                        seed_of(test, &plan, gen->rank, peer));
    test->expected = memcpy(allocate(test->bytes), test->region, test->bytes);
    for (int peer = 0; peer < gen->size; peer++)
        fill_with_noise(
            test->expected + offset_of(test, &test->out, peer),
            bytes_of(test, test->out.counts[peer]),
            seed_of(test, &plan, test->kind == AM_SCATTER ? test->root : peer, gen->rank));
}

static am_tensor vector_of(const struct counted_case *test, const struct counted_side *side)
{
    size_t total = 0;
    for (int rank = 0; rank < am_size(test->comm); rank++)
        total += side->counts[rank];
    return am_vector(side->data, total, test->dtype);
}

static const size_t *displacements_of(const struct counted_side *side)
{
    return side->is_packed ? NULL : side->displacements;
}

am_status counted_run(const struct counted_case *test)
{
    am_comm *comm = test->comm;
    const struct counted_side *in = &test->in, *out = &test->out;
    const struct counted_side *whole = scatters(test->kind) ? in : out;
    int rank = am_rank(comm), root = test->root;
    if (test->is_general)
        return am_run(comm,
                      CALL(test->kind, .in = vector_of(test, in), .out = vector_of(test, out),
                           .root = root, .split.counts = whole->counts, .send_counts = in->counts));
    const size_t *roots_counts = rank == root ? whole->counts : NULL;
    switch (test->kind) {
    case AM_ALL_GATHER:
        return am_all_gatherv(comm, in->data, in->counts[rank], out->data, out->counts,
                              displacements_of(out), test->dtype);
    case AM_GATHER:
        return am_gatherv(comm, in->data, in->counts[rank], rank == root ? out->data : NULL,
                          roots_counts, displacements_of(out), test->dtype, root);
    case AM_SCATTER:
        return am_scatterv(comm, rank == root ? in->data : NULL, roots_counts, displacements_of(in),
                           out->data, out->counts[rank], test->dtype, root);
    default:
        return am_all_to_allv(comm, in->data, in->counts, displacements_of(in), out->data,
                              out->counts, displacements_of(out), test->dtype);
    }
}

void counted_verify(struct counted_case *test)
{
    CHECK_BYTES(test->region, test->expected, test->bytes);
    if (test->on_heap)
        free(test->region);
    free(test->expected);
}

void counted_verify_failed(struct counted_case *test)
{
    for (int rank = 0; rank < am_size(test->comm); rank++) {
        size_t offset = offset_of(test, &test->out, rank);
        memcpy(test->expected + offset, test->region + offset,
               bytes_of(test, test->out.counts[rank]));
    }
    counted_verify(test);
}
