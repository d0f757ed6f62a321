/* Waiting for any of several requests, and cancelling or releasing one. */
#include "support/job.h"
#include "support/message.h"

enum { LONG = 300007 };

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

#define WITH_PROGRESS_THREAD .options.progress_thread = true

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(any_gives_the_one_that_finished, .sizes = {2}),
        ON_PROCESSES(any_gives_the_one_that_finished, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_PROCESSES(cancel_ends_only_unmatched_receives, .sizes = {2}),
        ON_BOTH(destroy_finishes_released_sends, .sizes = {2}),
        ON_PROCESSES(destroy_finishes_released_sends, .sizes = {2}, WITH_PROGRESS_THREAD),
        ON_PROCESSES(a_released_failure_is_not_lost, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
