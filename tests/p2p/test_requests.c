/* What can be done with a request besides waiting for it: any, cancel, release, callbacks, batches.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/job.h"
#include "support/message.h"

enum { LONG = 300007 };

#define WITH_PROGRESS_THREAD .options.progress_thread = true

static am_request *post_int(am_comm *comm, am_kind kind, int32_t *value, int peer, int tag)
{
    am_tensor tensor = am_vector(value, 1, AM_I32);
    return post(comm, CALL(kind, .in = tensor, .out = tensor, .peer = peer, .tag = tag));
}

/* Rank 0 names each message's communicator and tag, so only that one can finish. */
static void any_gives_the_one_that_finished(struct rank *self)
{
    enum { REQUESTS = 6 };
    static const int order[REQUESTS] = {3, 5, 0, 4, 1, 2};
    am_comm *comms[2] = {self->comm, split(self->comm, 0, 0)};
    am_request *requests[REQUESTS + 1] = {0};
    int32_t values[REQUESTS] = {0};
    size_t index;
    for (int i = 0; self->index == 0 && i < REQUESTS; i++)
        requests[i] = post_int(comms[i % 2], AM_RECV, &values[i], 1, i);
    for (int turn = 0; turn < REQUESTS && self->index <= 1; turn++) {
        int32_t next = order[turn];
        if (self->index == 1) {
            CHECK_OK(am_recv(self->comm, NULL, 0, AM_U8, 0, 0));
            pause_for(turn == 1 ? 0.02 : 0); /* long enough to fall asleep */
            CHECK_OK(am_send(comms[next % 2], &next, 1, AM_I32, 0, next));
            continue;
        }
        CHECK_OK(am_test_any(requests, COUNT(requests), &index));
        CHECK_EQUAL(index, COUNT(requests));
        CHECK_OK(am_send(self->comm, NULL, 0, AM_U8, 1, 0));
        do
            CHECK_OK(
                (turn % 3 == 2 ? am_test_any : am_wait_any)(requests, COUNT(requests), &index));
        while (turn % 3 == 2 && index == COUNT(requests));
        CHECK_EQUAL(index, next);
        CHECK(values[next] == next && !requests[next]);
    }
    CHECK_OK(am_wait_any(requests, COUNT(requests), &index));
    CHECK_EQUAL(index, COUNT(requests));
    CHECK_OK(am_barrier(self->comm));
    am_comm_destroy(comms[1]);
}

static void cancel_ends_only_unmatched_receives(struct rank *self)
{
    am_comm *comm = self->comm;
    int32_t first = 0, second = 0, sent = 8;
    am_request *cancelled = post_int(comm, AM_RECV, &first, AM_ANY_SOURCE, 1);
    am_request *kept = post_int(comm, AM_RECV, &second, self->index, 1);
    CHECK_OK(am_cancel(cancelled));
    CHECK_OK(am_cancel(cancelled));
    am_request *send = post_int(comm, AM_SEND, &sent, self->index, 1);
    CHECK_OK(am_cancel(send));
    CHECK_OK(am_send_recv(comm, NULL, 0, self->index, 2, NULL, 0, self->index, 2, AM_U8, NULL));
    CHECK_OK(am_cancel(kept));
    CHECK_STATUS(am_wait(cancelled), AM_ERR_CANCELLED);
    CHECK_OK(am_wait(kept));
    CHECK_OK(am_wait(send));
    CHECK(first == 0 && second == 8);
    check_usable(comm);
}

static void destroy_finishes_released_sends(struct rank *self)
{
    if (self->index == 0) {
        int32_t never;
        struct message message = message_to(1, 0, LONG, 3);
        am_request_release(post_int(self->comm, AM_RECV, &never, 1, 0));
        am_request_release(post(self->comm, &message.call));
        leave(self);
        message_verify(message);
    } else if (self->index == 1) {
        pause_for(0.05);
        message_run(self->comm, message_from(0, 0, LONG, 3));
    }
}

