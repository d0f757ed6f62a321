/* A rank that dies is an error on all others within a second, and the error names it. */
#include <signal.h>
#include <unistd.h>

#include "support/traffic.h"

static const double promised_seconds = 1;

static void check_death(am_comm *comm, am_status status, int victim)
{
    double noticed = now();
    CHECK_STATUS(status, AM_ERR_DEAD);
    CHECK_BELOW(noticed - event_time(), promised_seconds);
    CHECK_SAYS(comm, "rank %d", victim);
    check_stuck(comm, AM_ERR_DEAD);
    CHECK_SAYS(comm, "rank %d", victim);
}

static void killed_in_the_middle_of_calls(struct rank *self)
{
    int victim = (self->round + self->round / TRAFFIC_PATTERNS) % self->size;
    struct traffic traffic;
    traffic_prepare(&traffic, self);
    if (self->index == victim)
        become_victim_of_signal(self, SIGKILL, random_delay(self));
    check_death(self->comm, traffic_run(&traffic), victim);
    harness_barrier(self); /* no rank may owe its release to another's leaving */
}

/* Long enough for the others to have gone to sleep. */
static void die_later(struct rank *self, int victim)
{
    harness_barrier(self);
    if (self->index == victim) {
        pause_for(0.05);
        become_victim_of_signal(self, SIGKILL, 0);
    }
}

static void killed_while_the_others_sleep(struct rank *self)
{
    die_later(self, self->round);
    check_death(self->comm, am_barrier(self->comm), self->round);
}

static void exits_without_destroying(struct rank *self)
{
    harness_barrier(self);
    if (self->index == self->round) {
        set_event_time(now());
        _exit(0);
    }
    check_death(self->comm, am_barrier(self->comm), self->round);
}

/* Ranks 0 and 1 wait for each other, or for anyone; the victim has no part in it. */
static void fails_calls_that_do_not_need_it(struct rank *self)
{
    char byte;
    die_later(self, 2);
    int peer = self->round ? AM_ANY_SOURCE : 1 - self->index;
    check_death(self->comm, am_recv(self->comm, &byte, 1, AM_U8, peer, 0), 2);
}

static void noticed_by_polling_the_communicator(struct rank *self)
{
    CHECK_OK(am_comm_check(self->comm));
    die_later(self, 1);
    am_status status;
    while ((status = am_comm_check(self->comm)) == AM_OK)
        pause_for(1e-3);
    check_death(self->comm, status, 1);
}

static void noticed_by_testing_a_request(struct rank *self)
{
    die_later(self, 1);
    am_request *request = post(self->comm, CALL(AM_BARRIER));
    check_death(self->comm, test_until_finished(request), 1);
}

/* Rank 1 gives up and exits too, before rank 0 has looked. */
static void the_first_cause_is_reported(struct rank *self)
{
    die_later(self, 2);
    if (self->index == 1) {
        check_death(self->comm, am_barrier(self->comm), 2);
        become_victim(self);
        _exit(0);
    }
    harness_barrier(self);
    pause_for(0.05);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
    CHECK_SAYS(self->comm, "rank 2");
}

/* Rank 1 exits as soon as its call returns, which may be before the others have read its data. */
static void a_call_that_has_all_data_succeeds(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 1);
    struct contiguous_case test;
    contiguous_prepare(&test, self->comm, &spec);
    if (self->index == 1) {
        pause_for(0.02);
        CHECK_OK(contiguous_run(&test));
        become_victim_of_signal(self, SIGKILL, 0);
    }
    am_request *request = post(self->comm, &test.call);
    event_time();
    pause_for(0.05);
    CHECK_OK(am_wait(request));
    contiguous_verify(&test);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
}

static void only_groups_that_hold_it_fail(struct rank *self)
{
    am_comm *half = split(self->comm, self->index / 2, 0);
    die_later(self, 3);
    check_death(self->comm, am_barrier(self->comm), 3);
    if (self->index == 2)
        check_death(half, am_barrier(half), 1);
    else
        check_every_kind(half, 5000, (struct arena){0});
    am_comm_destroy(half);
}

static void noticed_in_split_and_alloc(struct rank *self)
{
    am_comm *group;
    void *memory;
    die_later(self, self->round / 2);
    am_status status = self->round % 2 ? am_comm_split(self->comm, 0, 0, &group)
                                       : am_alloc(self->comm, 100, &memory);
    check_death(self->comm, status, self->round / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(killed_in_the_middle_of_calls, .sizes = {2, 4},
                     .rounds = 2 * TRAFFIC_PATTERNS),
        ON_PROCESSES(killed_in_the_middle_of_calls, .sizes = {3}, .rounds = TRAFFIC_PATTERNS,
                     .options = {.chunk_bytes = 256, .progress_thread = true}),
        ON_PROCESSES(killed_while_the_others_sleep, .sizes = {2, 17}, .rounds = 2,
                     .options.timeout = AM_FOREVER),
        ON_PROCESSES(killed_while_the_others_sleep, .sizes = {2}, .options.spin = 100),
        ON_PROCESSES(exits_without_destroying, .sizes = {3}, .rounds = 3),
        ON_PROCESSES(fails_calls_that_do_not_need_it, .sizes = {3}, .rounds = 2),
        ON_PROCESSES(noticed_by_polling_the_communicator, .sizes = {3}),
        ON_PROCESSES(noticed_by_testing_a_request, .sizes = {3}),
        ON_PROCESSES(the_first_cause_is_reported, .sizes = {3}),
        ON_PROCESSES(a_call_that_has_all_data_succeeds, .sizes = {2}),
        ON_PROCESSES(only_groups_that_hold_it_fail, .sizes = {4}),
        ON_PROCESSES(noticed_in_split_and_alloc, .sizes = {3}, .rounds = 4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
