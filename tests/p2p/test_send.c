/* Send and receive: matching by peer and tag, and what happens when the two ends differ. */
#include <limits.h>

#include <stdlib.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"
#include "support/paths.h"

enum { SHORT = 9, LONG = 300007 };
static const size_t lengths[] = {0, SHORT, LONG};

static void every_length_goes_around_a_ring(struct rank *self)
{
    int next = (self->index + 1) % self->size, last = (self->index + self->size - 1) % self->size;
    unsigned paths = 0;
    for (size_t bytes = 0; bytes < 2 * LONG; bytes += bytes / 3 + 1) {
        describe("%zu bytes", bytes);
        if (self->index > 0)
            message_run(self->comm, message_from(last, 0, bytes, bytes + last));
        message_run(self->comm, message_to(next, 0, bytes, bytes + self->index));
        if (self->index == 0)
            message_run(self->comm, message_from(last, 0, bytes, bytes + last));
        paths |= last_path(self->comm);
    }
    bool reads_peer = self->is_thread && !self->options.always_copy;
    check_paths(paths, EAGER | (reads_peer ? ZERO_COPY(RENDEZVOUS) : RENDEZVOUS));
}

/* The receiver starts late, so the sender runs out of credit. */
static void one_tag_keeps_its_order(struct rank *self)
{
    struct rng rng = {1};
    if (self->index == 1)
        pause_for(0.02);
    for (int turn = 0; turn < 2000; turn++) {
        size_t bytes = random_below(&rng, turn > 500 && one_in(&rng, 50) ? 40000 : 100);
        message_run(self->comm, self->index == 0 ? message_to(1, INT_MAX, bytes, turn)
                                                 : message_from(0, INT_MAX, bytes, turn));
    }
}

/* More messages than any ring holds, received last tag first, and in order within each. */
static void no_tag_blocks_another(struct rank *self)
{
    enum { TAGS = 100, EACH = 3 };
    struct message *messages =
        allocate(sizeof *messages * TAGS * EACH); /* too much for musl's stack */
    am_request *requests[TAGS * EACH];
    for (int i = 0; i < TAGS * EACH; i++) {
        int tag = self->index == 0 ? i / EACH : TAGS - 1 - i / EACH, seed = tag * EACH + i % EACH;
        size_t bytes = seed % 7 ? seed : LONG / 8;
        if (self->index == 1) {
            message_run(self->comm, message_from(0, tag, bytes, seed));
            continue;
        }
        messages[i] = message_to(1, tag, bytes, seed);
        requests[i] = post(self->comm, &messages[i].call);
    }
    for (int i = 0; self->index == 0 && i < TAGS * EACH; i++) {
        CHECK_OK(am_wait(requests[i]));
        message_verify(messages[i]);
    }
    free(messages);
}

/* Every rank sends to every rank, itself too, before any receive is posted. */
static void crossed_sends_complete(struct rank *self)
{
    struct message messages[2 * MOST_RANKS];
    am_request *requests[2 * MOST_RANKS] = {0};
    int rank = self->index, size = self->size;
    size_t bytes = lengths[self->round];
    for (int i = 0; i < 2 * size; i++) {
        int peer = i % size;
        messages[i] = i < size ? message_to(peer, 4, bytes, rank * size + peer)
                               : message_from(peer, 4, bytes, peer * size + rank);
        requests[i] = post(self->comm, &messages[i].call);
    }
    CHECK_OK(am_wait_all(requests, 2 * size));
    for (int i = 0; i < 2 * size; i++)
        message_verify(messages[i]);
}

static void any_source_reports_the_sender(struct rank *self)
{
    enum { EACH = 5, MOST = 20000 };
    int32_t values[MOST] = {0}, received[MOST_RANKS] = {0};
    size_t count = self->round ? MOST : 1;
    for (int turn = 0; self->index > 0 && turn < EACH; turn++) {
        values[count - 1] = self->index * EACH + turn;
        CHECK_OK(am_send(self->comm, values, count, AM_I32, 0, 3));
    }
    for (int turn = 0; self->index == 0 && turn < EACH * (self->size - 1); turn++) {
        CHECK_OK(am_recv(self->comm, values, count, AM_I32, AM_ANY_SOURCE, 3));
        int sender = last_stats(self->comm).peer;
        CHECK(sender > 0 && sender < self->size);
        CHECK_EQUAL(values[count - 1], sender * EACH + received[sender]++);
    }
}

