/* Failures that must cross the network. The tests of tests/comm also run on hosts. */
#include <signal.h>
#include <sys/socket.h>

#include "support/traffic.h"

#define DEADLINE 0.3

/* All stay until all know, so that none learns of it by another's leaving. */
static void check_death(struct rank *self, am_status status, int victim)
{
    double delay = now() - event_time();
    CHECK_STATUS(status, AM_ERR_DEAD);
    CHECK_BELOW(delay, 1);
    CHECK_SAYS(self->comm, "rank %d (pid", victim);
    check_failed_ranks(self->comm, 1u << victim);
    print_message("rank %d knew after %.3f s\n", self->index, delay);
    harness_barrier(self);
}

static void killed_and_left_behind(struct rank *self)
{
    int victim = self->round ? self->size - 1 : 0;
    struct traffic traffic;
    traffic_prepare(&traffic, self);
    if (self->index == victim)
        become_victim_of_signal(self, SIGKILL, random_delay(self));
    check_death(self, traffic_run(&traffic), victim);
    am_comm *shrunk = shrink_without(self->comm, 1u << victim, 30);
    check_every_kind(shrunk, 20000, (struct arena){0});
    am_comm_destroy(shrunk);
}

/* Rank 3 has done its part of a gather, but the others are slow, and fail before they have done
 * theirs. Its neighbour, the root, must not go on waiting for them. */
static void killed_after_its_part(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_GATHER, 100000);
    struct contiguous_case test;
    spec.root = 2;
    contiguous_prepare(&test, self->comm, &spec);
    test.call.timeout = 3;
    am_request *request = post(self->comm, &test.call);
    am_status status = AM_OK;
    for (bool finished = false; !finished; pause_for(self->index == 0 ? 0.02 : 0))
        status = am_test(request, &finished);
    contiguous_verify_failed(&test);
    if (self->index == 3)
        become_victim_of_signal(self, SIGKILL, 0);
    check_death(self, status == AM_OK ? am_barrier(self->comm) : status, 3);
}

static void stopped_rank_is_named_at_the_deadline(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 2)
        become_victim_of_signal(self, SIGSTOP, 0);
    CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .timeout = DEADLINE)), AM_ERR_TIMEOUT);
    double delay = now() - event_time();
    CHECK(delay > DEADLINE);
    CHECK_BELOW(delay, DEADLINE + 1);
    CHECK_SAYS(self->comm, "s for rank 2");
    check_failed_ranks(self->comm, 1u << 2);
    print_message("rank %d knew %.3f s after the deadline\n", self->index, delay - DEADLINE);
    harness_barrier(self);
}

static void abort_reaches_sleepers(struct rank *self)
{
    harness_barrier(self);
    if (self->index == self->size - 1) {
        pause_for(0.05);
        am_comm_abort(self->comm, "enough");
    }
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "rank %d aborted: enough", self->size - 1);
    harness_barrier(self);
}

static void leaving_is_not_a_death(struct rank *self)
{
    if (self->index == 0)
        return;
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_LEFT);
    CHECK_SAYS(self->comm, "rank 0");
    pause_for(1); /* within which a death would show */
    CHECK_OK(am_comm_check(self->comm));
    check_failed_ranks(self->comm, 0);
}

/* As unread data does, but for certain. */
static void reset_connections_at_exit(void)
{
    for (int descriptor = 3; descriptor < 256; descriptor++)
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
}

/* Rank 0 dies in the shrink, which resets its connections. The stops make the last rank the one
 * that reports the reset, and keep it from voting for a while. */
static void nobody_gives_way_to_a_dead_rank(struct rank *self)
{
    pause_for(0.3); /* until all connections are made */
    harness_barrier(self);
    if (self->index == 0)
        set_event_time(now());
    double start = event_time();
    bool is_last = self->index == self->size - 1;
    if (self->index == 0) {
        become_victim(self);
        reset_connections_at_exit();
        signal_self_at(SIGSTOP, start + 0.2);
        signal_self_at(SIGKILL, start + 0.8);
    } else {
        signal_self_at(SIGSTOP, start + (is_last ? 1.3 : 0.7));
        signal_self_at(SIGCONT, start + (is_last ? 2.8 : 1.4));
        pause_for(0.4);
    }
    am_comm *shrunk = shrink_without(self->comm, 1 << 0, 30);
    check_usable(shrunk);
    am_comm_destroy(shrunk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(killed_and_left_behind, "0011", .rounds = 2),
        ON_HOSTS(killed_and_left_behind, "0123456", .rounds = 2),
        ON_HOSTS(killed_after_its_part, "0011", .options.chunk_bytes = 64),
        ON_HOSTS(stopped_rank_is_named_at_the_deadline, "00011"),
        ON_HOSTS(abort_reaches_sleepers, "0123456"),
        ON_HOSTS(leaving_is_not_a_death, "0123456"),
        ON_HOSTS(nobody_gives_way_to_a_dead_rank, "01234"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
