/* The option parallel_for: what it is given, and who has it. The sweeps check the results. */
#include <stdlib.h>

#include "support/device.h"
#include "support/sweep.h"

enum {
    THREADS = 4,
    CHUNK = 256,
    COUNT_EACH = 48 * THREADS * CHUNK / sizeof(float),
    LONG_COUNT = 300007, /* for chunks of the default size */
    UNWRITTEN = 0xA5
};

/* Ranks that are threads share their options, and each makes its own calls. */
static _Thread_local int loops;
static _Thread_local bool skips_pieces;
static int context;

/* A test double, which counts its calls and can leave the work undone. */
static void watched_parallel_for(int count, am_piece_function *piece, void *work, void *given)
{
    CHECK(given == &context && count >= 2 && count <= THREADS);
    loops++;
    while (count-- && !skips_pieces)
        piece(count, work);
}

#define WATCHED \
    .parallel_threads = THREADS, .parallel_for = watched_parallel_for, .parallel_context = &context

static int loops_in(am_comm *comm, am_kind kind, size_t count)
{
    struct call_spec spec = plain_spec(kind, count);
    loops = 0;
    check_spec(comm, &spec);
    return loops;
}

static am_tensor every(int step, void *data, size_t count)
{
    am_tensor tensor = am_vector(data, count, AM_F32);
    tensor.strides[0] = step;
    return tensor;
}

/* Whatever writes to an output does so in a piece, so without them nothing is written. */
static void check_all_is_in_pieces(struct rank *self, am_kind kind, int step)
{
    size_t all = (size_t)self->size * COUNT_EACH, bytes = all * (size_t)step * sizeof(float);
    unsigned char *in = memset(allocate(bytes), 0, bytes),
                  *out = memset(allocate(bytes), UNWRITTEN, bytes);
    bool reduces = kind == AM_ALL_REDUCE || kind == AM_REDUCE || kind == AM_REDUCE_SCATTER;
    am_call *call = CALL(kind, .op = reduces ? AM_SUM : 0,
                         .in = every(step, in, kind == AM_ALL_GATHER ? COUNT_EACH : all),
                         .out = every(step, out, kind == AM_REDUCE_SCATTER ? COUNT_EACH : all));
    if (kind == AM_SEND) {
        call->kind = self->index == 0 ? AM_SEND : AM_RECV;
        call->peer = 1 - self->index;
    }
    describe("%s of every %d", am_kind_name(kind), step);
    loops = 0;
    skips_pieces = true;
    CHECK_OK(am_run(self->comm, call));
    skips_pieces = false;
    CHECK(loops > 0 || (call->kind == AM_SEND && last_stats(self->comm).zero_copy));
    for (size_t at = 0; at < bytes; at++)
        CHECK_EQUAL(out[at], UNWRITTEN);
    free(in);
    free(out);
}

static void large_calls_do_all_their_work_in_pieces(struct rank *self)
{
    const am_kind kinds[] = {AM_ALL_REDUCE, AM_REDUCE,     AM_REDUCE_SCATTER,
                             AM_ALL_GATHER, AM_ALL_TO_ALL, AM_BROADCAST,
                             AM_SEND};
    for (int i = 0; i < COUNT(kinds); i++)
        for (int step = 1; step <= 2 && (kinds[i] != AM_SEND || self->size == 2); step++)
            check_all_is_in_pieces(self, kinds[i], step);
}

static void form_teams(struct rank *self)
{
    (void)self;
    CHECK(setenv("ALLMESH_DOMAIN_RANKS", "2", 1) == 0);
    CHECK(setenv("ALLMESH_ALGORITHM", "hierarchical", 1) == 0);
}

/* With many threads, a strided tile is longer than the buffer that serves one thread. */
static void teams_spread_long_tiles(struct rank *self)
{
    enum { LENGTH = 1 << 21 };
    float *values = allocate(2 * sizeof(float) * LENGTH);
    for (size_t i = 0; i < 2 * (size_t)LENGTH; i++)
        values[i] = (float)(i % 1001);
    am_tensor even = every(2, values, LENGTH);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, .op = AM_MEAN, .in = even, .out = even)));
    CHECK_TEXT(last_stats(self->comm).algorithm, "hierarchical");
    CHECK(loops > 0);
    for (size_t i = 0; i < 2 * (size_t)LENGTH; i++)
        CHECK(values[i] == (float)(i % 1001));
    free(values);
}

static void use_a_device(struct rank *self)
{
    (void)self;
    hidden_device_register();
}

static void device_memory_is_never_spread(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec spec = plain_spec(kind, COUNT_EACH);
        check_spec_on_device(self->comm, &spec);
        CHECK_EQUAL(loops, 0);
    }
}

