/* Mixed calls against the oracle, and kills in the midst of them. By default a short run;
 * SOAK_CALLS and SOAK_KILLS set the numbers. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/cpu.h"
#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"
#include "support/usage.h"

enum { CALL_JOBS = 8, KILL_JOBS = 4, MOST_CALLS_PER_ROUND = 25000 };
enum { SHORT = 600, LONG = 300 << 10, ARENA_BYTES = 16 * LONG, HEAP_SLACK = 64 << 10 };

static int calls_per_round;

struct mixer {
    am_comm *comm;
    struct rng all, own;
    struct arena shared;
};

static struct mixer mixer_for(const struct rank *self)
{
    uint64_t seed = ((uint64_t)self->round << 16) + (self->size << 8) + self->is_thread * 128 +
                    self->options.chunk_bytes / 64;
    return (struct mixer){self->comm,
                          {seed},
                          {~seed + (uint64_t)self->index},
                          {alloc_shared(self->comm, ARENA_BYTES), ARENA_BYTES}};
}

static am_status pass_message(struct mixer *mixer, size_t bytes)
{
    int rank = am_rank(mixer->comm), size = am_size(mixer->comm),
        from = random_below(&mixer->all, size);
    int to = (from + 1 + random_below(&mixer->all, size - 1)) % size;
    uint64_t seed = random_bits(&mixer->all);
    if (rank != from && rank != to)
        return AM_OK;
    struct message message =
        rank == from ? message_to(to, 0, bytes, seed) : message_from(from, 0, bytes, seed);
    am_status status = am_run(mixer->comm, &message.call);
    (status == AM_OK ? message_verify : message_verify_failed)(message);
    return status;
}

/* A call that succeeds has the oracle's bits; one that fails has kept to its output. */
static am_status make_a_call(struct mixer *mixer, int long_one_in)
{
    int most = one_in(&mixer->all, long_one_in) ? LONG >> random_below(&mixer->all, 4) : SHORT;
    if (one_in(&mixer->all, 9))
        return pass_message(mixer, (size_t)random_below(&mixer->all, most));
    struct call_spec spec =
        random_spec(&mixer->all, random_kind(&mixer->all), am_size(mixer->comm), most);
    spec.in_place = one_in(&mixer->own, 2);
    if (one_in(&mixer->all, 2) && !one_in(&mixer->own, 8))
        spec.arena = mixer->shared;
    struct contiguous_case test;
    contiguous_prepare(&test, mixer->comm, &spec);
    am_status status =
        one_in(&mixer->own, 4) ? am_wait(post(mixer->comm, &test.call)) : contiguous_run(&test);
    (status == AM_OK ? contiguous_verify : contiguous_verify_failed)(&test);
    return status;
}

static struct usage usage_of_all(const struct rank *self)
{
    harness_barrier(self);
    struct usage usage = usage_now();
    harness_barrier(self);
    return usage;
}

static void mixed_calls(struct rank *self)
{
    struct mixer mixer = mixer_for(self);
    struct usage before = {0};
    for (int call = 0; call < calls_per_round; call++) {
        if (call == calls_per_round / 2)
            before = usage_of_all(self);
        CHECK_OK(make_a_call(&mixer, 400));
    }
    struct usage after = usage_of_all(self);
    CHECK_EQUAL(after.shared_bytes, before.shared_bytes);
    if (!self->is_thread) /* others may hold a descriptor to measure with */
        CHECK_EQUAL(after.descriptors, before.descriptors);
    if (!self->is_thread && !SANITIZED)
        CHECK_BELOW(after.heap_bytes, before.heap_bytes + HEAP_SLACK);
}

static size_t last_cache_or_skip(void)
{
    if (SLOW_BUILD)
        skip_because("the oracle would take too long");
    if (am__last_cache_bytes() > 64 << 20)
        skip_because("the oracle would take too long for this machine's cache");
    return am__last_cache_bytes();
}

static void outputs_too_large_for_the_caches(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_ALL_GATHER; kind++) {
        struct call_spec spec = plain_spec(kind, last_cache_or_skip() / 8 + 3);
        check_spec(self->comm, &spec);
    }
}

static void columns_too_large_for_the_caches(struct rank *self)
{
    enum { RUN = 301, ROW = 2 * RUN };
    size_t rows = last_cache_or_skip() / ROW;
    char *in = allocate(rows * RUN), *out = allocate(rows * ROW), *expected = allocate(rows * ROW);
    fill_with_noise(expected, rows * ROW, 1);
    for (size_t row = 0; row < rows; row++)
        memcpy(in + row * RUN, expected + row * ROW + (size_t)self->index * RUN, RUN);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_GATHER, .in = am_matrix(in, rows, RUN, AM_U8),
                                     .out = am_matrix(out, rows, ROW, AM_U8), .dim = 1)));
    CHECK_BYTES(out, expected, rows * ROW);
    free(in);
    free(out);
    free(expected);
}

static void killed_at_a_random_moment(struct rank *self)
{
    struct usage before = usage_now();
    join(self);
    struct mixer mixer = mixer_for(self);
    int victim = random_below(&mixer.all, self->size);
    harness_barrier(self);
    if (self->index == victim)
        become_victim_of_signal(self, SIGKILL, random_below(&mixer.own, 20000) * 1e-6);
    am_status status;
    while ((status = make_a_call(&mixer, 10)) == AM_OK)
        continue;
    double noticed = now();
    CHECK_STATUS(status, AM_ERR_DEAD);
    CHECK_BELOW(noticed - event_time(), 1);
    CHECK_SAYS(self->comm, "rank %d", victim);
    harness_barrier(self);
    leave(self);
    struct usage after = usage_now();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.shared_bytes, before.shared_bytes);
}

static int share_of(const char *setting, long usual, int parts)
{
    const char *text = getenv(setting);
    char *end = NULL;
    long total = text ? strtol(text, &end, 10) : usual;
    if (total < 1 || total > INT32_MAX || (end && *end)) {
        fprintf(stderr, "%s needs a positive number, not \"%s\"\n", setting, text);
        exit(2);
    }
    return (int)((total + parts - 1) / parts);
}

int main(void)
{
    int calls = share_of("SOAK_CALLS", SLOW_BUILD ? 2000 : 16000, CALL_JOBS);
    int kills = share_of("SOAK_KILLS", 8, KILL_JOBS);
    int rounds = (calls + MOST_CALLS_PER_ROUND - 1) / MOST_CALLS_PER_ROUND;
    calls_per_round = (calls + rounds - 1) / rounds;
    printf("%ld calls and %d kills\n", (long)CALL_JOBS * rounds * calls_per_round,
           KILL_JOBS * kills);
    const struct CMUnitTest tests[] = {
        ON_BOTH(mixed_calls, .sizes = {2, 3}, .rounds = rounds),
        ON_BOTH(mixed_calls, .sizes = {2}, .rounds = rounds, .options.chunk_bytes = 512),
        ON_PROCESSES(mixed_calls, .sizes = {2, 4}, .rounds = rounds, .options.chunk_bytes = 1024),
        ON_BOTH(outputs_too_large_for_the_caches, .sizes = {2}),
        ON_BOTH(columns_too_large_for_the_caches, .sizes = {2}),
        ON_PROCESSES(killed_at_a_random_moment, .sizes = {2, 3, 4, 5}, .rounds = kills,
                     .unjoined = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