/* Every rank passes the bad argument, which alone would not fail the communicator. */
static void a_released_failure_is_not_lost(struct rank *self)
{
    am_request_release(post(self->comm, CALL(AM_BROADCAST, .root = -1)));
    am_status status;
    while ((status = am_barrier(self->comm)) == AM_OK)
        continue;
    CHECK_STATUS(status, AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "released broadcast #1");
}

struct outcome {
    _Atomic int calls;
    am_status status;
    char error[200];
    am_envelope envelope, seen;
};

static void note_outcome(void *context, am_status status, const char *error)
{
    struct outcome *outcome = context;
    outcome->status = status;
    outcome->seen = outcome->envelope;
    snprintf(outcome->error, sizeof outcome->error, "%s", error);
    outcome->calls++;
}

static void a_callback_runs_once_with_the_result(struct rank *self)
{
    am_comm *comm = self->comm;
    struct outcome received = {0}, sent = {0}, cancelled = {0}, closed = {0};
    int32_t value = 0, unused;
    am_request *request;
    CHECK_OK(am_post_recv(comm, &value, 1, AM_I32, AM_ANY_SOURCE, 4, &received.envelope, &request));
    CHECK_OK(am_on_finish(request, note_outcome, &received));
    CHECK_STATUS(am_on_finish(request, note_outcome, &received), AM_ERR_ARGUMENT);
    CHECK_EQUAL(received.calls, 0);
    CHECK_OK(am_barrier(comm));
    am_request *send = post_int(comm, AM_SEND, &(int32_t){6}, (self->index + 1) % self->size, 4);
    CHECK_OK(am_on_finish(send, note_outcome, &sent));
    CHECK_OK(am_wait(request));
    CHECK_OK(am_wait(send));
    CHECK(received.calls == 1 && sent.calls == 1 && value == 6);
    CHECK(received.status == AM_OK && !*received.error && received.seen.tag == 4);

    request = post_int(comm, AM_RECV, &unused, AM_ANY_SOURCE, 5);
    CHECK_OK(am_on_finish(request, note_outcome, &cancelled));
    CHECK_OK(am_cancel(request));
    CHECK_STATUS(am_wait(request), AM_ERR_CANCELLED);
    CHECK(cancelled.calls == 1 && strstr(cancelled.error, "cancelled"));
    CHECK_OK(am_barrier(comm));

    request = post_int(comm, AM_RECV, &unused, self->index, 5);
    CHECK_OK(am_on_finish(request, note_outcome, &closed));
    am_request_release(request);
    leave(self);
    CHECK(closed.calls == 1 && closed.status == AM_ERR_CLOSED);
}

enum { RALLIES = 20000 };

struct rally {
    am_comm *comm;
    int peer;
    int32_t value;
    am_kind next;
    _Atomic bool over;
};

/* Each callback posts the next call. One that recursed would overflow the stack. */
static void play(void *context, am_status status, const char *error)
{
    struct rally *rally = context;
    (void)error;
    CHECK_OK(status);
    am_kind kind = rally->next;
    if (++rally->value >= (rally->peer == AM_NULL_PEER ? RALLIES : 100)) {
        rally->over = true;
        return;
    }
    rally->next = kind == AM_SEND ? AM_RECV : AM_SEND;
    am_request *request = post_int(rally->comm, kind, &rally->value, rally->peer, 0);
    CHECK_OK(am_on_finish(request, play, rally));
    am_request_release(request);
}

/* The callbacks of one communicator run while the thread blocks on another. */
static void callbacks_may_post(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    struct rally rally = {other, self->round || self->index > 1 ? AM_NULL_PEER : 1 - self->index,
                          .next = self->index ? AM_RECV : AM_SEND};
    play(&rally, AM_OK, "");
    for (int32_t over = 0; !over;) {
        over = rally.over;
        CHECK_OK(am_all_reduce(self->comm, &over, &over, 1, AM_I32, AM_MIN));
    }
    am_comm_destroy(other);
}

