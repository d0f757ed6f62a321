/* Reductions equal the scalar oracle bit for bit, whatever the ranks, algorithm and kernels. */
#include "reduce/reduce.h"
#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/oracle.h"
#include "support/paths.h"
#include "support/placement.h"

enum { CHUNK = 128, ARENA_BYTES = 1 << 16 };

static int kernel_sets(void)
{
    int count = 0;
    while (am__kernel_set_name(count))
        count++;
    return count;
}

/* Each round gives a process the next kernel set, so neighbours run different ones. */
static void choose_kernels(struct rank *self)
{
    int sets = kernel_sets();
    CHECK(sets > 0);
    const char *name = am__kernel_set_name((self->round + self->index) % sets);
    CHECK(am__use_kernel_set(name));
    CHECK_TEXT(am_kernels(), name);
}

/* Every type and operation once. The turn cycles through kinds and lengths, and shifts with the
 * seed, so that over the sweep each pair meets each path. */
static unsigned sweep(struct rank *self, struct arena arena)
{
    static const am_kind kinds[] = {AM_ALL_REDUCE, AM_REDUCE, AM_ALL_REDUCE, AM_REDUCE_SCATTER};
    struct rng rng = {self->size * 100 + self->round * 2 + !arena.base};
    int turn = random_below(&rng, 12);
    unsigned paths = 0;
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL; dtype++) {
        for (am_op op = AM_SUM; op <= AM_MAXIMUM; op++) {
            if (!oracle_defined(dtype, op))
                continue;
            struct call_spec spec = {kinds[turn % 4], dtype, op, .arena = arena};
            int most_bytes = turn++ % 3 ? 4 * CHUNK : 24;
            if (spec.kind == AM_REDUCE_SCATTER)
                most_bytes = most_bytes / self->size + 8;
            spec.count = random_below(&rng, most_bytes) / am_dtype_size(dtype) | 1;
            spec.root = random_below(&rng, self->size);
            spec.seed = random_bits(&rng);
            /* On no rank, on all, or on every other one. */
            spec.in_place = random_below(&rng, 3) > self->index % 2;
            check_spec(self->comm, &spec);
            paths |= last_path(self->comm);
        }
    }
    return paths;
}

static void with_copies(struct rank *self)
{
    unsigned paths = sweep(self, (struct arena){0});
    check_paths(paths, self->size == 1 ? LOCAL : ONE_SHOT | TWO_SHOT | DIRECT);
}

/* Threads read one another's heap; processes need am_alloc. */
static struct arena readable_arena(struct rank *self, size_t bytes)
{
    return (struct arena){self->is_thread ? NULL : alloc_shared(self->comm, bytes), bytes};
}

static void without_copies(struct rank *self)
{
    unsigned paths = sweep(self, readable_arena(self, ARENA_BYTES));
    check_paths(paths, ZERO_COPY(TWO_SHOT | DIRECT));
}

/* Several chunks for each rank, so that slots are reused, and a last one that is short. */
static void many_chunks(struct rank *self)
{
    struct arena arenas[] = {{0}, {alloc_shared(self->comm, ARENA_BYTES), ARENA_BYTES}};
    struct rng rng = {self->size};
    for (int turn = 0; turn < 8; turn++) {
        am_kind kind = turn / 4 ? AM_REDUCE : AM_ALL_REDUCE;
        struct call_spec spec = random_spec(&rng, kind, self->size, 0);
        spec.count =
            (5 * CHUNK * self->size + random_below(&rng, CHUNK)) / am_dtype_size(spec.dtype);
        spec.in_place = turn % 2;
        spec.arena = arenas[turn / 2 % 2];
        check_spec(self->comm, &spec);
    }
}

/* Lengths that straddle every power of two, with the chunks and switch points that users get. */
static void default_settings(struct rank *self)
{
    struct arena readable = readable_arena(self, 4 << 20);
    for (int power = 0; power <= (SLOW_BUILD ? 15 : 18); power++) {
        struct call_spec spec = plain_spec(AM_ALL_REDUCE, ((size_t)1 << power) + power % 3 - 1);
        spec.in_place = power % 2;
        check_spec(self->comm, &spec);
        spec.arena = readable;
        spec.in_place = !spec.in_place;
        check_spec(self->comm, &spec);
    }
}

/* Back-to-back short calls reuse the same two lines, and pass any 16-bit counter's end. */
static void many_short_calls(struct rank *self)
{
    int64_t calls = spans_hosts() ? 5000 : 70000; /* there, each takes system calls */
    for (int64_t call = 0; call < calls; call++) {
        int64_t sum = call * (self->index + 1);
        CHECK_OK(am_all_reduce(self->comm, &sum, &sum, 1, AM_I64, AM_SUM));
        CHECK_EQUAL(sum, call * self->size * (self->size + 1) / 2);
    }
}

#define EACH_KERNEL_SET .rounds = kernel_sets(), .configure = choose_kernels

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(with_copies, .sizes = {1, SEVERAL}, EACH_KERNEL_SET,
                .options = {.chunk_bytes = CHUNK, .always_copy = true}),
        ON_BOTH(without_copies, .sizes = {SEVERAL}, EACH_KERNEL_SET, .options.chunk_bytes = CHUNK),
        ON_BOTH(many_chunks, .sizes = {SEVERAL}, .options.chunk_bytes = CHUNK),
        ON_BOTH(default_settings, .sizes = {2, 3}),
        ON_BOTH(many_short_calls, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