static void collectives_pass_a_pending_message(struct rank *self)
{
    size_t bytes = lengths[self->round];
    struct message message =
        self->index ? message_from(0, 0, bytes, 1) : message_to(1, 0, bytes, 1);
    am_request *request = self->index == 0 ? post(self->comm, &message.call) : NULL;
    check_every_kind(self->comm, 5000, (struct arena){0});
    CHECK_OK(request ? am_wait(request) : am_run(self->comm, &message.call));
    message_verify(message);
}

/* Rank 0 sends, rank 1 receives, and rank 2 has no part in it. */
static void check_receive_fails(struct rank *self, struct message sent, struct message received)
{
    if (self->index == 0) {
        am_status status = am_run(self->comm, &sent.call); /* a short send has already left */
        CHECK(status == AM_OK || status == AM_ERR_MISMATCH);
    } else if (self->index == 1) {
        CHECK_STATUS(am_run(self->comm, &received.call), AM_ERR_MISMATCH);
    }
    harness_barrier(self);
    check_stuck(self->comm, AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 0");
    CHECK_SAYS(self->comm, "rank 1");
    message_verify(sent);
    message_verify_failed(received);
}

static void differing_count(struct rank *self)
{
    int first = self->round % 3, second = (first + 1 + self->round / 3) % 3;
    check_receive_fails(self, message_to(1, 0, lengths[first], 1),
                        message_from(0, 0, lengths[second], 1));
    CHECK_SAYS(self->comm, "%zu x u8", lengths[first]);
    CHECK_SAYS(self->comm, "%zu x u8", lengths[second]);
}

static void differing_type(struct rank *self)
{
    struct message received = message_from(0, 0, lengths[self->round], 1);
    received.call.out.dtype = AM_I8;
    check_receive_fails(self, message_to(1, 0, lengths[self->round], 1), received);
    CHECK_SAYS(self->comm, "u8");
    CHECK_SAYS(self->comm, "i8");
}

static void bad_argument_releases_the_peer(struct rank *self)
{
    am_comm *comm = self->comm;
    char byte = 0;
    am_status status = self->index == 0   ? am_recv(comm, &byte, 1, AM_U8, 1, 0)
                       : self->round == 0 ? am_send(comm, NULL, 1, AM_U8, 0, 0)
                       : self->round == 1 ? am_send(comm, &byte, 1, AM_U8, self->size, 0)
                       : self->round == 2 ? am_send(comm, &byte, 1, AM_U8, AM_ANY_SOURCE, 0)
                                          : am_recv(comm, &byte, 1, 0, 0, 0);
    CHECK_STATUS(status, AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "rank 1");
    check_stuck(comm, AM_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(every_length_goes_around_a_ring, .sizes = {2, 5}),
        ON_BOTH(every_length_goes_around_a_ring, .sizes = {2},
                .options = {.chunk_bytes = 256, .always_copy = true}),
        ON_BOTH(one_tag_keeps_its_order, .sizes = {2}),
        ON_BOTH(no_tag_blocks_another, .sizes = {2}),
        ON_BOTH(crossed_sends_complete, .sizes = {1, 2, 5}, .rounds = COUNT(lengths)),
        ON_BOTH(any_source_reports_the_sender, .sizes = {2, 6}, .rounds = 2),
        ON_BOTH(collectives_pass_a_pending_message, .sizes = {2}, .rounds = COUNT(lengths)),
        ON_BOTH(differing_count, .sizes = {3}, .rounds = 6),
        ON_BOTH(differing_type, .sizes = {3}, .rounds = COUNT(lengths)),
        ON_BOTH(bad_argument_releases_the_peer, .sizes = {2}, .rounds = 4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