struct relay {
    am_comm *comm;
    struct message messages[3];
    int sent;
};

static void send_next(void *context, am_status status, const char *error)
{
    struct relay *relay = context;
    (void)error;
    CHECK_OK(status);
    if (relay->sent == COUNT(relay->messages))
        return;
    am_request *request = post(relay->comm, &relay->messages[relay->sent++].call);
    CHECK_OK(am_on_finish(request, send_next, relay));
    am_request_release(request);
}

static void destroy_finishes_what_callbacks_release(struct rank *self)
{
    struct relay relay = {.comm = self->comm};
    for (int i = 0; i < COUNT(relay.messages) && self->index == 0; i++)
        relay.messages[i] = message_to(1, 0, LONG, i);
    if (self->index == 0) {
        send_next(&relay, AM_OK, "");
        leave(self);
    }
    for (int i = 0; i < COUNT(relay.messages) && self->index <= 1; i++) {
        if (self->index == 0) {
            message_verify(relay.messages[i]);
        } else {
            pause_for(0.02);
            message_run(self->comm, message_from(0, 0, LONG, i));
        }
    }
}

struct attempt {
    am_comm *comm;
    _Atomic am_status status;
    _Atomic bool over;
};

static void post_again(void *context, am_status status, const char *error)
{
    struct attempt *attempt = context;
    am_request *request;
    (void)status, (void)error;
    attempt->status = am_post_recv(attempt->comm, NULL, 0, AM_U8, 0, 0, NULL, &request);
}

/* Nothing would ever finish it. */
static void a_post_during_destroy_is_refused(struct rank *self)
{
    struct attempt attempt = {.comm = self->comm};
    CHECK_OK(am_on_finish(post_int(self->comm, AM_RECV, &(int32_t){0}, self->index, 0), post_again,
                          &attempt));
    leave(self);
    CHECK_STATUS(attempt.status, AM_ERR_CLOSED);
}

static void destroy_own(void *context, am_status status, const char *error)
{
    (void)status, (void)error;
    am_comm_destroy(context);
}

static void wait_for_own(void *request, am_status status, const char *error)
{
    (void)status, (void)error;
    size_t index;
    CHECK_STATUS(am_wait(*(am_request **)request), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_wait_any(request, 1, &index), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "while its callback runs");
}

static void a_callback_cannot_wait_for_its_own_request(struct rank *self)
{
    am_request *request = post_int(self->comm, AM_SEND, &(int32_t){0}, AM_NULL_PEER, 0);
    CHECK_OK(am_on_finish(request, wait_for_own, &request));
    CHECK_OK(am_wait(request));
    CHECK_SAYS(self->comm, "while its callback runs");
}

static void a_callback_that_destroys_its_communicator_fails_it(struct rank *self)
{
    am_request *request = post_int(self->comm, AM_SEND, &(int32_t){0}, AM_NULL_PEER, 0);
    if (self->index == 0)
        CHECK_OK(am_on_finish(request, destroy_own, self->comm));
    am_wait(request); /* which fails if rank 0 came first */
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "in one of its own callbacks");
}

static void receive_elsewhere(void *context, am_status status, const char *error)
{
    struct attempt *attempt = context;
    (void)error;
    CHECK_OK(status);
    CHECK_OK(am_send(attempt->comm, NULL, 0, AM_U8, 1, 0));
    attempt->status = am_run(
        attempt->comm, CALL(AM_RECV, .out = am_vector(NULL, 0, AM_U8), .peer = 1, .timeout = 20));
    attempt->over = true;
}

/* The callback holds up the thread that advances its communicator: in round 0 a waiting one, and in
 * round 1 the progress thread. Rank 1 answers only once it has the long message. */
