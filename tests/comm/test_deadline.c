/* A stopped or absent rank is named once the deadline passes without progress. */
#include <signal.h>

#include "support/message.h"
#include "support/placement.h"
#include "support/traffic.h"

#define DEADLINE 0.1

/* Setting up under load can outlast a deadline this short, so most calls carry their own. */
static am_status hurried(am_comm *comm, am_call call)
{
    call.timeout = DEADLINE;
    return am_run(comm, &call);
}

static void check_blames(struct rank *self, am_status status, int culprit)
{
    CHECK_STATUS(status, AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "rank %d", culprit);
    check_stuck(self->comm, AM_ERR_TIMEOUT);
}

/* Joining keeps its own, generous deadline. */
#define SHORT_DEADLINE .options = {.timeout = DEADLINE, .join_timeout = 30}

static void communicator_deadline_names_the_absent_rank(struct rank *self)
{
    int absent = self->round;
    double start = now();
    harness_barrier(self);
    if (self->index != absent) {
        check_blames(self, am_barrier(self->comm), absent);
        CHECK(now() - start >= DEADLINE);
    }
    harness_barrier(self);
    check_stuck(self->comm, AM_ERR_TIMEOUT); /* which waits for word from other hosts */
    check_blames(self, am_barrier(self->comm), absent);
}

static void call_deadline_names_every_absent_rank(struct rank *self)
{
    harness_barrier(self);
    if (self->index != 1 && self->index != 5) {
        /* One hurried rank is enough to release those that would wait for ever. */
        am_status status =
            self->index == 2 ? hurried(self->comm, *CALL(AM_BARRIER)) : am_barrier(self->comm);
        check_blames(self, status, 1);
        CHECK_SAYS(self->comm, "rank 1 and rank 5");
    }
    harness_barrier(self);
}

/* Rank 2 posts a scatter and does not advance it. Rank 1 waits there, and rank 0 has gone on. */
static void a_rank_that_is_held_up_is_not_named(struct rank *self)
{
    static char data[1 << 20];
    if (spans_hosts())
        skip_because("between hosts, posting does not get a header to the others");
    size_t counts[] = {0, sizeof data, 0};
    am_call *scatter =
        CALL(AM_SCATTER, .in = am_vector(data, sizeof data, AM_U8),
             .out = am_vector(self->index == 1 ? data : NULL, counts[self->index], AM_U8),
             .root = 2, .split.counts = counts);
    am_request *request = self->index == 2 ? post(self->comm, scatter) : NULL;
    harness_barrier(self);
    if (self->index < 2)
        CHECK_OK(am_run(self->comm, scatter));
    if (self->index == 0) {
        CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .timeout = 1)), AM_ERR_TIMEOUT);
        CHECK_SAYS(self->comm, "waited 1 s for rank 2");
        set_event_time(now());
    }
    if (request) {
        event_time();
        CHECK_OK(am_wait(request));
    }
}

static void call_can_outwait_its_communicator(struct rank *self)
{
    if (self->index == 1)
        pause_for(3 * DEADLINE);
    CHECK_OK(am_run(self->comm, CALL(AM_BARRIER, .timeout = self->round ? AM_FOREVER : 30)));
}

static void posted_call_times_out(struct rank *self)
{
    if (self->index == 0) {
        am_request *request = post(self->comm, CALL(AM_BARRIER, .timeout = DEADLINE));
        check_blames(self, test_until_finished(request), 1);
    }
    harness_barrier(self);
}

static void receive_names_the_silent_sender(struct rank *self)
{
    char byte;
    if (self->index == 0)
        check_blames(
            self, hurried(self->comm, *CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = 2)),
            2);
    harness_barrier(self);
}

static void send_facing_a_collective(struct rank *self)
{
    struct message message = message_to(1, 0, 1 << 20, 1);
    CHECK_STATUS(hurried(self->comm, self->index == 0 ? message.call : *CALL(AM_BARRIER)),
                 AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "rank ");
    message_verify(message);
}

/* Rank 1 moves a few tiny chunks now and then, for longer than rank 0's deadline. Among threads
 * it reads them in place, so rank 0 moves nothing itself. */
static void slow_progress_is_not_a_timeout(struct rank *self)
{
    enum { PAUSES = 60 };
    struct call_spec spec = plain_spec(AM_BROADCAST, 1 << 19);
    spec.root = spans_hosts(); /* a socket tells its writer of room only in large steps */
    struct contiguous_case test;
    contiguous_prepare(&test, self->comm, &spec);
    test.call.timeout = self->index == 0 ? 3 * DEADLINE : 0;
    harness_barrier(self);
    am_request *request = post(self->comm, &test.call);
    bool finished = false;
    for (int i = 0; self->index == 1 && i < PAUSES && !finished; i++) {
        pause_for(DEADLINE / 10);
        CHECK_OK(am_test(request, &finished));
    }
    if (!finished)
        CHECK_OK(am_wait(request));
    contiguous_verify(&test);
}

/* The blame must fall on the stopped rank, not on a rank that is itself waiting for it. */
static void stopped_in_the_middle_of_calls(struct rank *self)
{
    int victim = self->round % self->size;
    struct traffic traffic;
    traffic_prepare(&traffic, self);
    traffic.test.call.timeout = 3 * DEADLINE;
    traffic.posted = true;
    if (self->index == victim)
        become_victim_of_signal(self, SIGSTOP, random_delay(self));
    check_blames(self, traffic_run(&traffic), victim);
}

static void resumed_rank_carries_on(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 0) {
        signal_rank(1, SIGSTOP);
        pause_for(2 * DEADLINE);
        signal_rank(1, SIGCONT);
    }
    check_every_kind(self->comm, 5000, (struct arena){0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(communicator_deadline_names_the_absent_rank, .sizes = {3}, .rounds = 2,
                SHORT_DEADLINE),
        ON_BOTH(call_deadline_names_every_absent_rank, .sizes = {7}, .options.timeout = AM_FOREVER),
        ON_PROCESSES(a_rank_that_is_held_up_is_not_named, .sizes = {3}),
        ON_PROCESSES(call_can_outwait_its_communicator, .sizes = {2}, .rounds = 2, SHORT_DEADLINE),
        ON_BOTH(posted_call_times_out, .sizes = {2}),
        ON_THREADS(posted_call_times_out, .sizes = {2}, .options.progress_thread = true),
        ON_BOTH(receive_names_the_silent_sender, .sizes = {3}),
        ON_BOTH(send_facing_a_collective, .sizes = {2}),
        ON_BOTH(slow_progress_is_not_a_timeout, .sizes = {2}, .options.chunk_bytes = 64),
        ON_PROCESSES(stopped_in_the_middle_of_calls, .sizes = {4}, .rounds = COLLECTIVE_PATTERNS,
                     .options.chunk_bytes = 1024),
        ON_PROCESSES(resumed_rank_carries_on, .sizes = {3}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
