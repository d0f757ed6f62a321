/* Requests: posting, testing and waiting, on one communicator and across several. */
#include <stdatomic.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"

enum { LONG = 100003 };

/* Each rank runs some calls and posts the others, then finishes those last to first. */
static void calls_match_in_order_however_they_are_made(struct rank *self)
{
    enum { CALLS = 60 };
    struct contiguous_case cases[CALLS];
    am_request *requests[CALLS] = {0};
    struct rng all = {self->round}, own = {self->round * 100 + self->index + 1};
    for (int i = 0; i < CALLS; i++) {
        struct call_spec spec = random_spec(&all, random_kind(&all), self->size, 3000);
        contiguous_prepare(&cases[i], self->comm, &spec);
        if (one_in(&own, 10))
            CHECK_OK(contiguous_run(&cases[i]));
        else
            requests[i] = post(self->comm, &cases[i].call);
    }
    for (int i = CALLS - 1; i >= 0; i--) {
        if (requests[i])
            CHECK_OK(one_in(&own, 2) ? am_wait(requests[i]) : test_until_finished(requests[i]));
        contiguous_verify(&cases[i]);
    }
}

/* Rank 0's post makes the first of its two chunks of results, which is shorter than a full one.
 * Rank 1 reads in place what it can, before rank 0 goes on. */
static void results_are_read_only_once_they_are_made(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 160);
    struct contiguous_case test;
    am_request *request = NULL;
    bool finished = false;
    contiguous_prepare(&test, self->comm, &spec);
    for (int turn = self->size; turn--; harness_barrier(self))
        if (turn == self->index)
            request = post(self->comm, &test.call);
    if (self->index == 1)
        CHECK_OK(am_test(request, &finished));
    harness_barrier(self);
    if (!finished)
        CHECK_OK(am_wait(request));
    contiguous_verify(&test);
}

static void posting_and_testing_do_not_block(struct rank *self)
{
    if (self->index == 1)
        event_time();
    am_request *request = post(self->comm, CALL(AM_BARRIER));
    if (self->index == 0) {
        bool finished = true;
        CHECK_OK(am_test(request, &finished));
        CHECK(!finished);
        set_event_time(now());
    }
    CHECK_OK(am_wait(request));
}

/* The call waits in the queue, behind a barrier, while its description is overwritten. */
static void description_and_label_are_copied(struct rank *self)
{
    char label[] = "layer 3";
    float values[2] = {0};
    am_tensor tensor = am_vector(values, 1 + self->index, AM_F32);
    am_call *call = CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor, .label = label);
    if (self->index == 1)
        event_time();
    am_request *barrier = post(self->comm, CALL(AM_BARRIER)), *request = post(self->comm, call);
    memset(call, 0xFF, sizeof *call);
    memset(label, 'x', sizeof label);
    set_event_time(now());
    CHECK_OK(am_wait(barrier));
    CHECK_STATUS(am_wait(request), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "\"layer 3\"");
}

static void wait_all_skips_nulls_and_gives_the_first_failure(struct rank *self)
{
    am_comm *aborted = split(self->comm, 0, 0);
    harness_barrier(self);
    am_comm_abort(aborted, NULL);
    am_request *requests[] = {
        NULL,
        post(self->comm, CALL(AM_BARRIER)),
        post(self->comm, CALL(AM_ALL_REDUCE)), /* invalid */
        NULL,
        post(aborted, CALL(AM_BARRIER)),
    };
    CHECK_STATUS(am_wait_all(requests, COUNT(requests)), AM_ERR_ARGUMENT);
    CHECK_OK(am_wait_all(NULL, 0));
    check_usable(self->comm);
    am_comm_destroy(aborted);
}

static void a_failure_reaches_every_queued_request(struct rank *self)
{
    char byte;
    am_request *receive =
        post(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = AM_ANY_SOURCE));
    am_tensor tensor = am_vector(NULL, 0, self->index ? AM_F32 : AM_F64);
    am_request *mismatched = post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor));
    am_request *later = post(self->comm, CALL(AM_BARRIER));
    CHECK_STATUS(am_wait(later), AM_ERR_MISMATCH);
    CHECK_STATUS(test_until_finished(receive), AM_ERR_MISMATCH);
    CHECK_STATUS(am_wait(mismatched), AM_ERR_MISMATCH);
}

/* Two columns by two stages. Stage 0 posts a long send and blocks in an all-reduce. Its other
 * column joins that only after hearing from stage 1, which first needs the send to finish. */