static void calls_go_on_while_a_callback_blocks(struct rank *self)
{
    struct attempt attempt = {.comm = split(self->comm, 0, 0)};
    if (self->index == 0) {
        struct message message = message_to(1, 0, LONG, 1);
        int32_t value;
        am_request *send = post(self->comm, &message.call);
        am_request *receive = post_int(self->comm, AM_RECV, &value, 1, 0);
        CHECK_OK(am_on_finish(receive, receive_elsewhere, &attempt));
        harness_barrier(self);
        while (self->round && !attempt.over)
            pause_for(1e-3);
        CHECK_OK(am_wait(receive));
        CHECK_OK(attempt.status);
        CHECK_OK(am_wait(send));
        message_verify(message);
    } else {
        harness_barrier(self);
    }
    if (self->index == 1) {
        CHECK_OK(am_send(self->comm, &(int32_t){0}, 1, AM_I32, 0, 0));
        CHECK_OK(am_recv(attempt.comm, NULL, 0, AM_U8, 0, 0));
        message_run(self->comm, message_from(0, 0, LONG, 1));
        CHECK_OK(am_send(attempt.comm, NULL, 0, AM_U8, 0, 0));
    }
    am_comm_destroy(attempt.comm);
}

static void a_batch_is_one_request(struct rank *self)
{
    int32_t sum = self->index, root = self->index + 10;
    int next = (self->index + 1) % self->size, last = (self->index + self->size - 1) % self->size;
    struct message out = message_to(next, 0, LONG, self->index),
                   in = message_from(last, 0, LONG, last);
    am_stats stats = {.struct_size = sizeof stats};
    am_tensor sums = am_vector(&sum, 1, AM_I32), roots = am_vector(&root, 1, AM_I32);
    const am_call calls[] = {out.call,
                             *CALL(AM_ALL_REDUCE, AM_SUM, .in = sums, .out = sums, .stats = &stats),
                             in.call, *CALL(AM_BROADCAST, .in = roots, .out = roots)};
    CHECK_OK(am_run_batch(self->comm, calls, COUNT(calls)));
    CHECK(sum == self->size * (self->size - 1) / 2 && root == 10);
    CHECK_TEXT(stats.name, "all_reduce");
    message_verify(out);
    message_verify(in);
    CHECK_OK(am_run_batch(self->comm, NULL, 0));
}

static void a_batch_is_checked_as_one(struct rank *self)
{
    am_call calls[3] = {*CALL(AM_BARRIER), *CALL(AM_BARRIER), *CALL(AM_BARRIER)};
    bool differs = self->index == 1;
    calls[2].refusal = differs && self->round == 1 ? "it is sparse" : NULL;
    calls[0].struct_size = differs && self->round == 2 ? 0 : sizeof *calls;
    CHECK_STATUS(am_run_batch(self->comm, differs && self->round == 3 ? NULL : calls,
                              differs && self->round == 0 ? 2 : 3),
                 self->round ? AM_ERR_ARGUMENT : AM_ERR_MISMATCH);
    static const char *const words[] = {"rank 1 called barrier in a batch of 2 collectives",
                                        "it is sparse", "struct_size", "is NULL"};
    CHECK_SAYS(self->comm, "%s", words[self->round]);
}

/* Rank 0's next call must not be taken for the second of the others' batch. */
static void batches_that_all_start_badly_must_agree_too(struct rank *self)
{
    const am_call calls[] = {*CALL(AM_BARRIER, .refusal = "no"), *CALL(AM_BARRIER)};
    CHECK_STATUS(am_run_batch(self->comm, calls, self->index ? 2 : 1), AM_ERR_ARGUMENT);
    check_stuck(self->comm, AM_ERR_ARGUMENT);
}