static void only_large_calls_are_spread(struct rank *self)
{
    CHECK_EQUAL(loops_in(self->comm, AM_ALL_REDUCE, 4096), 0);
    CHECK(loops_in(self->comm, AM_ALL_REDUCE, LONG_COUNT) > 0);
}

static void splits_and_shrinks_inherit_it(struct rank *self)
{
    am_comm *reversed = split(self->comm, 0, -self->index);
    CHECK(loops_in(reversed, AM_ALL_REDUCE, COUNT_EACH) > 0);
    harness_barrier(self);
    am_comm *shrunk = shrink_without(reversed, 0, 60);
    CHECK(loops_in(shrunk, AM_ALL_REDUCE, COUNT_EACH) > 0);
    am_comm_destroy(shrunk);
    am_comm_destroy(reversed);
}

static void take_it_from_rank_0(struct rank *self)
{
    if (self->index == 0)
        self->options.parallel_threads = 1;
}

/* Its chunks are then too small to spread, apart from those of zero copy. */
static void rank_0_need_not_have_it(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, LONG_COUNT);
    spec.arena.bytes = 4 * sizeof(float) * LONG_COUNT;
    spec.arena.base = alloc_shared(self->comm, spec.arena.bytes);
    check_spec(self->comm, &spec);
    CHECK_EQUAL(loops > 0, self->index > 0);
}

static void a_group_passes_it_on(struct rank *self)
{
    (void)self;
    static float values[2][COUNT_EACH];
    am_options options = {sizeof options, .chunk_bytes = CHUNK, WATCHED};
    am_mesh mesh = {sizeof mesh, .tp = 2};
    am_group *group;
    CHECK_OK(am_group_create(
        &(am_group_config){sizeof(am_group_config), .mesh = &mesh, .options = &options}, &group));
    for (size_t i = 0; i < COUNT_EACH; i++)
        values[0][i] = values[1][i] = (float)i;
    am_tensor tensors[] = {every(1, values[0], COUNT_EACH), every(1, values[1], COUNT_EACH)};
    CHECK_OK(am_group_call(group, AM_AXIS_TP, CALL(AM_ALL_REDUCE, .op = AM_SUM), tensors, NULL));
    CHECK(loops > 0);
    for (size_t i = 0; i < COUNT_EACH; i++)
        CHECK(values[0][i] == 2 * (float)i && values[1][i] == 2 * (float)i);
    am_group_destroy(group);
}

/* The pool's workers flush subnormals to zero. */
static void the_workers_float_mode_changes_no_bit(struct rank *self)
{
    uint32_t *bits = allocate(COUNT_EACH * sizeof *bits);
    for (uint32_t i = 0; i < COUNT_EACH; i++)
        bits[i] = i;
    CHECK_OK(am_all_reduce(self->comm, bits, bits, COUNT_EACH, AM_F32, AM_SUM));
    for (uint32_t i = 0; i < COUNT_EACH; i++)
        CHECK_EQUAL(bits[i], i * (uint32_t)self->size);
    free(bits);
}

static void the_function_and_its_threads_go_together(void **state)
{
    (void)state;
    am_comm *comm;
    am_options options = {sizeof options, .size = 1, .parallel_threads = 4};
    CHECK_STATUS(am_comm_init(&options, &comm), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "parallel_threads is 4, but parallel_for is NULL");
    options.parallel_for = watched_parallel_for;
    for (options.parallel_threads = -1; options.parallel_threads <= 0; options.parallel_threads++) {
        CHECK_STATUS(am_comm_init_threads(1, &options, &comm), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "with parallel_for must be 1 or more");
    }
}

#define SMALL_CHUNKS .options = {.chunk_bytes = CHUNK, WATCHED}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(large_calls_do_all_their_work_in_pieces, .sizes = {1, 2, 3}, SMALL_CHUNKS),
        ON_BOTH(large_calls_do_all_their_work_in_pieces, .sizes = {4}, SMALL_CHUNKS,
                .configure = form_teams),
        ON_THREADS(teams_spread_long_tiles, .sizes = {4}, .options = {WATCHED},
                   .configure = form_teams),
        ON_BOTH(device_memory_is_never_spread, .sizes = {1, 2}, SMALL_CHUNKS,
                .configure = use_a_device),
        ON_BOTH(only_large_calls_are_spread, .sizes = {2}, .options = {WATCHED}),
        ON_BOTH(splits_and_shrinks_inherit_it, .sizes = {3}, SMALL_CHUNKS),
        ON_PROCESSES(rank_0_need_not_have_it, .sizes = {2}, .options = {WATCHED},
                     .configure = take_it_from_rank_0),
        ON_THREADS(a_group_passes_it_on, .sizes = {1}),
        ON_BOTH(the_workers_float_mode_changes_no_bit, .sizes = {2, 3},
                .options.chunk_bytes = CHUNK, .configure = give_ranks_a_pool),
        cmocka_unit_test(the_function_and_its_threads_go_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
