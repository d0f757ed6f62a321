/* After a failure, the survivors learn who is lost and go on without them. */
#include <signal.h>

#include "support/placement.h"
#include "support/traffic.h"

#define BIT(rank) (UINT64_C(1) << (rank))
#define SHORT 0.5 /* seconds, for ranks that will not come */
#define LONG 30.0 /* where nobody should be waited for */

/* The old communicator goes first, as the new one must not depend on it. */
static void go_on_without(struct rank *self, uint64_t lost, double timeout)
{
    double start = now();
    am_comm *shrunk = shrink_without(self->comm, lost, timeout);
    CHECK_BELOW(now() - start, 5);
    leave(self);
    self->comm = shrunk;
    check_failed_ranks(shrunk, 0);
    check_all_pairs(shrunk);
    check_every_kind(shrunk, 3000, (struct arena){alloc_shared(shrunk, 1 << 20), 1 << 20});
    am_comm *group = split(shrunk, am_rank(shrunk) % 2, 0);
    check_usable(group);
    am_comm_destroy(group);
}

static void check_excluded(struct rank *self, double timeout)
{
    am_comm *shrunk = self->comm;
    CHECK_STATUS(am_comm_shrink(self->comm, timeout, &shrunk, NULL), AM_ERR_EXCLUDED);
    CHECK(!shrunk);
}

static void die_if(struct rank *self, bool dies)
{
    harness_barrier(self);
    if (dies)
        become_victim_of_signal(self, SIGKILL, 0);
}

static void after_a_death_in_the_middle_of_calls(struct rank *self)
{
    int victim = self->round % self->size;
    struct traffic traffic;
    traffic_prepare(&traffic, self);
    if (self->index == victim)
        become_victim_of_signal(self, SIGKILL, random_delay(self));
    CHECK_STATUS(traffic_run(&traffic), AM_ERR_DEAD);
    check_failed_ranks(self->comm, BIT(victim));
    go_on_without(self, BIT(victim), LONG);
}

static void rank_0_is_lost_twice_in_a_row(struct rank *self)
{
    for (int victim = 0; victim < 2; victim++) {
        die_if(self, self->index == victim);
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
        check_failed_ranks(self->comm, BIT(0));
        go_on_without(self, BIT(0), LONG);
    }
}

/* Rank 1 dies once the others have begun to shrink, and wait for it. With their ballots unread it
 * resets its connections, which proves no exit; so between hosts a majority must remain. */
static void another_dies_meanwhile(struct rank *self)
{
    uint64_t first = spans_hosts() && self->size < 5 ? 0 : BIT(self->size - 1);
    die_if(self, first & BIT(self->index));
    if (first)
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
    if (self->index == 1) {
        pause_for(0.05);
        become_victim_of_signal(self, SIGKILL, 0);
    }
    go_on_without(self, BIT(1) | first, LONG);
}

static void one_survivor_is_enough_if_all_others_exited(struct rank *self)
{
    check_all_pairs(self->comm); /* only a connection that was made can prove an exit */
    die_if(self, self->index != 1);
    pause_for(0.2); /* a rank that dies with a notice unread resets its connection */
    go_on_without(self, ~BIT(1), LONG);
}

static void all_go_on_after_an_abort(struct rank *self)
{
    char byte;
    am_request *receive =
        post(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = AM_ANY_SOURCE));
    harness_barrier(self);
    if (self->index == 0)
        am_comm_abort(self->comm, NULL);
    CHECK_STATUS(am_wait(receive), AM_ERR_ABORTED);
    check_failed_ranks(self->comm, 0);
    go_on_without(self, 0, LONG);
}

static void a_rank_that_left_is_not_awaited(struct rank *self)
{
    if (self->index == 0)
        leave(self);
    else
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_LEFT);
    harness_barrier(self);
    if (self->index > 0)
        go_on_without(self, BIT(0), LONG);
}

static void an_absent_rank_is_excluded(struct rank *self)
{
    harness_barrier(self);
    if (self->index == self->round) {
        event_time();
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_TIMEOUT);
        check_excluded(self, SHORT);
    } else {
        CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .timeout = SHORT)), AM_ERR_TIMEOUT);
        check_failed_ranks(self->comm, BIT(self->round));
        go_on_without(self, BIT(self->round), SHORT);
        set_event_time(now());
    }
    harness_barrier(self);
}