/* A message to the rank itself is there at once, so the call never stalls. */
static void send_recv_advances_other_communicators(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    struct outcome received = {0};
    am_request *request = post_int(other, AM_RECV, &(int32_t){0}, self->index, 0);
    CHECK_OK(am_on_finish(request, note_outcome, &received));
    CHECK_OK(am_send(other, &(int32_t){1}, 1, AM_I32, self->index, 0));
    for (int i = 0; i < 100 && !received.calls; i++)
        CHECK_OK(am_send_recv(self->comm, NULL, 0, self->index, 0, NULL, 0, self->index, 0, AM_U8,
                              NULL));
    CHECK_EQUAL(received.calls, 1);
    CHECK_OK(am_wait(request));
    am_comm_destroy(other);
}

/* The callback interrupts a blocking send on another communicator, which rank 1 waits for. */
static void a_call_goes_on_while_a_callback_from_elsewhere_blocks(struct rank *self)
{
    struct attempt attempt = {.comm = split(self->comm, 0, 0)};
    int32_t value = 0;
    if (self->index == 0) {
        am_request *receive = post_int(attempt.comm, AM_RECV, &value, 1, 1);
        CHECK_OK(am_on_finish(receive, receive_elsewhere, &attempt));
        harness_barrier(self);
        message_run(self->comm, message_to(1, 0, LONG, 1));
        CHECK_OK(am_wait(receive));
        CHECK_OK(attempt.status);
    } else {
        harness_barrier(self);
    }
    if (self->index == 1) {
        CHECK_OK(am_send(attempt.comm, &value, 1, AM_I32, 0, 1));
        CHECK_OK(am_recv(attempt.comm, NULL, 0, AM_U8, 0, 0));
        message_run(self->comm, message_from(0, 0, LONG, 1));
        CHECK_OK(am_send(attempt.comm, NULL, 0, AM_U8, 0, 0));
    }
    am_comm_destroy(attempt.comm);
}

static void a_callback_that_destroys_what_its_thread_waits_on_fails_it(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    am_request *request = post_int(other, AM_RECV, &(int32_t){0}, 0, 0);
    CHECK_OK(am_on_finish(request, destroy_own, self->comm));
    CHECK_OK(am_send(other, &(int32_t){1}, 1, AM_I32, 0, 0));
    CHECK_STATUS(am_recv(self->comm, NULL, 0, AM_U8, 0, 0), AM_ERR_ABORTED);
    CHECK_OK(am_wait(request));
    am_comm_destroy(other);
}

struct follower {
    am_request *request;
    struct outcome outcome;
};

static void follow_up(void *context, am_status status, const char *error)
{
    struct follower *follower = context;
    (void)error;
    CHECK_OK(status);
    CHECK_OK(am_on_finish(follower->request, note_outcome, &follower->outcome));
}

/* Nothing else is posted on the other communicator, so nobody would come to run it later. */
static void a_callback_may_set_one_for_a_finished_request_elsewhere(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    struct follower follower = {.request =
                                    post_int(other, AM_SEND, &(int32_t){0}, AM_NULL_PEER, 0)};
    CHECK_OK(am_barrier(self->comm));
    am_request *first = post_int(self->comm, AM_SEND, &(int32_t){0}, AM_NULL_PEER, 0);
    CHECK_OK(am_on_finish(first, follow_up, &follower));
    CHECK_OK(am_wait(first));
    CHECK_OK(am_barrier(self->comm));
    CHECK_EQUAL(follower.outcome.calls, 1);
    CHECK_OK(am_wait(follower.request));
    am_comm_destroy(other);
}

struct forwarder {
    am_comm *from, *to;
    int round, calls;
};

/* In round 0 it sends on another communicator. In the others it waits for a request of its own
 * communicator that has a callback too. */
