/* Where two features meet: posted calls, several communicators, several threads, and failure. */
#include <pthread.h>
#include <signal.h>

#include "support/job.h"
#include "support/message.h"

enum { LARGE = 1 << 20 };

/* Once the first send has failed, chunks of it stay in the slots. A receive that gets one last
 * chance after a death must not take them for the second send's. */
static void chunks_of_a_failed_send_reach_no_other_receive(struct rank *self)
{
    am_comm *comm = self->comm;
    enum { SECOND = 16384 };
    if (self->index == 2) {
        harness_barrier(self);
        harness_barrier(self);
        harness_barrier(self);
        become_victim_of_signal(self, SIGKILL, 0);
        pause_for(30);
    }
    bool sends = self->index == 0, finished;
    struct message first = sends ? message_to(1, 1, LARGE, 1) : message_from(0, 1, LARGE, 1);
    struct message second = sends ? message_to(1, 2, SECOND, 2) : message_from(0, 2, SECOND, 2);
    struct message never = message_from(2, 7, 1, 3);
    am_request *requests[2] = {0};
    if (sends) {
        requests[0] = post(comm, &first.call);
        requests[1] = post(comm, &second.call);
    }
    harness_barrier(self);
    if (!sends)
        requests[0] = post(comm, &first.call); /* which sends its CTS */
    harness_barrier(self);
    if (sends)
        CHECK_OK(am_test(requests[0], &finished)); /* fills the slots */
    harness_barrier(self);
    event_time();
    while (sends && am_comm_check(comm) == AM_OK)
        pause_for(1e-3);
    harness_barrier(self);
    am_status status = AM_ERR_DEAD;
    if (!sends) {
        requests[1] = post(comm, &never.call); /* finds the failure, and tells nobody */
        status = am_run(comm, &second.call);
    }
    CHECK(status == AM_OK || status == AM_ERR_DEAD);
    CHECK_STATUS(am_wait_all(requests, 2), AM_ERR_DEAD);
    (status == AM_OK ? message_verify : message_verify_failed)(second);
    message_verify_failed(first);
    message_verify_failed(never);
}

static void *abort_soon(void *comm)
{
    pause_for(5e-4);
    am_comm_abort(comm, "watchdog");
    return NULL;
}

/* The abort may still be ringing doorbells when the call that it ended has returned. */
static void destroy_straight_after_an_abort(struct rank *self)
{
    for (int turn = 0; turn < 150; turn++) {
        am_comm *comm = split(self->comm, 0, 0);
        if (self->index == 0) {
            pthread_t watchdog;
            char byte;
            CHECK(pthread_create(&watchdog, NULL, abort_soon, comm) == 0);
            CHECK_STATUS(am_recv(comm, &byte, 1, AM_U8, 1, 0), AM_ERR_ABORTED);
            am_comm_destroy(comm);
            pthread_join(watchdog, NULL);
        }
        CHECK_OK(am_barrier(self->comm));
        if (self->index != 0)
            am_comm_destroy(comm);
    }
}

/* Rank 0 is stopped for longer than the deadline of two receives: one that it waits for, or in
 * round 1 tests, and one on another communicator. */
static void a_suspension_is_no_timeout(struct rank *self)
{
    am_comm *comms[] = {self->comm, split(self->comm, 0, 0)};
    struct message messages[2];
    am_request *requests[2];
    if (self->index == 0) {
        for (int i = 0; i < 2; i++) {
            messages[i] = message_from(1, 0, 1, i);
            messages[i].call.timeout = 1;
            requests[i] = post(comms[i], &messages[i].call);
        }
        harness_barrier(self);
        for (int i = 0; i < 2; i++) {
            CHECK_OK(self->round ? test_until_finished(requests[i]) : am_wait(requests[i]));
            message_verify(messages[i]);
        }
    } else {
        harness_barrier(self);
        pause_for(0.03);
        signal_rank(0, SIGSTOP);
        pause_for(1.2);
        signal_rank(0, SIGCONT);
        pause_for(0.05);
        for (int i = 0; i < 2; i++)
            message_run(comms[i], message_to(0, 0, 1, i));
    }
    am_comm_destroy(comms[1]);
}

static void *post_and_wait(void *comm)
{
    struct message message = message_to(1, 9, 1, 2);
    CHECK_OK(am_wait(post(comm, &message.call)));
    message_verify(message);
    return NULL;
}

static void another_threads_post_does_not_orphan_a_request(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    if (self->index == 0) {
        struct message message = message_to(1, 1, LARGE, 1);
        am_request *request = post(other, &message.call);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, post_and_wait, other) == 0);
        pthread_join(thread, NULL);
        harness_barrier(self);
        CHECK_OK(am_barrier(self->comm));
        CHECK_OK(am_wait(request));
        message_verify(message);
    } else {
        harness_barrier(self);
        message_run(other, message_from(0, 1, LARGE, 1));
        CHECK_OK(am_barrier(self->comm));
    }
    am_comm_destroy(other);
}

/* Rank 0 stays busy elsewhere until rank 1 signals that the message has arrived. */
static void calls_that_never_wait_still_advance_a_post(struct rank *self)
{
    sigset_t arrived;
    sigemptyset(&arrived);
    sigaddset(&arrived, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &arrived, NULL);
    am_comm *alone = split(self->comm, self->index, 0);
    if (self->index == 0) {
        float values[1024] = {0};
        struct message message = message_to(1, 1, LARGE, 1);
        am_request *request = post(self->comm, &message.call);
        set_event_time(now());
        while (sigtimedwait(&arrived, NULL, &(struct timespec){0}) != SIGUSR1) {
            CHECK_OK(am_all_reduce(alone, values, values, COUNT(values), AM_F32, AM_SUM));
            CHECK_BELOW(now() - event_time(), 10);
        }
        CHECK_OK(am_wait(request));
        message_verify(message);
    } else {
        event_time();
        message_run(self->comm, message_from(0, 1, LARGE, 1));
        signal_rank(0, SIGUSR1);
    }
    am_comm_destroy(alone);
}

/* A small send would fit in a free slot, and so succeed without a look at its peer. */
static void a_small_send_notices_a_death(struct rank *self)
{
    if (self->index == 1) {
        become_victim_of_signal(self, SIGKILL, 0);
        pause_for(30);
    }
    event_time();
    pause_for(0.3);
    CHECK_STATUS(am_send(self->comm, "", 1, AM_U8, 1, 0), AM_ERR_DEAD);
    CHECK_SAYS(self->comm, "rank 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(chunks_of_a_failed_send_reach_no_other_receive, .sizes = {3}),
        ON_PROCESSES(destroy_straight_after_an_abort, .sizes = {2}),
        ON_PROCESSES(a_suspension_is_no_timeout, .sizes = {2}, .rounds = 2),
        ON_PROCESSES(another_threads_post_does_not_orphan_a_request, .sizes = {2},
                     .options.timeout = 10),
        ON_PROCESSES(calls_that_never_wait_still_advance_a_post, .sizes = {2}),
        ON_PROCESSES(a_small_send_notices_a_death, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
