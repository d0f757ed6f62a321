/* Resharding gives what the new placement holds of the whole tensor, by the cheapest collective. */
#include "support/reshard_case.h"

enum { TURNS = 80 };

#define REPLICATED ((am_placement){.kind = AM_REPLICATED})
#define PARTIAL ((am_placement){.kind = AM_PARTIAL})
#define SHARDED(...) ((am_placement){.kind = AM_SHARDED, .dim = __VA_ARGS__})

/* NULL if none is needed. */
static const char *cheapest(const struct reshard_case *change, int size)
{
    const struct side *from = &change->from, *to = &change->to;
    if (side_is(from, AM_REPLICATED) || side_is(to, AM_PARTIAL))
        return NULL;
    if (side_is(from, AM_PARTIAL))
        return side_is(to, AM_SHARDED) ? "reduce_scatter" : "all_reduce";
    if (side_is(to, AM_REPLICATED))
        return "all_gather";
    if (from->placement.dim != to->placement.dim)
        return "all_to_all";
    return memcmp(from->cut.ranges, to->cut.ranges, size * sizeof(am_range)) ? "exchange" : NULL;
}

static void run_change(struct generator *gen, const struct reshard_case *change, am_tensor in,
                       am_tensor out)
{
    const am_placement *from = &change->from.placement, *to = &change->to.placement;
    CHECK_OK(am_barrier(gen->comm));
    uint64_t before = last_stats(gen->comm).number;
    CHECK_OK(am_reshard(gen->comm, &in, *from, &out, *to));
    if (from->dim == to->dim && change->shape.lengths[from->dim] == 0)
        return; /* a length of 0 may be a forgotten one, so the ranks may compare notes */
    const char *name = cheapest(change, gen->size);
    CHECK_TEXT(last_stats(gen->comm).name, name ? name : "barrier");
    CHECK_OK(am_barrier(gen->comm));
    CHECK_EQUAL(last_stats(gen->comm).number, before + 1 + (name != NULL));
}

static void reshard(struct generator *gen)
{
    struct general_case test;
    struct reshard_case change;
    generate_reshard(gen, &test, &change);
    run_change(gen, &change, test.call.in, test.call.out);
    general_case_verify(&test);
}

static void every_pair_equals_oracle(struct rank *self)
{
    sweep(self, TURNS, reshard);
}

static void a_partial_tensor_sums_to_the_same_bits(struct rank *self)
{
    const float values[] = {-0.0f, 0.0f, 1e-45f, -3, 1e30f};
    float copy[5];
    am_tensor whole = am_vector(values, 5, AM_F32), out = am_vector(copy, 5, AM_F32), share;
    CHECK_OK(am_tensor_share(&whole, 0, NULL, self->size, self->index, &share));
    CHECK_OK(self->round ? am_reshard(self->comm, &share, SHARDED(0), &out, PARTIAL)
                         : am_reshard(self->comm, &whole, REPLICATED, &out, PARTIAL));
    CHECK_OK(am_reshard(self->comm, &out, PARTIAL, &out, REPLICATED));
    CHECK_BYTES(copy, values, sizeof values);
}

static int32_t source[64], target[64];

/* For calls that move nothing, so ranks may share the memory. */
static am_status reshard_vectors(am_comm *comm, size_t from_length, am_placement from,
                                 size_t to_length, am_placement to)
{
    am_tensor in = am_vector(source, from_length, AM_I32);
    am_tensor out = am_vector(target, to_length, AM_I32);
    return am_reshard(comm, &in, from, &out, to);
}

static void one_split_twice_needs_no_length(struct rank *self)
{
    int32_t in[2] = {self->index, 7}, out[2];
    am_tensor from = am_vector(in, 2, AM_I32), to = am_vector(out, 2, AM_I32);
    CHECK_OK(am_barrier(self->comm));
    CHECK_OK(
        am_reshard(self->comm, &from, SHARDED(0, {.granule = 2}), &to, SHARDED(0, {.granule = 2})));
    CHECK_BYTES(out, in, sizeof in);
    CHECK_TEXT(last_stats(self->comm).name, "barrier");
}

static void only_the_overlaps_move(struct rank *self)
{
    const size_t before[] = {4, 4, 4}, after[] = {5, 3, 4};
    int32_t in[4] = {0}, out[5];
    am_tensor from = am_vector(in, 4, AM_I32), to = am_vector(out, after[self->index], AM_I32);
    CHECK_OK(am_reshard(self->comm, &from, SHARDED(0, {.counts = before}), &to,
                        SHARDED(0, {.counts = after})));
    CHECK_EQUAL(last_stats(self->comm).bytes_sent, self->index == 1 ? sizeof *in : 0);
}

