/* Between hosts, with the settings that users get: the oracle's bits, by the expected algorithm. */
#include "comm/comm.h"
#include "support/contiguous_case.h"
#include "support/placement.h"
#include "transport/remote.h"

enum { SHORT = 13, LONG = SLOW_BUILD ? 20011 : 70001 };

static const char *long_algorithm(am_kind kind)
{
    if (kind_reduces(kind) || kind == AM_ALL_GATHER)
        return "hierarchical";
    return kind == AM_BROADCAST ? "relay" : "direct";
}

static void every_kind_short_and_long(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        for (int is_long = 0; is_long < 2; is_long++) {
            struct call_spec spec = plain_spec(kind, is_long ? LONG : SHORT);
            spec.root = (int)kind % self->size;
            check_spec(self->comm, &spec);
            am_stats stats = last_stats(self->comm);
            CHECK_TEXT(stats.algorithm, is_long ? long_algorithm(kind) : "doubling");
            CHECK(!stats.zero_copy);
        }
    }
    check_all_pairs(self->comm);
}

/* Host 0 has am_alloc memory and host 1 has not, so each decides for itself. */
static void a_host_keeps_zero_copy(struct rank *self)
{
    struct arena shared = {alloc_shared(self->comm, 8 << 20), 8 << 20};
    bool has_teammates = false;
    for (int peer = 0; peer < self->size; peer++)
        has_teammates |= peer != self->index && host_of(peer) == host_of(self->index);
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec spec = plain_spec(kind, LONG);
        spec.root = 0;
        spec.arena = host_of(self->index) == 1 ? (struct arena){0} : shared;
        check_spec(self->comm, &spec);
        bool has_inputs = host_of(self->index) == 0 || (kind != AM_BROADCAST && kind != AM_SCATTER);
        CHECK_EQUAL(last_stats(self->comm).zero_copy,
                    has_teammates && has_inputs && host_of(self->index) != 1);
    }
}

/* With a message for each pair, rank 0 would open a connection to all 6 ranks of other hosts. */
static void short_parts_are_gathered_by_host(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_TO_ALL, 400);
    need_namespaces();
    check_spec(self->comm, &spec);
    CHECK_TEXT(last_stats(self->comm).algorithm, "hierarchical");
    int connections = 0;
    const struct am__remote *remote = self->comm->link.remote;
    for (const struct am__connection *conn = remote->used; conn; conn = conn->next_used)
        connections++;
    CHECK_EQUAL(connections, 2);
}

/* Longer than a tile, and than a socket holds; bf16 travels widened. */
static void many_tiles(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 1200007);
    spec.dtype = self->round ? AM_BF16 : AM_F32;
    spec.in_place = self->index % 2;
    check_spec(self->comm, &spec);
}

static void seeded_calls(struct rank *self)
{
    struct rng rng = {self->size};
    for (int turn = 0; turn < (SLOW_BUILD ? 40 : 150); turn++) {
        struct call_spec spec = random_spec(&rng, random_kind(&rng), self->size, 3000);
        spec.in_place = random_below(&rng, 3) > self->index % 2;
        check_spec(self->comm, &spec);
    }
}

static void a_group_on_one_host_needs_no_network(struct rank *self)
{
    am_comm *group = split(self->comm, host_of(self->index), 0);
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, LONG);
    spec.arena = (struct arena){alloc_shared(self->comm, 1 << 20), 1 << 20};
    check_spec(group, &spec);
    CHECK_TEXT(last_stats(group).link, "memory");
    CHECK(last_stats(group).zero_copy || am_size(group) == 1);
    am_comm_destroy(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(every_kind_short_and_long, "0011"),
        ON_HOSTS(every_kind_short_and_long, "00011"),
        ON_HOSTS(every_kind_short_and_long, "0123"),
        ON_HOSTS(a_host_keeps_zero_copy, "0001122"),
        ON_HOSTS(a_host_keeps_zero_copy, "0102"),
        ON_HOSTS(short_parts_are_gathered_by_host, "000111222"),
        ON_HOSTS(many_tiles, "001", .rounds = SLOW_BUILD ? 1 : 2),
        ON_HOSTS(seeded_calls, "0120120", .options.chunk_bytes = 128),
        ON_HOSTS(seeded_calls, "0011", .options = {.chunk_bytes = 256, .progress_thread = true}),
        ON_HOSTS(a_group_on_one_host_needs_no_network, "0101"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
