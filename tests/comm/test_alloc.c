/* am_alloc: memory that peers read where it lies. */
#include <stdlib.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/usage.h"

enum { BYTES = 1 << 20, LONG = 20000 };

static struct arena alloc_arena(am_comm *comm)
{
    return (struct arena){alloc_shared(comm, BYTES), BYTES};
}

/* It cannot for a rank that is alone on its host, or for an input that teams take inline. */
static bool uses_zero_copy_where_it_can(const am_comm *comm)
{
    am_stats stats = last_stats(comm);
    int local_ranks = 0;
    for (int rank = 0; rank < am_size(comm); rank++)
        local_ranks += strcmp(am_comm_link(comm, rank), "memory") == 0;
    bool is_inline =
        strcmp(stats.algorithm, "doubling") == 0 || strcmp(stats.algorithm, "tree") == 0;
    return stats.zero_copy == (local_ranks > 1 && !is_inline);
}

/* Runs and checks a long all-reduce. */
static bool saves_the_copy(am_comm *comm, struct arena arena)
{
    static _Thread_local uint64_t seed; /* new data each time, so that a stale mapping shows */
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, LONG);
    spec.arena = arena;
    spec.seed = seed++;
    check_spec(comm, &spec);
    return uses_zero_copy_where_it_can(comm);
}

/* Twice, so that the second may be the first's memory again. */
static void zeroed_aligned_and_of_any_size(struct rank *self)
{
    size_t bytes = self->index * 70001;
    char *zeros = allocate(bytes);
    for (int turn = 0; turn < 2; turn++) {
        void *memory = NULL;
        CHECK_OK(am_alloc(self->comm, bytes, &memory));
        CHECK_EQUAL((uintptr_t)memory % sysconf(_SC_PAGESIZE), 0);
        CHECK_BYTES(memory, zeros, bytes);
        fill_with_noise(memory, bytes, 1);
        harness_barrier(self);
        am_free(self->comm, memory);
    }
    am_free(self->comm, NULL);
    free(zeros);
}

static void serves_split_communicators(struct rank *self)
{
    am_comm *earlier = split(self->comm, self->index % 2, -self->index);
    struct arena arena = alloc_arena(self->comm);
    am_comm *later = split(self->comm, 0, -self->index), *nested = split(later, self->index / 2, 0);
    CHECK(saves_the_copy(self->comm, arena));
    CHECK(saves_the_copy(earlier, arena));
    CHECK(saves_the_copy(later, arena));
    CHECK(saves_the_copy(nested, arena));

    struct arena of_group = alloc_arena(earlier);
    CHECK(saves_the_copy(earlier, of_group));
    check_every_kind(self->comm, LONG, of_group); /* where some peers have never seen it */
    am_comm_destroy(nested);
    am_comm_destroy(later);
    am_comm_destroy(earlier);
}

static void mixes_with_other_memory(struct rank *self)
{
    struct arena arenas[] = {alloc_arena(self->comm), alloc_arena(self->comm), {0}};
    CHECK(saves_the_copy(self->comm, arenas[self->index % 2]));
    saves_the_copy(self->comm, arenas[2]);
    CHECK_EQUAL(last_stats(self->comm).zero_copy, self->is_thread);
    check_every_kind(self->comm, LONG, arenas[self->index % 3]);
}

/* Each rank frees a block at another turn, while its peers' halves of that block stay in use. */
static void freed_at_different_times(struct rank *self)
{
    struct arena oldest = alloc_arena(self->comm);
    for (int turn = 0; turn < self->size; turn++) {
        if (turn == self->index)
            am_free(self->comm, oldest.base);
        struct arena newest = alloc_arena(self->comm);
        CHECK(saves_the_copy(self->comm, turn < self->index ? oldest : newest));
        am_free(self->comm, newest.base);
    }
}

static void many_blocks_at_once(struct rank *self)
{
    enum { BLOCKS = 300, LENGTH = 1024 };
    int32_t *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = alloc_shared(self->comm, LENGTH * sizeof(int32_t));
        blocks[i][LENGTH - 1] = i;
    }
    for (int i = 0; i < BLOCKS; i++) {
        CHECK_OK(am_all_reduce(self->comm, blocks[i], blocks[i], LENGTH, AM_I32, AM_SUM));
        CHECK(uses_zero_copy_where_it_can(self->comm));
        CHECK_EQUAL(blocks[i][LENGTH - 1], i * self->size);
    }
}

/* A peer may let go of a freed block late, but not hoard them. */
static void freed_blocks_do_not_pile_up(struct rank *self)
{
    struct usage before = usage_now();
    for (int turn = 0; turn < 100; turn++) {
        void *memory = alloc_shared(self->comm, BYTES);
        CHECK_OK(am_broadcast(self->comm, memory, LONG, AM_U8, turn % self->size));
        am_free(self->comm, memory);
    }
    struct usage after = usage_now();
    CHECK_BELOW(after.shared_bytes, before.shared_bytes + 4 * self->size * BYTES);
    CHECK_BELOW(after.descriptors, before.descriptors + 4 * self->size);
}

static void shortage_on_one_rank_fails_all_and_passes(struct rank *self)
{
    void *memory = NULL;
    size_t too_much = self->round ? SIZE_MAX : (size_t)1 << 60;
    CHECK_STATUS(am_alloc(self->comm, self->index == 1 ? too_much : BYTES, &memory), AM_ERR_MEMORY);
    CHECK(!memory);
    CHECK_SAYS(self->comm, "rank 1");
    CHECK(saves_the_copy(self->comm, alloc_arena(self->comm)));
}

static void rank_1_always_copies(struct rank *self)
{
    self->options.always_copy = self->index == 1;
}

static void one_rank_may_refuse_readers(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_BROADCAST, LONG);
    spec.arena = alloc_arena(self->comm);
    spec.root = 1;
    check_spec(self->comm, &spec);
    CHECK(!last_stats(self->comm).zero_copy);
    check_every_kind(self->comm, LONG, spec.arena);
}

#define SMALL_CHUNKS .options.chunk_bytes = 1024

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(zeroed_aligned_and_of_any_size, .sizes = {1, 3}),
        ON_BOTH(serves_split_communicators, .sizes = {4}, SMALL_CHUNKS),
        ON_BOTH(mixes_with_other_memory, .sizes = {3}, SMALL_CHUNKS),
        ON_BOTH(freed_at_different_times, .sizes = {2, 4}, SMALL_CHUNKS),
        ON_BOTH(many_blocks_at_once, .sizes = {3}, SMALL_CHUNKS),
        ON_PROCESSES(freed_blocks_do_not_pile_up, .sizes = {3}, SMALL_CHUNKS),
        ON_BOTH(shortage_on_one_rank_fails_all_and_passes, .sizes = {3}, .rounds = 2, SMALL_CHUNKS),
        ON_PROCESSES(one_rank_may_refuse_readers, .sizes = {3}, SMALL_CHUNKS,
                     .configure = rank_1_always_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
