/* Several threads in one rank: the progress thread, and the program's own. */
#include <pthread.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"

enum { WORKERS = 3 };

struct worker {
    pthread_t thread;
    int index;
    am_comm *comm;
    am_request *request;
};

static void run_workers(struct worker *workers, int count, void *(*work)(void *))
{
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

/* Rank 0 stays out of the library until the others have finished a call that needs it. */
static void progress_thread_overlaps(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 50000);
    struct contiguous_case test;
    contiguous_prepare(&test, self->comm, &spec);
    if (self->index == 0) {
        pause_for(0.02); /* until its progress thread sleeps */
        am_request *request = post(self->comm, &test.call);
        harness_barrier(self);
        CHECK_OK(am_wait(request));
    } else {
        CHECK_OK(contiguous_run(&test));
        harness_barrier(self);
    }
    contiguous_verify(&test);
}

static void split_inherits_the_progress_thread(struct rank *self)
{
    am_comm *group = split(self->comm, 0, 0);
    leave(self);
    self->comm = group;
    progress_thread_overlaps(self);
}

static void only_rank_0_has_one(struct rank *self)
{
    self->options.progress_thread = self->index == 0;
}

static void *wait_for_request(void *argument)
{
    CHECK_OK(am_wait(((struct worker *)argument)->request));
    return NULL;
}

static void other_threads_wait_for_requests(struct rank *self)
{
    struct worker workers[WORKERS];
    struct contiguous_case cases[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        struct call_spec spec = plain_spec(AM_ALL_REDUCE + i, 20000);
        contiguous_prepare(&cases[i], self->comm, &spec);
        workers[i].request = post(self->comm, &cases[i].call);
    }
    run_workers(workers, WORKERS, wait_for_request);
    for (int i = 0; i < WORKERS; i++)
        contiguous_verify(&cases[i]);
}

static void *run_collectives(void *argument)
{
    const struct worker *worker = argument;
    for (size_t count = 1; count < 5000; count *= 3)
        check_every_kind(worker->comm, count + worker->index, (struct arena){0});
    return NULL;
}

/* The first worker runs collectives; each other one plays ping-pong on a tag of its own. */
static void *run_collectives_or_messages(void *argument)
{
    const struct worker *worker = argument;
    int rank = am_rank(worker->comm), tag = worker->index;
    if (tag == 0)
        return run_collectives(argument);
    for (int turn = 0; turn < 100; turn++)
        message_run(worker->comm, turn % 2 == rank ? message_to(1 - rank, tag, 99 * turn, tag)
                                                   : message_from(1 - rank, tag, 99 * turn, tag));
    return NULL;
}

static void threads_share_a_communicator(struct rank *self)
{
    struct worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = (struct worker){.index = i, .comm = self->comm};
    run_workers(workers, WORKERS, run_collectives_or_messages);
}

/* Sibling communicators split and allocate at once, too. */
static void *split_and_run_collectives(void *argument)
{
    struct worker *worker = argument;
    am_comm *parent = worker->comm;
    worker->comm = split(parent, 0, 0);
    check_every_kind(worker->comm, 5000, (struct arena){alloc_shared(parent, 1 << 20), 1 << 20});
    run_collectives(worker);
    am_comm_destroy(worker->comm);
    am_comm_destroy(parent);
    return NULL;
}

static void each_thread_has_its_own_communicator(struct rank *self)
{
    struct worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = (struct worker){.index = i, .comm = split(self->comm, 0, i * -self->index)};
    run_workers(workers, WORKERS, split_and_run_collectives);
}

static void threads_take_turns(struct rank *self)
{
    for (int turn = 0; turn < 2; turn++) {
        run_workers(&(struct worker){.comm = self->comm}, 1, run_collectives);
        check_usable(self->comm);
    }
}

static void *receive_and_fail_otherwise(void *argument)
{
    am_comm *comm = ((struct worker *)argument)->comm;
    CHECK_OK(am_recv(comm, NULL, 0, AM_U8, AM_ANY_SOURCE, 2));
    CHECK_STATUS(am_recv(comm, NULL, 0, AM_U8, 2, 0), AM_ERR_LEFT);
    return NULL;
}

static void each_thread_has_its_own_last_call(struct rank *self)
{
    if (self->index > 0) {
        CHECK_OK(am_send(self->comm, NULL, 0, AM_U8, 0, self->index));
        return;
    }
    am_stats stats = {.struct_size = sizeof stats};
    CHECK_OK(am_recv(self->comm, NULL, 0, AM_U8, AM_ANY_SOURCE, 1));
    CHECK_STATUS(am_recv(self->comm, NULL, 0, AM_U8, 1, 0), AM_ERR_LEFT);
    run_workers(&(struct worker){.comm = self->comm}, 1, receive_and_fail_otherwise);
    CHECK_OK(am_last_stats(self->comm, &stats));
    CHECK_EQUAL(stats.peer, 1);
    CHECK_SAYS(self->comm, "rank 1 has destroyed");
}

#define PROGRESS .options = {.progress_thread = true, .chunk_bytes = 1024}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(progress_thread_overlaps, .sizes = {2, 3}, PROGRESS),
        ON_PROCESSES(progress_thread_overlaps, .sizes = {3}, PROGRESS,
                     .configure = only_rank_0_has_one),
        ON_BOTH(split_inherits_the_progress_thread, .sizes = {2}, PROGRESS),
        ON_BOTH(other_threads_wait_for_requests, .sizes = {3}, PROGRESS),
        ON_BOTH(threads_share_a_communicator, .sizes = {2}, .rounds = 3, PROGRESS),
        ON_BOTH(each_thread_has_its_own_communicator, .sizes = {3}, .rounds = 3),
        ON_BOTH(each_thread_has_its_own_last_call, .sizes = {3}, PROGRESS),
        ON_BOTH(threads_take_turns, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
