/* ALLMESH_ALGORITHM forces a row of the selection table wherever that can run, and changes no
 * result. */
#include <stdlib.h>

#include "support/contiguous_case.h"
#include "support/job.h"

#define KIND(name) (1u << AM_##name)
#define REDUCTIONS (KIND(ALL_REDUCE) | KIND(REDUCE) | KIND(REDUCE_SCATTER))
#define MOVES (KIND(ALL_GATHER) | KIND(GATHER) | KIND(SCATTER) | KIND(ALL_TO_ALL) | KIND(BROADCAST))

/* The kinds that each serves at any size. */
static const struct {
    const char *setting, *name;
    unsigned on_one_host, across_hosts;
} forced[] = {
    {" Two-Shot\r\n", "two-shot", KIND(ALL_REDUCE) | KIND(REDUCE), 0},
    {"direct", "direct", MOVES | KIND(REDUCE_SCATTER), MOVES},
    {"halving", "halving", REDUCTIONS, REDUCTIONS},
    {"hierarchical", "hierarchical", 0, REDUCTIONS | KIND(ALL_GATHER)},
    {"relay", "relay", KIND(BROADCAST), KIND(BROADCAST)},
    {"ring", "ring", KIND(ALL_GATHER), KIND(ALL_GATHER)},
};

/* Rank 0's setting holds for all. */
static void force(struct rank *self)
{
    CHECK(setenv("ALLMESH_ALGORITHM", self->index ? "auto" : forced[self->round].setting, 1) == 0);
}

static void runs_where_it_can_with_the_same_results(struct rank *self)
{
    static const int most_bytes[] = {0, 40, 3000, 30000};
    unsigned served = forced[self->round].on_one_host;
    for (int peer = 0; peer < self->size; peer++)
        if (strcmp(am_comm_link(self->comm, peer), "memory") != 0)
            served = forced[self->round].across_hosts;
    struct arena shared = {alloc_shared(self->comm, 1 << 20), 1 << 20};
    struct rng rng = {(uint64_t)self->round};
    for (int turn = 0; turn < 2 * COUNT(most_bytes); turn++) {
        for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
            struct call_spec spec = turn < 2
                                        ? plain_spec(kind, 0)
                                        : random_spec(&rng, kind, self->size, most_bytes[turn / 2]);
            am_stats stats = {.struct_size = sizeof stats};
            spec.arena = turn % 2 ? shared : (struct arena){0};
            check_spec(self->comm, &spec);
            CHECK_OK(am_last_stats(self->comm, &stats));
            if (served & 1u << kind)
                CHECK_TEXT(stats.algorithm, forced[self->round].name);
        }
    }
    check_usable(self->comm);
}

static void an_unknown_name_is_refused(struct rank *self)
{
    CHECK(setenv("ALLMESH_ALGORITHM", "butterfly", 1) == 0);
    check_join_refused(self, AM_ERR_ARGUMENT, "but must be auto, one-shot, two-shot");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(runs_where_it_can_with_the_same_results, .sizes = {2, 3, 5},
                     .rounds = COUNT(forced), .configure = force, .options.chunk_bytes = 512),
        ON_PROCESSES(an_unknown_name_is_refused, .sizes = {1}, .unjoined = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
