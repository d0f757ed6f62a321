/* Which sends and receives have a deadline, and what their timeouts tell. */
#include "support/job.h"
#include "support/message.h"

#define DEADLINE 0.25
#define SHORT_DEADLINE .options = {.timeout = DEADLINE, .join_timeout = 30}

static am_status patiently(am_comm *comm, am_call call)
{
    call.timeout = 60;
    return am_run(comm, &call);
}

/* Round 0 leaves the receive alone, and round 1 tests it after each call of the job. */
static void a_standing_receive_fails_no_working_job(struct rank *self)
{
    char stop = 0;
    am_request *request = NULL;
    bool finished = false;
    if (self->index == 1)
        CHECK_OK(am_post_recv(self->comm, &stop, 1, AM_U8, 0, 9, NULL, &request));
    for (double start = now(), time = 0; time < 2 * DEADLINE;) {
        am_tensor tensor = am_vector(&time, 1, AM_F64);
        if (request && self->round)
            CHECK_OK(am_test(request, &finished));
        CHECK(!finished);
        pause_for(1e-3);
        time = now() - start;
        CHECK_OK(patiently(self->comm, *CALL(AM_ALL_REDUCE, AM_MAX, .in = tensor, .out = tensor)));
    }
    if (self->index == 0)
        CHECK_OK(patiently(self->comm,
                           *CALL(AM_SEND, .in = am_vector("x", 1, AM_U8), .peer = 1, .tag = 9)));
    harness_barrier(self);
    if (request)
        CHECK_OK(am_wait(request));
}

static void work_on_another_communicator_is_progress(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    am_request *request;
    char stop;
    bool finished = false;
    CHECK_OK(am_post_recv(self->comm, &stop, 1, AM_U8, 0, 9, NULL, &request));
    for (double start = now(); now() - start < 2 * DEADLINE; pause_for(1e-3)) {
        CHECK_OK(am_barrier(other));
        CHECK_OK(am_test(request, &finished));
    }
    am_status status = AM_OK;
    double start = now();
    while (!finished)
        status = am_test(request, &finished);
    CHECK_STATUS(status, AM_ERR_TIMEOUT);
    CHECK(now() - start > DEADLINE / 2);
    am_comm_destroy(other);
}

static void any_way_of_waiting_times_out(struct rank *self)
{
    am_request *requests[2] = {0};
    char data[2];
    am_status status = AM_OK;
    size_t index = 2;
    bool finished = false;
    harness_barrier(self);
    for (int i = 0; i < 2 && self->index == 0; i++)
        CHECK_OK(am_post_recv(self->comm, data + i, 1, AM_U8, 1, i, NULL, &requests[i]));
    while (self->index == 0 && !finished && index == 2)
        status = self->round == 0   ? am_wait_any(requests, 2, &index)
                 : self->round == 1 ? am_test_any(requests, 2, &index)
                 : self->round == 2 ? am_wait_for(requests[1], 0.01, &finished)
                                    : (finished = true, am_probe(self->comm, 1, 5, NULL, NULL));
    if (self->index == 0) {
        CHECK_STATUS(status, AM_ERR_TIMEOUT);
        CHECK_SAYS(self->comm, "for rank 1");
    }
    harness_barrier(self);
}

static void other_messages_do_not_extend_a_receives_own_timeout(struct rank *self)
{
    char byte = 0;
    am_status status = AM_OK;
    if (self->index == 0)
        status = am_run(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = 1,
                                         .tag = 5, .timeout = 0.05));
    while (self->index == 1 && (status = am_send(self->comm, "abc", 3, AM_U8, 0, 7)) == AM_OK)
        pause_for(1e-3);
    if (self->index > 1)
        status = am_barrier(self->comm);
    CHECK_STATUS(status, AM_ERR_TIMEOUT);
    harness_barrier(self);
}

/* In round 0 the tag is wrong, and in round 1 the source. */
static void a_timeout_tells_what_has_arrived(struct rank *self)
{
    int sender = 1 + self->round;
    char byte;
    if (self->index == sender)
        CHECK_OK(am_send(self->comm, "abc", 3, AM_U8, 0, self->round ? 5 : 7));
    CHECK_OK(am_barrier(self->comm));
    if (self->index == 0 && !self->round)
        CHECK_OK(am_probe(self->comm, sender, 7, NULL, NULL));
    if (self->index == 0)
        CHECK_STATUS(am_run(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = 1,
                                             .tag = 5, .timeout = 0.1)),
                     AM_ERR_TIMEOUT);
    harness_barrier(self);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "rank 0 expects tag 5, but rank %d has sent it 3 x u8 with tag %d",
               sender, self->round ? 5 : 7);
}

static void the_earliest_of_many_deadlines_fires(struct rank *self)
{
    enum { MANY = 5000 };
    char byte;
    am_request *soonest = NULL;
    for (int i = 0; i < MANY; i++) {
        am_request *request =
            post(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .tag = i,
                                  .timeout = i == MANY / 2 ? 0.1 : 100.0 + i));
        soonest = i == MANY / 2 ? request : soonest;
    }
    CHECK_STATUS(am_run(self->comm, CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8))),
                 AM_ERR_TIMEOUT);
    CHECK_STATUS(am_wait(soonest), AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "recv #%d: waited 0.1 s", MANY / 2 + 1);
}

/* The barrier has a deadline when the wait begins, but the receive that outlasts it has none. */
static void a_wait_for_any_batch_times_out(struct rank *self)
{
    char byte;
    const am_call calls[] = {*CALL(AM_BARRIER, .timeout = 60),
                             *CALL(AM_RECV, .out = am_vector(&byte, 1, AM_U8), .peer = 1)};
    am_request *request;
    size_t index;
    harness_barrier(self);
    pause_for(self->index ? 0.05 : 0);
    CHECK_OK(am_post_batch(self->comm, calls, self->index ? 1 : 2, &request));
    CHECK_STATUS(am_wait_any(&request, 1, &index), self->index ? AM_OK : AM_ERR_TIMEOUT);
    harness_barrier(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(a_standing_receive_fails_no_working_job, .sizes = {2}, .rounds = 2,
                     SHORT_DEADLINE),
        ON_THREADS(a_standing_receive_fails_no_working_job, .sizes = {2},
                   .options = {.timeout = DEADLINE, .progress_thread = true}),
        ON_THREADS(work_on_another_communicator_is_progress, .sizes = {1}, SHORT_DEADLINE),
        ON_PROCESSES(any_way_of_waiting_times_out, .sizes = {2}, .rounds = 4, SHORT_DEADLINE),
        ON_PROCESSES(other_messages_do_not_extend_a_receives_own_timeout, .sizes = {2}),
        ON_PROCESSES(a_timeout_tells_what_has_arrived, .sizes = {3}, .rounds = 2),
        ON_THREADS(the_earliest_of_many_deadlines_fires, .sizes = {1}),
        ON_PROCESSES(a_wait_for_any_batch_times_out, .sizes = {2}, SHORT_DEADLINE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
