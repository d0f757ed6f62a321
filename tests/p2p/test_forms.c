/* The forms of a message beyond an exact receive: capacities, wildcards, probes and the null peer.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/job.h"
#include "support/message.h"
#include "support/rng.h"

enum { LONG = 70001 };
static const size_t counts[] = {0, 3, 500, LONG};

static int32_t *numbers(size_t count, int first)
{
    int32_t *data = allocate((count + 1) * sizeof *data);
    for (size_t i = 0; i < count; i++)
        data[i] = first + (int32_t)i;
    return data;
}

static void check_numbers(const int32_t *data, size_t from, size_t to, int first)
{
    for (size_t i = from; i < to; i++)
        CHECK_EQUAL(data[i], first + (int32_t)i);
}

static void send_numbers(am_comm *comm, size_t count, int first, int peer, int tag)
{
    int32_t *data = numbers(count, first);
    CHECK_OK(am_send(comm, data, count, AM_I32, peer, tag));
    free(data);
}

static void check_envelope(am_envelope envelope, int peer, int tag, size_t count)
{
    CHECK_EQUAL(envelope.peer, peer);
    CHECK_EQUAL(envelope.tag, tag);
    CHECK_EQUAL(envelope.count, count);
    CHECK_EQUAL(envelope.dtype, AM_I32);
}

static void a_capacity_takes_shorter_messages(struct rank *self)
{
    for (int turn = 0; turn < 3 * COUNT(counts); turn++) {
        size_t count = counts[turn / 3], capacity = LONG + (size_t)turn % 2;
        if (self->index == 0) {
            send_numbers(self->comm, count, 7, 1, turn);
            continue;
        }
        int32_t *data = numbers(capacity, -LONG);
        am_envelope envelope;
        am_request *request;
        if (turn % 3) {
            CHECK_OK(am_recv_up_to(self->comm, data, capacity, AM_I32, 0,
                                   turn % 3 == 1 ? turn : AM_ANY_TAG, &envelope));
        } else {
            CHECK_OK(am_post_recv_up_to(self->comm, data, capacity, AM_I32, AM_ANY_SOURCE, turn,
                                        &envelope, &request));
            CHECK_OK(am_wait(request));
        }
        check_envelope(envelope, 0, turn, count);
        CHECK_EQUAL(last_stats(self->comm).bytes_received, count * sizeof *data);
        check_numbers(data, 0, count, 7);
        check_numbers(data, count, capacity, -LONG);
        free(data);
    }
}

static void a_strided_capacity_fills_in_order(struct rank *self)
{
    size_t count = counts[self->round];
    if (self->index == 0) {
        send_numbers(self->comm, count, 7, 1, 0);
        return;
    }
    int32_t *data = numbers(2 * (size_t)LONG, 0);
    am_call call = *CALL(AM_RECV, .out = am_vector(data, LONG, AM_I32), .up_to = true);
    call.out.strides[0] = 2;
    CHECK_OK(am_run(self->comm, &call));
    for (size_t i = 0; i < 2 * (size_t)LONG; i++)
        CHECK_EQUAL(data[i], i % 2 || i / 2 >= count ? i : 7 + i / 2);
    free(data);
}

static void a_message_past_the_capacity_is_a_mismatch(struct rank *self)
{
    size_t count = counts[self->round + 1];
    int32_t *data = numbers(count, 0);
    if (self->index == 0) {
        am_send(self->comm, data, count, AM_I32, 1, 4);
    } else {
        data[count - 1] = -1;
        CHECK_STATUS(am_recv_up_to(self->comm, data, count - 1, AM_I32, 0, 4, NULL),
                     AM_ERR_MISMATCH);
        CHECK_SAYS(self->comm, "expected at most %zu x i32", count - 1);
        CHECK_EQUAL(data[count - 1], -1);
    }
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_MISMATCH);
    free(data);
}

/* A message goes to the oldest receive that it matches, of whatever pattern; and a receive takes
 * the oldest message. Round 0 posts the receives first, and round 1 sends first. */
