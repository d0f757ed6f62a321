/* What a finished call reports. */
#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"
#include "support/placement.h"

/* In pieces of `count` elements, on a rank of four with root 0. Reductions are left out, since
 * their traffic depends on the algorithm. */
static const struct traffic {
    am_kind kind;
    size_t root_sends, root_receives, other_sends, other_receives;
} traffic[] = {
    {AM_ALL_GATHER, 3, 3, 3, 3}, {AM_GATHER, 0, 3, 1, 0},    {AM_SCATTER, 3, 0, 0, 1},
    {AM_ALL_TO_ALL, 3, 3, 3, 3}, {AM_BROADCAST, 3, 0, 0, 1},
};

static uint64_t total(am_comm *comm, uint64_t value)
{
    CHECK_OK(am_all_reduce(comm, &value, &value, 1, AM_U64, AM_SUM));
    return value;
}

static void moves_count_their_payload(struct rank *self)
{
    size_t count = self->round ? 30000 : 2, piece = count * sizeof(float);
    bool root = self->index == 0;
    for (const struct traffic *row = traffic; row < traffic + COUNT(traffic); row++) {
        struct call_spec spec = plain_spec(row->kind, count);
        check_spec(self->comm, &spec);
        am_stats stats = last_stats(self->comm);
        if (spans_hosts()) /* where ranks pass on what is not their own */
            CHECK_EQUAL(total(self->comm, stats.bytes_sent),
                        piece * (row->root_sends + 3 * row->other_sends));
        else
            CHECK_EQUAL(stats.bytes_sent, piece * (root ? row->root_sends : row->other_sends));
        CHECK_EQUAL(stats.bytes_received,
                    piece * (root ? row->root_receives : row->other_receives));
    }
}

static int farthest_peer(const struct rank *self)
{
    int peer = 0;
    while (peer < self->size - 1 && host_of(peer) == host_of(self->index))
        peer++;
    return peer;
}

static void collectives_tell_name_and_number(struct rank *self)
{
    static const char *const names[] = {"all_reduce",     "reduce",  "all_gather", "gather",
                                        "reduce_scatter", "scatter", "all_to_all", "broadcast"};
    for (int i = 0; i < COUNT(names); i++) {
        struct call_spec spec = plain_spec(AM_ALL_REDUCE + i, 3);
        check_spec(self->comm, &spec);
        am_stats stats = last_stats(self->comm);
        CHECK_TEXT(stats.name, names[i]);
        CHECK_TEXT(stats.link, am_comm_link(self->comm, farthest_peer(self)));
        CHECK_EQUAL(stats.number, i + 1);
        CHECK_EQUAL(stats.participants, self->size);
        CHECK_EQUAL(stats.peer, -1);
    }
}

/* A large all-reduce moves 2 (N - 1) / N of the buffer each way, the least possible. */
static void large_all_reduce_takes_steps_and_least_bytes(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 4096);
    size_t share_bytes = spec.count * sizeof(float) / self->size;
    check_spec(self->comm, &spec);
    am_stats stats = last_stats(self->comm);
    size_t least = 2 * (self->size - 1) * share_bytes;
    if (self->size == 4 && host_of(1) == host_of(2) && spans_hosts())
        skip_because("uneven hosts send more than one partial");
    CHECK_EQUAL(stats.bytes_sent, least);
    CHECK_EQUAL(stats.bytes_received, least);
    CHECK(stats.steps >= share_bytes / self->options.chunk_bytes);
    CHECK(!stats.zero_copy);
}

static void messages_are_numbered_apart(struct rank *self)
{
    bool sends = self->index == 0;
    CHECK_OK(am_barrier(self->comm));
    CHECK_OK(am_barrier(self->comm));
    message_run(self->comm, sends ? message_to(1, 0, 100, 1) : message_from(0, 0, 100, 1));
    am_stats stats = last_stats(self->comm);
    CHECK_TEXT(stats.name, am_kind_name(sends ? AM_SEND : AM_RECV));
    CHECK_EQUAL(stats.number, 1);
    CHECK_EQUAL(stats.peer, 1 - self->index);
    CHECK_EQUAL(stats.bytes_sent, sends ? 100 : 0);
    CHECK_EQUAL(stats.bytes_received, sends ? 0 : 100);
}

static void posted_calls_fill_their_own_stats(struct rank *self)
{
    am_stats first = {.struct_size = sizeof first}, second = first;
    am_request *earlier = post(self->comm, CALL(AM_BARRIER, .stats = &first));
    CHECK_OK(am_run(self->comm, CALL(AM_BARRIER, .stats = &second)));
    CHECK_OK(am_wait(earlier));
    CHECK_TEXT(first.name, "barrier");
    CHECK_EQUAL(first.number, 1);
    CHECK_EQUAL(second.number, 2);
    CHECK_EQUAL(second.bytes_sent + second.bytes_received, 0);
}

static void a_failed_call_leaves_the_last_stats(struct rank *self)
{
    CHECK_OK(am_barrier(self->comm));
    CHECK_STATUS(am_broadcast(self->comm, NULL, 1, AM_F32, 0), AM_ERR_ARGUMENT);
    CHECK_TEXT(last_stats(self->comm).name, "barrier");
    CHECK_STATUS(am_last_stats(self->comm, NULL), AM_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(moves_count_their_payload, .sizes = {4}, .rounds = 2),
        ON_BOTH(collectives_tell_name_and_number, .sizes = {2, 3}),
        ON_BOTH(large_all_reduce_takes_steps_and_least_bytes, .sizes = {2, 4},
                .options = {.chunk_bytes = 256, .always_copy = true}),
        ON_BOTH(messages_are_numbered_apart, .sizes = {2}),
        ON_BOTH(posted_calls_fill_their_own_stats, .sizes = {2}),
        ON_BOTH(a_failed_call_leaves_the_last_stats, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
