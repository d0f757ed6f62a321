/* Calls that only move data keep every bit, and calls of all kinds can follow one another. */
#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/paths.h"

enum { ARENA_BYTES = 1 << 16 };

static unsigned sweep(struct rank *self, am_kind kind, struct arena arena)
{
    struct rng rng = {self->size * 100 + kind};
    unsigned paths = 0;
    for (int turn = 0; turn < 12; turn++) {
        struct call_spec spec = random_spec(&rng, kind, self->size, 700);
        if (turn < 2) /* neither end of the range is left to chance */
            spec = plain_spec(kind, turn ? 173 : 1);
        spec.in_place = random_below(&rng, 3) > self->index % 2 && turn >= 2;
        spec.arena = arena;
        check_spec(self->comm, &spec);
        paths |= last_path(self->comm);
    }
    return paths;
}

static void sweep_kinds(struct rank *self, struct arena arena, unsigned wanted)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++)
        if (!kind_reduces(kind))
            check_paths(sweep(self, kind, arena), wanted);
}

static void with_copies(struct rank *self)
{
    sweep_kinds(self, (struct arena){0}, self->size == 1 ? LOCAL : ONE_SHOT | DIRECT);
}

static void without_copies(struct rank *self)
{
    char *memory = self->is_thread ? NULL : alloc_shared(self->comm, ARENA_BYTES);
    sweep_kinds(self, (struct arena){memory, ARENA_BYTES}, ZERO_COPY(DIRECT));
}

static void default_settings(struct rank *self)
{
    static const size_t counts[] = {0, 1, 13, 1025, SLOW_BUILD ? 17001 : 100003};
    struct arena shared = {alloc_shared(self->comm, 4 << 20), 4 << 20};
    for (int i = 0; i < COUNT(counts); i++) {
        check_every_kind(self->comm, counts[i], (struct arena){0});
        check_every_kind(self->comm, counts[i], shared);
    }
}

/* Ranks differ in placement and pace, and refill the arena as soon as a call returns. */
static void mixed_calls(struct rank *self)
{
    struct arena shared = {alloc_shared(self->comm, ARENA_BYTES), ARENA_BYTES};
    struct rng all = {self->size}, own = {self->index + 100};
    for (int turn = 0; turn < (SLOW_BUILD ? 150 : 400); turn++) {
        struct call_spec spec = random_spec(&all, random_kind(&all), self->size, 600);
        spec.in_place = one_in(&own, 2);
        if (!one_in(&own, 2 * self->size))
            spec.arena = shared;
        if (one_in(&own, 50))
            pause_for(1e-3);
        check_spec(self->comm, &spec);
    }
}

static void empty_buffers_may_be_null(struct rank *self)
{
    CHECK_OK(am_all_reduce(self->comm, NULL, NULL, 0, AM_F32, AM_SUM));
    CHECK_OK(am_reduce_scatter(self->comm, NULL, NULL, 0, AM_F32, AM_SUM));
    CHECK_OK(am_all_gather(self->comm, NULL, NULL, 0, AM_F32));
    CHECK_OK(am_all_to_all(self->comm, NULL, NULL, 0, AM_F32));
    CHECK_OK(am_broadcast(self->comm, NULL, 0, AM_F32, 0));
    check_usable(self->comm);
}

static void barrier_waits_for_the_last_rank(struct rank *self)
{
    if (self->index == self->round) {
        pause_for(0.02);
        set_event_time(now());
    }
    CHECK_OK(am_barrier(self->comm));
    double passed = now();
    CHECK(passed >= event_time());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(with_copies, .sizes = {1, SEVERAL},
                .options = {.chunk_bytes = 128, .always_copy = true}),
        ON_BOTH(without_copies, .sizes = {SEVERAL}, .options.chunk_bytes = 128),
        ON_BOTH(default_settings, .sizes = {2, 3}),
        ON_BOTH(mixed_calls, .sizes = {2, 3, 5}, .options.chunk_bytes = 64),
        ON_BOTH(mixed_calls, .sizes = {2, 4}, .options = {.chunk_bytes = 100, .spin = AM_NO_SPIN}),
        ON_BOTH(empty_buffers_may_be_null, .sizes = {1, 3}),
        ON_BOTH(barrier_waits_for_the_last_rank, .sizes = {3, 9}, .rounds = 3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
