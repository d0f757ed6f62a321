/* Eager messages: within the budget they need nothing of their receiver, and past it senders wait.
 */
#include <stdlib.h>

#include "support/job.h"
#include "support/message.h"

enum { BYTES = 100, COST = BYTES + 256, BUDGET = 1 << 20 };

static void small_budget(struct rank *self)
{
    CHECK(setenv("ALLMESH_EAGER_BUDGET", self->round ? "1048576" : " 1 MiB\r", 1) == 0);
}

static void no_budget(struct rank *self)
{
    (void)self;
    CHECK(setenv("ALLMESH_EAGER_BUDGET", "0", 1) == 0);
}

static size_t within_budget(const struct rank *self)
{
    return BUDGET / (size_t)(self->size - 1) / COST;
}

/* Three times, so that the credit must come back. In round 0 the receiver waits in a barrier of
 * another communicator, and in round 1 outside the library. */
static void sends_finish_wherever_the_receiver_is(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = 0; self->index == 1 && i < within_budget(self); i++)
            message_run(self->comm, message_to(0, (int)i % 3, BYTES, i));
        if (self->round)
            harness_barrier(self);
        else
            CHECK_OK(am_barrier(other));
        for (size_t tag = 3; self->index == 0 && tag--;)
            for (size_t i = tag; i < within_budget(self); i += 3)
                message_run(self->comm, message_from(1, (int)tag, BYTES, i));
        /* This follows the credit on its channel. */
        if (self->index <= 1)
            message_run(self->comm,
                        self->index ? message_from(0, 0, 1, 1) : message_to(1, 0, 1, 1));
    }
    am_comm_destroy(other);
}

/* Rank 1 posts twice its share. Once rank 0 has received the first half, the rest must finish
 * though no receive matches it. Its bytes then wait until after their sender has left. */
static void a_send_past_the_budget_finishes_when_room_comes(struct rank *self)
{
    size_t half = within_budget(self);
    uint64_t(*data)[BYTES / 8] = calloc(2 * half, sizeof *data);
    am_request **requests = calloc(2 * half, sizeof(am_request *));
    CHECK(data && requests);
    for (size_t i = 0; self->index == 1 && i < 2 * half; i++) {
        data[i][BYTES / 8 - 1] = i;
        CHECK_OK(
            am_post_send(self->comm, data[i], BYTES / 8, AM_U64, 0, (int)(i % 2), &requests[i]));
    }
    CHECK_OK(am_barrier(self->comm));
    for (size_t i = 0; self->index == 0 && i < half; i++)
        CHECK_OK(am_recv(self->comm, data[i], BYTES / 8, AM_U64, 1, (int)(i % 2)));
    CHECK_OK(am_wait_all(requests, 2 * half));
    CHECK_OK(am_barrier(self->comm));
    if (self->index == 1 && self->round)
        leave(self);
    harness_barrier(self);
    for (size_t tag = 2; self->index == 0 && tag--;)
        for (size_t i = half + (half + tag) % 2; i < 2 * half; i += 2)
            CHECK_OK(am_recv(self->comm, data[i], BYTES / 8, AM_U64, 1, (int)tag));
    for (size_t i = 0; self->index == 0 && i < 2 * half; i++)
        CHECK_EQUAL(data[i][BYTES / 8 - 1], i);
    free(requests);
    free(data);
}

static void tiny_budget(struct rank *self)
{
    (void)self;
    CHECK(setenv("ALLMESH_EAGER_BUDGET", "16K", 1) == 0);
}

/* Between hosts, the first credit is due before its connection is open. */
static void bursts_within_the_budget_need_no_answer(struct rank *self)
{
    size_t burst = (16 << 10) / (size_t)(self->size - 1) / COST;
    for (int turn = 0; turn < 20; turn++) {
        for (size_t i = 0; self->index == 1 && i < burst; i++)
            message_run(self->comm, message_to(0, 0, BYTES, i));
        CHECK_OK(am_barrier(self->comm));
        for (size_t i = 0; self->index == 0 && i < burst; i++)
            message_run(self->comm, message_from(1, 0, BYTES, i));
        CHECK_OK(am_barrier(self->comm));
    }
}

static void messages_outlast_their_sender(struct rank *self)
{
    for (size_t i = 0; self->index == 1 && i < within_budget(self) / 2; i++)
        message_run(self->comm, message_to(0, 0, i % BYTES, i));
    if (self->index == 1)
        leave(self);
    harness_barrier(self);
    for (size_t i = 0; self->index == 0 && i < within_budget(self) / 2; i++)
        message_run(self->comm, message_from(1, 0, i % BYTES, i));
}

static void a_sender_waits_past_the_budget(struct rank *self)
{
    char data[BYTES] = {0};
    size_t sent = 0;
    am_request *request = NULL;
    for (bool finished = true; self->index == 1 && finished; sent++) {
        CHECK_OK(am_post_send(self->comm, data, BYTES, AM_U8, 0, 0, &request));
        CHECK_OK(am_wait_for(request, sent < within_budget(self) ? 60 : 0.1, &finished));
        CHECK_BELOW(sent, (double)within_budget(self) * 1.26);
    }
    if (self->index == 1) {
        CHECK(sent > within_budget(self));
        CHECK_OK(am_send(self->comm, &sent, 1, AM_U64, 0, 1));
        CHECK_OK(am_wait(request));
    } else if (self->index == 0) { /* it reads all envelopes, in search of this one */
        CHECK_OK(am_recv(self->comm, &sent, 1, AM_U64, 1, 1));
        for (size_t i = 0; i < sent; i++)
            CHECK_OK(am_recv(self->comm, data, BYTES, AM_U8, 1, 0));
    }
}

/* The budget of 0 shows which programs rely on eager sends. */
static void every_send_can_be_a_rendezvous(struct rank *self)
{
    for (size_t bytes = 0; bytes < 5000 && self->index <= 1; bytes = 3 * bytes + 1) {
        message_run(self->comm, self->index ? message_from(0, 0, bytes, bytes)
                                            : message_to(1, 0, bytes, bytes));
        CHECK_TEXT(last_stats(self->comm).algorithm, "rendezvous");
    }
    am_status status = self->index
                           ? am_barrier(self->comm)
                           : am_run(self->comm, CALL(AM_SEND, .peer = 1, .tag = 6, .timeout = 0.05,
                                                     .in = am_vector(self, 2, AM_U8)));
    CHECK_STATUS(status, AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "2 x u8 with tag 6, for which ALLMESH_EAGER_BUDGET has no room");
}

static void a_bad_budget_is_refused(struct rank *self)
{
    CHECK(setenv("ALLMESH_EAGER_BUDGET", self->round ? "-1" : "64 furlongs", 1) == 0);
    check_join_refused(self, AM_ERR_ARGUMENT, "ALLMESH_EAGER_BUDGET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(sends_finish_wherever_the_receiver_is, .sizes = {2}, .rounds = 2,
                .configure = small_budget),
        ON_BOTH(a_send_past_the_budget_finishes_when_room_comes, .sizes = {2}, .rounds = 2,
                .configure = small_budget),
        ON_BOTH(bursts_within_the_budget_need_no_answer, .sizes = {2}, .configure = tiny_budget),
        ON_BOTH(messages_outlast_their_sender, .sizes = {2}, .configure = small_budget),
        ON_BOTH(a_sender_waits_past_the_budget, .sizes = {2}, .configure = small_budget),
        ON_BOTH(every_send_can_be_a_rendezvous, .sizes = {2}, .configure = no_budget),
        ON_PROCESSES(a_bad_budget_is_refused, .sizes = {2}, .rounds = 2, .unjoined = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
