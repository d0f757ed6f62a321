/* Ending a communicator on purpose: abort, and destroy while peers go on. */
#include <pthread.h>
#include <signal.h>

#include "support/message.h"
#include "support/traffic.h"

struct aborter {
    pthread_t thread;
    am_comm *comm;
    double delay;
};

static void *abort_later(void *argument)
{
    const struct aborter *aborter = argument;
    pause_for(aborter->delay);
    am_comm_abort(aborter->comm, "the user pressed stop");
    return NULL;
}

static void start_aborter(struct aborter *aborter)
{
    CHECK(pthread_create(&aborter->thread, NULL, abort_later, aborter) == 0);
}

static void check_aborted(am_comm *comm, am_status status, int culprit)
{
    CHECK_STATUS(status, AM_ERR_ABORTED);
    CHECK_SAYS(comm, "rank %d", culprit);
    CHECK_SAYS(comm, "the user pressed stop");
    check_stuck(comm, AM_ERR_ABORTED);
}

/* Each rank frees its buffers at once, so a sanitizer sees a peer that still reads them. */
static void from_another_thread_in_the_middle_of_calls(struct rank *self)
{
    int culprit = self->round % self->size;
    struct aborter aborter = {.comm = self->comm, .delay = random_delay(self)};
    struct traffic traffic;
    traffic_prepare(&traffic, self);
    if (self->index == culprit)
        start_aborter(&aborter);
    check_aborted(self->comm, traffic_run(&traffic), culprit);
    if (self->index == culprit)
        pthread_join(aborter.thread, NULL);
}

static void wakes_ranks_that_would_wait_for_ever(struct rank *self)
{
    struct aborter aborter = {.comm = self->comm, .delay = 0.05};
    char byte;
    harness_barrier(self);
    if (self->index == 1)
        start_aborter(&aborter);
    am_status status = self->index == 0 ? am_barrier(self->comm)
                                        : am_recv(self->comm, &byte, 1, AM_U8, AM_ANY_SOURCE, 0);
    check_aborted(self->comm, status, 1);
    if (self->index == 1)
        pthread_join(aborter.thread, NULL);
}

static void the_first_abort_holds(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 1)
        am_comm_abort(self->comm, "the user pressed stop");
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_ABORTED);
    am_comm_abort(self->comm, "an echo");
    check_aborted(self->comm, am_barrier(self->comm), 1);
}

static void any_reason_will_do(struct rank *self)
{
    char reason[5000] = "%s%n";
    memset(reason + 4, 'x', sizeof reason - 5);
    harness_barrier(self);
    if (self->index == 0)
        am_comm_abort(self->comm, self->round ? reason : NULL);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "%s", self->round ? "%s%nxxx" : "rank 0");
}

static void leaving_fails_the_calls_that_need_the_rank(struct rank *self)
{
    int leaver = self->round % 2;
    char byte;
    if (self->index == leaver) {
        pause_for(0.02);
        return;
    }
    am_status status =
        self->round / 2 ? am_recv(self->comm, &byte, 1, AM_U8, leaver, 0) : am_barrier(self->comm);
    CHECK_STATUS(status, AM_ERR_LEFT);
    CHECK_SAYS(self->comm, "rank %d", leaver);
}

static void the_others_send_on(struct rank *self)
{
    if (self->index == 0) {
        leave(self);
        set_event_time(now());
        return;
    }
    event_time();
    pause_for(0.05); /* until the process has gone too */
    CHECK_OK(am_comm_check(self->comm));
    if (self->round)
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_LEFT);
    for (size_t bytes = 1; bytes < 1000000; bytes *= 10)
        message_run(self->comm,
                    self->index == 1 ? message_to(2, 0, bytes, 1) : message_from(1, 0, bytes, 1));
}

static void a_finished_send_outlives_its_sender(struct rank *self)
{
    if (self->index == 0) {
        message_run(self->comm, message_to(1, 0, 8, 1));
        CHECK_TEXT(last_stats(self->comm).algorithm, "eager");
        leave(self);
        set_event_time(now());
        return;
    }
    event_time();
    message_run(self->comm, message_from(0, 0, 8, 1));
}

static void destroy_aborts_unfinished_calls(struct rank *self)
{
    struct message message = message_to(1, 0, 1 << 20, 1);
    harness_barrier(self);
    if (self->index == 0) {
        post(self->comm, &message.call);
        leave(self);
    } else {
        CHECK_STATUS(am_barrier(self->comm), AM_ERR_ABORTED);
        CHECK_SAYS(self->comm, "rank 0");
    }
    message_verify(message);
}

/* The stopped rank has been offered this rank's buffer, and never says that it is done with it. */
static void destroy_does_not_wait_for_a_stopped_rank(struct rank *self)
{
    enum { BYTES = 1 << 20 };
    am_tensor tensor = am_vector(alloc_shared(self->comm, BYTES), BYTES, AM_U8);
    post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor));
    if (self->index == 1)
        become_victim_of_signal(self, SIGSTOP, 0);
    double start = event_time();
    leave(self);
    CHECK_BELOW(now() - start, 5);
}

static bool is_past(void *time)
{
    return now() > *(double *)time;
}

static void be_interrupted_soon(struct rank *self)
{
    static double time;
    time = now() + 0.3;
    self->options.interrupted = self->index == self->round ? is_past : NULL;
    self->options.context = &time;
    self->options.timeout = AM_FOREVER;
}

static void an_interruption_aborts(struct rank *self)
{
    char byte;
    be_interrupted_soon(self);
    *(double *)self->options.context = __builtin_inf();
    join(self);
    be_interrupted_soon(self);
    CHECK_STATUS(am_recv(self->comm, &byte, 1, AM_U8, 1 - self->index, 0), AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "rank %d was interrupted", self->round);
}

/* The other rank never comes. */
static void an_interruption_ends_the_joining(struct rank *self)
{
    be_interrupted_soon(self);
    if (self->index == self->round)
        check_join_refused(self, AM_ERR_ABORTED, "was interrupted");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(from_another_thread_in_the_middle_of_calls, .sizes = {2, 3},
                .rounds = TRAFFIC_PATTERNS),
        ON_THREADS(from_another_thread_in_the_middle_of_calls, .sizes = {3},
                   .rounds = TRAFFIC_PATTERNS, .options.progress_thread = true),
        ON_BOTH(wakes_ranks_that_would_wait_for_ever, .sizes = {3}, .options.timeout = AM_FOREVER),
        ON_PROCESSES(an_interruption_aborts, .sizes = {2}, .rounds = 2, .unjoined = true),
        ON_PROCESSES(an_interruption_ends_the_joining, .sizes = {2}, .rounds = 2, .unjoined = true),
        ON_BOTH(the_first_abort_holds, .sizes = {3}),
        ON_BOTH(any_reason_will_do, .sizes = {1, 2}, .rounds = 2),
        ON_BOTH(leaving_fails_the_calls_that_need_the_rank, .sizes = {2, 4}, .rounds = 4),
        ON_BOTH(the_others_send_on, .sizes = {3}, .rounds = 2),
        ON_BOTH(a_finished_send_outlives_its_sender, .sizes = {2}),
        ON_BOTH(destroy_aborts_unfinished_calls, .sizes = {3}),
        ON_BOTH(destroy_aborts_unfinished_calls, .sizes = {2}, .options.progress_thread = true),
        ON_PROCESSES(destroy_does_not_wait_for_a_stopped_rank, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