static void ranks_disagree_about_placements(struct rank *self)
{
    am_comm *comm = self->comm;
    bool odd = self->index == 1;
    const size_t counts[2][3] = {{1, 2, 3}, {3, 2, 1}};
    am_placement uneven = SHARDED(0, {.counts = counts[odd]});
    size_t own = counts[odd][self->index];
    am_status status = self->round == 0   ? reshard_vectors(comm, 6, PARTIAL, odd ? 2 : 6,
                                                          odd ? SHARDED(0) : REPLICATED)
                       : self->round == 1 ? reshard_vectors(comm, own, uneven, 6, REPLICATED)
                                          : reshard_vectors(comm, 2, SHARDED(0), own, uneven);
    CHECK_STATUS(status, AM_ERR_MISMATCH);
    CHECK_SAYS(comm, "%s", self->round == 0 ? "rank 1" : "split");
    CHECK_STATUS(reshard_vectors(comm, 6, REPLICATED, 6, REPLICATED), AM_ERR_MISMATCH);
}

/* The last rank holds nothing before or after, and must fail with the others all the same. */
static void a_forgotten_length(struct rank *self)
{
    const uint32_t weights[] = {1, 0, 0};
    size_t before = self->index < 2, after = 2 * weights[self->index];
    CHECK_STATUS(
        reshard_vectors(self->comm, before, SHARDED(0), after, SHARDED(0, {.weights = weights})),
        AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "set `length`");
}

static void a_bad_tensor_fails_the_ranks_that_need_it(struct rank *self)
{
    am_comm *comm = self->comm;
    size_t length = self->index == 1 ? 3 : 2;
    am_placement even = SHARDED(0, .length = 4), uneven = SHARDED(0, {.counts = (size_t[]){3, 1}});
    if (self->index == 1) {
        CHECK_STATUS(reshard_vectors(comm, length, even, 2, even), AM_ERR_ARGUMENT);
        CHECK_STATUS(reshard_vectors(comm, 4, REPLICATED, length, even), AM_ERR_ARGUMENT);
        CHECK_SAYS(comm, "reshard: out is 3 x i32, but must be 2 x i32");
    }
    check_usable(comm);
    CHECK_STATUS(reshard_vectors(comm, length, even, uneven.split.counts[self->index], uneven),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "in has a length of 3, but this rank's share of 4 is 2");
}

static void bad_arguments_on_every_rank(struct rank *self)
{
    am_comm *comm = self->comm;
    am_tensor opaque = am_vector(target, 1, AM_OPAQUE(4));
    CHECK_STATUS(reshard_vectors(comm, 2, (am_placement){0}, 2, REPLICATED), AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "`from` has no valid kind");
    CHECK_STATUS(reshard_vectors(comm, 2, SHARDED(1), 2, SHARDED(1)), AM_ERR_ARGUMENT);
    CHECK_STATUS(reshard_vectors(comm, 2, SHARDED(-1), 4, PARTIAL), AM_ERR_ARGUMENT);
    CHECK_STATUS(reshard_vectors(comm, 2, SHARDED(0, .length = 4), 3, SHARDED(0, .length = 6)),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "`from` has a length of 4, but `to` of 6");
    CHECK_STATUS(am_reshard(comm, &opaque, REPLICATED, &opaque, PARTIAL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_reshard(comm, NULL, PARTIAL, &opaque, REPLICATED), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_reshard(NULL, &opaque, PARTIAL, &opaque, PARTIAL), AM_ERR_ARGUMENT);
    check_usable(comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEPS(every_pair_equals_oracle),
        ON_THREADS(a_partial_tensor_sums_to_the_same_bits, .sizes = {3, 7}, .rounds = 2),
        ON_THREADS(one_split_twice_needs_no_length, .sizes = {3}),
        ON_THREADS(only_the_overlaps_move, .sizes = {3}),
        ON_BOTH(ranks_disagree_about_placements, .sizes = {3}, .rounds = 3),
        ON_BOTH(a_forgotten_length, .sizes = {3}),
        ON_BOTH(a_bad_tensor_fails_the_ranks_that_need_it, .sizes = {2}),
        ON_BOTH(bad_arguments_on_every_rank, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