static void a_stopped_rank_wakes_to_an_error(struct rank *self)
{
    harness_barrier(self);
    if (self->index == self->round) {
        raise(SIGSTOP);
        if (spans_hosts()) /* where the others' headers may be read before their notices */
            am_barrier(self->comm);
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_TIMEOUT);
        check_excluded(self, SHORT);
        harness_barrier(self);
        return;
    }
    CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .timeout = SHORT)), AM_ERR_TIMEOUT);
    check_failed_ranks(self->comm, BIT(self->round));
    go_on_without(self, BIT(self->round), SHORT);
    check_usable(self->comm);
    signal_rank(self->round, SIGCONT);
    harness_barrier(self);
    check_usable(self->comm);
}

/* Its ballot must not count for ever. */
static void a_rank_is_stopped_while_it_shrinks(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 0) {
        check_excluded(self, LONG);
    } else {
        pause_for(0.2);
        if (self->index == 1)
            signal_rank(0, SIGSTOP);
        pause_for(0.2);
        go_on_without(self, BIT(0), SHORT);
        signal_rank(0, SIGCONT);
    }
    harness_barrier(self);
}

/* Half is not enough: the other half could do the same. */
static void a_minority_is_refused(struct rank *self)
{
    harness_barrier(self);
    if (self->index < self->size / 2)
        check_excluded(self, SHORT);
    harness_barrier(self);
}

static void failed_ranks_fit_their_room(struct rank *self)
{
    int ranks[2] = {-1, -1};
    die_if(self, self->index > 0);
    while (am_comm_failed_ranks(self->comm, NULL, 0) < 2)
        pause_for(1e-3);
    CHECK_EQUAL(am_comm_failed_ranks(self->comm, ranks, 1), 2);
    CHECK(ranks[0] == 1 && ranks[1] == -1);
}

static void misuse_is_refused(struct rank *self)
{
    am_comm *again;
    CHECK_STATUS(am_comm_shrink(NULL, 0, &again, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_shrink(self->comm, 0, NULL, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_shrink(self->comm, __builtin_nan(""), &again, NULL), AM_ERR_ARGUMENT);
    check_usable(self->comm);
    harness_barrier(self);
    am_comm *shrunk = shrink_without(self->comm, 0, 0);
    check_stuck(self->comm, AM_ERR_ABORTED);
    CHECK_STATUS(am_comm_shrink(self->comm, 0, &again, NULL), AM_ERR_ARGUMENT);
    check_usable(shrunk);
    am_comm_destroy(shrunk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(after_a_death_in_the_middle_of_calls, .sizes = {2, 4, 5},
                     .rounds = SLOW_BUILD ? 3 : TRAFFIC_PATTERNS),
        ON_PROCESSES(rank_0_is_lost_twice_in_a_row, .sizes = {4, 5}),
        ON_PROCESSES(rank_0_is_lost_twice_in_a_row, .sizes = {3}, .options.progress_thread = true),
        ON_PROCESSES(another_dies_meanwhile, .sizes = {4, 5}),
        ON_PROCESSES(one_survivor_is_enough_if_all_others_exited, .sizes = {4, 5}),
        ON_BOTH(all_go_on_after_an_abort, .sizes = {1, 4, 5}),
        ON_BOTH(a_rank_that_left_is_not_awaited, .sizes = {2, 4}),
        ON_THREADS(an_absent_rank_is_excluded, .sizes = {3}),
        ON_PROCESSES(an_absent_rank_is_excluded, .sizes = {4}),
        ON_PROCESSES(a_stopped_rank_wakes_to_an_error, .sizes = {4}),
        ON_PROCESSES(a_rank_is_stopped_while_it_shrinks, .sizes = {4}),
        ON_BOTH(a_minority_is_refused, .sizes = {4}),
        ON_PROCESSES(failed_ranks_fit_their_room, .sizes = {3}),
        ON_BOTH(misuse_is_refused, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