static void a_blocking_call_advances_other_communicators(struct rank *self)
{
    int column = self->index % 2, stage = self->index / 2;
    am_comm *tensor = split(self->comm, stage, column),
            *pipeline = split(self->comm, column, stage);
    if (self->index == 0) {
        struct message message = message_to(1, 0, LONG, 1);
        am_request *send = post(pipeline, &message.call);
        check_usable(tensor);
        CHECK_OK(am_wait(send));
        message_verify(message);
    } else if (self->index == 1) {
        message_run(pipeline, message_from(1, 0, LONG, 2));
        check_usable(tensor);
    } else {
        if (column == 0) {
            pause_for(0.02); /* until rank 0 sleeps */
            message_run(pipeline, message_from(0, 0, LONG, 1));
        }
        check_usable(tensor);
        if (column == 1)
            message_run(pipeline, message_to(0, 0, LONG, 2));
    }
    am_comm_destroy(tensor);
    am_comm_destroy(pipeline);
}

static void ranks_may_wait_in_opposite_orders(struct rank *self)
{
    am_comm *comms[] = {self->comm, split(self->comm, 0, -self->index)};
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, LONG / 4);
    struct contiguous_case cases[2];
    am_request *requests[2];
    for (int i = 0; i < 2; i++) {
        contiguous_prepare(&cases[i], comms[i], &spec);
        requests[i] = post(comms[i], &cases[i].call);
    }
    for (int i = 0; i < 2; i++) {
        int which = (i + self->index) % 2;
        CHECK_OK(self->round ? test_until_finished(requests[which]) : am_wait(requests[which]));
        contiguous_verify(&cases[which]);
    }
    am_comm_destroy(comms[1]);
}

static void a_bounded_wait_does_no_harm(struct rank *self)
{
    bool finished = true;
    am_request *request = self->index ? NULL : post(self->comm, CALL(AM_BARRIER));
    if (request) {
        double start = now();
        CHECK_OK(am_wait_for(request, 0.05, &finished));
        CHECK(!finished && now() - start >= 0.05);
        CHECK_OK(am_wait_for(request, 0, &finished));
        CHECK(!finished);
    }
    harness_barrier(self);
    request = request ? request : post(self->comm, CALL(AM_BARRIER));
    CHECK_OK(am_wait_for(request, AM_FOREVER, &finished));
    CHECK(finished);
}

static void raise_flag(void *flag, am_status status, const char *error)
{
    (void)error;
    *(atomic_int *)flag = status == AM_OK ? 1 : -1;
}

/* Posts then do not wake the progress thread, which must find the last one by itself. */
static void a_call_left_alone_advances_after_prompt_waits(struct rank *self)
{
    for (int turn = 0; turn < 20; turn++) {
        atomic_int flag = 0;
        for (int i = 0; i < 50; i++)
            CHECK_OK(am_wait(post(self->comm, CALL(AM_BARRIER))));
        if (self->index == turn % 2)
            pause_for(2e-3);
        am_request *request = post(self->comm, CALL(AM_BARRIER));
        CHECK_OK(am_on_finish(request, raise_flag, &flag));
        while (!flag)
            pause_for(1e-4);
        CHECK_EQUAL(flag, 1);
        CHECK_OK(am_wait(request));
    }
}

#define MANY_CHUNKS .options = {.chunk_bytes = 256, .always_copy = true}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(calls_match_in_order_however_they_are_made, .sizes = {1, 2, 5}, .rounds = 2,
                .options.chunk_bytes = 256),
        ON_BOTH(calls_match_in_order_however_they_are_made, .sizes = {1, 3}, .rounds = 2,
                .options = {.chunk_bytes = 256, .progress_thread = true}),
        ON_THREADS(results_are_read_only_once_they_are_made, .sizes = {2},
                   .options.chunk_bytes = 256),
        ON_BOTH(posting_and_testing_do_not_block, .sizes = {2}),
        ON_BOTH(a_bounded_wait_does_no_harm, .sizes = {2}),
        ON_BOTH(a_call_left_alone_advances_after_prompt_waits, .sizes = {2},
                .options.progress_thread = true),
        ON_BOTH(description_and_label_are_copied, .sizes = {2}),
        ON_BOTH(wait_all_skips_nulls_and_gives_the_first_failure, .sizes = {1, 3}),
        ON_BOTH(a_failure_reaches_every_queued_request, .sizes = {3}),
        ON_BOTH(a_failure_reaches_every_queued_request, .sizes = {3},
                .options.progress_thread = true),
        ON_BOTH(a_blocking_call_advances_other_communicators, .sizes = {4}, MANY_CHUNKS),
        ON_BOTH(ranks_may_wait_in_opposite_orders, .sizes = {2, 3}, .rounds = 2, MANY_CHUNKS),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
