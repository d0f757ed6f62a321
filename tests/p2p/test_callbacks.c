/* Callbacks of requests: when they run, and what they may do. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "support/job.h"
#include "support/message.h"

enum { LONG = 300007 };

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

#define WITH_PROGRESS_THREAD .options.progress_thread = true

int main(void)
{
    const struct CMUnitTest tests[] = {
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
        ON_THREADS(send_recv_advances_other_communicators, .sizes = {1}),
        ON_PROCESSES(a_call_goes_on_while_a_callback_from_elsewhere_blocks, .sizes = {2}),
        ON_THREADS(a_callback_that_destroys_what_its_thread_waits_on_fails_it, .sizes = {1}),
        ON_THREADS(a_callback_may_set_one_for_a_finished_request_elsewhere, .sizes = {1}),
        ON_PROCESSES(many_callbacks_may_block, .sizes = {2}, .rounds = 3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