static void wildcards_keep_the_order(struct rank *self)
{
    enum { MESSAGES = 300 };
    struct rng rng = {5};
    am_request *requests[MESSAGES] = {0};
    am_envelope envelopes[MESSAGES];
    int32_t values[MESSAGES], last = 0;
    int tags[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        tags[i] = random_below(&rng, 3);
    if (self->index == 0) {
        if (self->round == 0)
            CHECK_OK(am_barrier(self->comm));
        for (int i = 0; i <= MESSAGES; i++)
            send_numbers(self->comm, 1, i, 1, i < MESSAGES ? tags[i] : 9);
        return;
    }
    if (self->round == 1)
        CHECK_OK(am_recv(self->comm, &last, 1, AM_I32, 0, 9));
    for (int i = 0; i < MESSAGES; i++)
        CHECK_OK(am_post_recv(self->comm, &values[i], 1, AM_I32,
                              one_in(&rng, 2) ? 0 : AM_ANY_SOURCE,
                              one_in(&rng, 2) ? tags[i] : AM_ANY_TAG, &envelopes[i], &requests[i]));
    if (self->round == 0) {
        CHECK_OK(am_barrier(self->comm));
        CHECK_OK(am_recv(self->comm, &last, 1, AM_I32, 0, 9));
    }
    CHECK_OK(am_wait_all(requests, MESSAGES));
    check_numbers(values, 0, MESSAGES, 0);
    for (int i = 0; i < MESSAGES; i++)
        check_envelope(envelopes[i], 0, tags[i], 1);
}

static void ready_senders_take_turns(struct rank *self)
{
    enum { EACH = 12 };
    int senders = self->size - 1, served[MOST_RANKS] = {0};
    for (int i = 0; self->index && i < EACH; i++)
        send_numbers(self->comm, 1, i, 0, 0);
    CHECK_OK(am_barrier(self->comm));
    const char *link = last_stats(self->comm).link;
    for (int i = 0; !self->index && i < senders * EACH; i++) {
        int32_t value;
        am_envelope envelope;
        CHECK_OK(am_recv_up_to(self->comm, &value, 1, AM_I32, AM_ANY_SOURCE, 0, &envelope));
        CHECK_EQUAL(value, served[envelope.peer]++);
        if (strcmp(link, "memory") == 0) /* over a network, some may still be on their way */
            CHECK_EQUAL(value, i / senders);
    }
}

static void a_probe_looks_or_claims(struct rank *self)
{
    am_comm *comm = self->comm;
    size_t count = counts[self->round];
    am_envelope envelope;
    am_message *message;
    bool found = true;
    if (self->index == 1) {
        CHECK_OK(am_try_probe(comm, 0, AM_ANY_TAG, &found, &envelope, &message));
        CHECK(!found && !message);
    }
    CHECK_OK(am_barrier(comm));
    int32_t *data = numbers(count, 1), other = 0;
    if (self->index == 0) {
        am_request *request;
        CHECK_OK(am_post_send(comm, data, count, AM_I32, 1, 3, &request));
        send_numbers(comm, 1, 99, 1, 3);
        CHECK_OK(am_wait(request));
    } else {
        CHECK_OK(am_probe(comm, AM_ANY_SOURCE, AM_ANY_TAG, &envelope, NULL));
        check_envelope(envelope, 0, 3, count);
        CHECK_OK(am_try_probe(comm, 0, 3, &found, &envelope, &message));
        CHECK(found && message);
        check_envelope(envelope, 0, 3, count);
        CHECK_OK(am_recv(comm, &other, 1, AM_I32, 0, 3));
        CHECK_EQUAL(other, 99);
        memset(data, 0, count * sizeof *data);
        CHECK_OK(am_recv_message(comm, message, data, count + 1, AM_I32));
        check_numbers(data, 0, count, 1);
    }
    free(data);
}

enum { PROBERS = 3, CLAIMS = 40 };

struct prober {
    am_comm *comm;
    _Atomic int *seen;
};

static void *claim_and_receive(void *argument)
{
    const struct prober *prober = argument;
    for (int i = 0; i < CLAIMS; i++) {
        am_envelope envelope;
        am_message *message;
        CHECK_OK(am_probe(prober->comm, AM_ANY_SOURCE, AM_ANY_TAG, &envelope, &message));
        int32_t *data = numbers(envelope.count, 0);
        CHECK_OK(am_run(prober->comm, CALL(AM_RECV, .out = am_vector(data, envelope.count, AM_I32),
                                           .message = message)));
        check_numbers(data, 0, envelope.count, envelope.tag);
        prober->seen[envelope.tag]++;
        free(data);
    }
    return NULL;
}

static void threads_claim_each_message_once(struct rank *self)
{
    _Atomic int seen[PROBERS * CLAIMS] = {0};
    pthread_t threads[PROBERS];
    struct prober prober = {self->comm, seen};
    if (self->index == 0) {
        for (int i = 0; i < PROBERS * CLAIMS; i++)
            send_numbers(self->comm, (size_t)i * 17, i, 1, i);
        return;
    }
    for (int i = 0; i < PROBERS; i++)
        CHECK(pthread_create(&threads[i], NULL, claim_and_receive, &prober) == 0);
    for (int i = 0; i < PROBERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < PROBERS * CLAIMS; i++)
        CHECK_EQUAL(seen[i], 1);
}

static void a_claim_belongs_to_its_communicator(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    am_message *message;
    int32_t value;
    send_numbers(self->comm, 1, 0, 0, 0);
    CHECK_OK(am_probe(self->comm, 0, 0, NULL, &message));
    CHECK_STATUS(am_recv_message(other, message, &value, 1, AM_I32), AM_ERR_ARGUMENT);
    CHECK_SAYS(other, "another communicator");
    am_comm_destroy(other);
}

/* A shift along a line of ranks, and then in place around a ring. */
static void send_recv_shifts(struct rank *self)
{
    int rank = self->index, size = self->size;
    for (int i = 0; i < COUNT(counts); i++) {
        int32_t *in = numbers(counts[i], rank), *out = numbers(counts[i], -5);
        am_envelope envelope;
        CHECK_OK(am_send_recv(self->comm, in, counts[i], rank + 1 < size ? rank + 1 : AM_NULL_PEER,
                              2, out, counts[i], rank ? rank - 1 : AM_NULL_PEER, AM_ANY_TAG, AM_I32,
                              &envelope));
        check_numbers(out, 0, counts[i], rank ? rank - 1 : -5);
        if (rank)
            check_envelope(envelope, rank - 1, 2, counts[i]);
        else
            check_envelope(envelope, AM_NULL_PEER, AM_ANY_TAG, 0);
        CHECK_OK(am_send_recv(self->comm, in, counts[i], (rank + 1) % size, 1, in, counts[i],
                              (rank + size - 1) % size, 1, AM_I32, NULL));
        check_numbers(in, 0, counts[i], (rank + size - 1) % size);
        free(in);
        free(out);
    }
}

static void the_null_peer_is_always_ready(struct rank *self)
{
    int32_t value = 5;
    am_envelope envelope;
    am_message *message;
    am_request *request;
    bool finished;
    CHECK_OK(am_post_send(self->comm, &value, 1, AM_I32, AM_NULL_PEER, 0, &request));
    CHECK_OK(am_test(request, &finished));
    CHECK(finished);
    CHECK_OK(am_probe(self->comm, AM_NULL_PEER, 0, &envelope, &message));
    CHECK(envelope.peer == AM_NULL_PEER && !envelope.count && !message);
    CHECK_OK(am_recv_message(self->comm, message, &value, 1, AM_I32));
    CHECK_EQUAL(value, 5);
    CHECK_STATUS(self->round ? am_send(self->comm, &value, 1, AM_I32, 0, AM_ANY_TAG)
                             : am_recv(self->comm, &value, 1, AM_I32, AM_NO_RANK, 0),
                 AM_ERR_ARGUMENT);
}

/* The first message opens the channel, so that the chunks of the second go ahead of its CTS. */
static void no_receive_gets_the_chunks_of_a_mismatched_message(struct rank *self)
{
    enum { BYTES = 8192 };
    struct message messages[2] = {0};
    am_request *requests[2] = {0};
    if (self->index <= 1)
        message_run(self->comm,
                    self->index ? message_to(0, 0, BYTES, 9) : message_from(1, 0, BYTES, 9));
    harness_barrier(self);
    for (int i = 0; i < 2 && self->index == 0; i++) {
        messages[i] = message_from(1, i, BYTES - !i, i);
        requests[i] = post(self->comm, &messages[i].call);
    }
    harness_barrier(self);
    for (int i = 0; i < 2 && self->index == 1; i++) {
        messages[i] = message_to(0, i, BYTES, i);
        requests[i] = post(self->comm, &messages[i].call);
    }
    harness_barrier(self);
    if (self->index != 0 && self->index != 1)
        return;
    am_status first = am_wait(requests[0]); /* between hosts the send is eager, and succeeds */
    CHECK(first == AM_ERR_MISMATCH || (self->index == 1 && first == AM_OK));
    (am_wait(requests[1]) == AM_OK ? message_verify : message_verify_failed)(messages[1]);
    message_verify_failed(messages[0]);
}

static void a_probe_of_the_null_peer_describes_a_message_that_can_be_received(struct rank *self)
{
    am_envelope next;
    am_message *message;
    CHECK_OK(am_probe(self->comm, AM_NULL_PEER, 7, &next, &message));
    CHECK_OK(am_recv_message(self->comm, message, NULL, next.count, next.dtype));
}

static void a_sender_that_has_left_is_told_with_what_it_sent(struct rank *self)
{
    int32_t value = 0;
    if (self->index == 1) {
        CHECK_OK(am_send(self->comm, &value, 1, AM_I32, 0, 1));
        leave(self);
    } else if (self->index == 0) {
        CHECK_STATUS(am_recv(self->comm, &value, 1, AM_I32, 1, 2), AM_ERR_LEFT);
        CHECK_SAYS(self->comm, "expects tag 2, but rank 1 has sent it 1 x i32 with tag 1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_capacity_takes_shorter_messages, .sizes = {2}),
        ON_BOTH(a_strided_capacity_fills_in_order, .sizes = {2}, .rounds = COUNT(counts)),
        ON_BOTH(a_message_past_the_capacity_is_a_mismatch, .sizes = {2}, .rounds = 3),
        ON_BOTH(wildcards_keep_the_order, .sizes = {2}, .rounds = 2),
        ON_BOTH(ready_senders_take_turns, .sizes = {4}),
        ON_BOTH(a_probe_looks_or_claims, .sizes = {2}, .rounds = COUNT(counts)),
        ON_BOTH(threads_claim_each_message_once, .sizes = {2}, .options.progress_thread = true),
        ON_THREADS(a_claim_belongs_to_its_communicator, .sizes = {1}),
        ON_BOTH(send_recv_shifts, .sizes = {1, 2, 3}),
        ON_THREADS(the_null_peer_is_always_ready, .sizes = {1}, .rounds = 2),
        ON_PROCESSES(no_receive_gets_the_chunks_of_a_mismatched_message, .sizes = {2}),
        ON_PROCESSES(a_probe_of_the_null_peer_describes_a_message_that_can_be_received,
                     .sizes = {1}),
        ON_BOTH(a_sender_that_has_left_is_told_with_what_it_sent, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