static void forward(void *context, am_status status, const char *error)
{
    struct forwarder *forwarder = context;
    struct outcome outcome = {0};
    (void)error;
    CHECK_OK(status);
    forwarder->calls++;
    if (!forwarder->round) {
        CHECK_OK(am_send(forwarder->to, NULL, 0, AM_U8, AM_NULL_PEER, 0));
        return;
    }
    am_request *request = post_int(forwarder->from, AM_SEND, &(int32_t){0}, AM_NULL_PEER, 0);
    CHECK_OK(am_on_finish(request, note_outcome, &outcome));
    CHECK_OK(forwarder->round == 1 ? am_wait(request) : am_wait_any(&request, 1, &(size_t){0}));
    CHECK_EQUAL(outcome.calls, 1);
}

/* If the call in each callback ran the next one, they would overflow the stack. */
static void many_callbacks_may_block(struct rank *self)
{
    enum { MANY = 20000 };
    struct forwarder forwarder = {self->comm, split(self->comm, 0, 0), .round = self->round};
    am_request *request = NULL;
    for (int i = 0; i < MANY && self->index == 0; i++) {
        am_request_release(request);
        CHECK_OK(am_post_recv(self->comm, NULL, 0, AM_U8, 1, 0, NULL, &request));
        CHECK_OK(am_on_finish(request, forward, &forwarder));
    }
    for (int i = 0; i < MANY && self->index == 1; i++)
        CHECK_OK(am_send(self->comm, NULL, 0, AM_U8, 0, 0));
    harness_barrier(self);
    if (self->index == 0) {
        CHECK_OK(am_wait(request));
        CHECK_EQUAL(forwarder.calls, MANY);
    }
    am_comm_destroy(forwarder.to);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(any_gives_the_one_that_finished, .sizes = {2}),
        ON_PROCESSES(any_gives_the_one_that_finished, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_PROCESSES(cancel_ends_only_unmatched_receives, .sizes = {2}),
        ON_BOTH(destroy_finishes_released_sends, .sizes = {2}),
        ON_PROCESSES(destroy_finishes_released_sends, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_PROCESSES(a_released_failure_is_not_lost, .sizes = {2}),
        ON_BOTH(a_callback_runs_once_with_the_result, .sizes = {1, 3}),
        ON_PROCESSES(a_callback_runs_once_with_the_result, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_PROCESSES(callbacks_may_post, .sizes = {2}, .rounds = 2),
        ON_THREADS(callbacks_may_post, .sizes = {2}, .rounds = 2, WITH_PROGRESS_THREAD),
        ON_PROCESSES(destroy_finishes_what_callbacks_release, .sizes = {2}),
        ON_BOTH(destroy_finishes_what_callbacks_release, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_THREADS(a_post_during_destroy_is_refused, .sizes = {1}),
        ON_PROCESSES(calls_go_on_while_a_callback_blocks, .sizes = {2}),
        ON_PROCESSES(calls_go_on_while_a_callback_blocks, .sizes = {2}, .rounds = 2,
                     WITH_PROGRESS_THREAD),
        ON_PROCESSES(a_callback_cannot_wait_for_its_own_request, .sizes = {1}),
        ON_PROCESSES(a_callback_that_destroys_its_communicator_fails_it, .sizes = {2}),
        ON_BOTH(a_batch_is_one_request, .sizes = {1, 3}),
        ON_PROCESSES(a_batch_is_checked_as_one, .sizes = {3}, .rounds = 4),
        ON_PROCESSES(batches_that_all_start_badly_must_agree_too, .sizes = {2}),
        ON_THREADS(send_recv_advances_other_communicators, .sizes = {1}),
        ON_PROCESSES(a_call_goes_on_while_a_callback_from_elsewhere_blocks, .sizes = {2}),
        ON_THREADS(a_callback_that_destroys_what_its_thread_waits_on_fails_it, .sizes = {1}),
        ON_THREADS(a_callback_may_set_one_for_a_finished_request_elsewhere, .sizes = {1}),
        ON_PROCESSES(many_callbacks_may_block, .sizes = {2}, .rounds = 3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
