/* How processes find one another, and who is kept out. */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/launch.h"

#define DEADLINE 0.3

static am_status try_to_join(struct rank *self)
{
    am_status status = am_comm_init(&self->options, &self->comm);
    CHECK((status == AM_OK) == (self->comm != NULL));
    return status;
}

static void check_joins(struct rank *self)
{
    join(self);
    CHECK_EQUAL(am_rank(self->comm), self->options.rank);
    CHECK_EQUAL(am_size(self->comm), self->options.size);
    check_usable(self->comm);
}

static void ranks_arrive_in_any_order(struct rank *self)
{
    pause_for(0.02 * ((self->index + self->round) % self->size));
    check_joins(self);
    CHECK(am_comm_link(self->comm, self->size - 1));
    CHECK(!am_comm_link(self->comm, self->size) && !am_comm_link(self->comm, -1));
}

static void the_absent_rank_is_named(struct rank *self)
{
    int absent = self->round;
    double start = now();
    harness_barrier(self);
    if (self->index == absent)
        return;
    CHECK_STATUS(try_to_join(self), AM_ERR_TIMEOUT);
    CHECK_SAYS(NULL, "rank %d", absent);
    CHECK(now() - start >= DEADLINE / 2); /* another rank's deadline may come first */
}

/* The job is one rank short, so the others are still joining when the victim dies. */
static void a_death_while_joining_is_named(struct rank *self)
{
    self->options.size++;
    harness_barrier(self);
    if (self->index == self->round)
        become_victim_of_signal(self, SIGKILL, DEADLINE);
    CHECK_STATUS(try_to_join(self), AM_ERR_DEAD);
    CHECK_BELOW(now() - event_time(), 1);
    CHECK_SAYS(NULL, "rank %d", self->round);
}

/* Rank 2 never comes, so that both claims to rank 1 are seen. */
static void a_duplicate_rank_is_refused(struct rank *self)
{
    self->options.rank = self->index > 0;
    am_status status = try_to_join(self);
    CHECK(status != AM_OK && status != AM_ERR_TIMEOUT);
    CHECK_SAYS(NULL, "rank 1");
}

static void differing_sizes_are_refused(struct rank *self)
{
    self->options.size = self->index == self->round ? 13 : 2;
    am_status status = try_to_join(self);
    CHECK(status != AM_OK && status != AM_ERR_TIMEOUT);
    CHECK_SAYS(NULL, "13");
    CHECK_SAYS(NULL, "2");
    CHECK_SAYS(NULL, "rank 1");
}

static struct address other_address;

static void join_one_of_two_jobs(struct rank *self)
{
    int32_t job = self->index % 2, jobs[2];
    self->options.rank = self->index / 2;
    self->options.size = 2;
    if (job == 1)
        self->options.address = other_address.text;
    harness_barrier(self);
    check_joins(self);
    CHECK_OK(am_all_gather(self->comm, &job, jobs, 1, AM_I32));
    CHECK(jobs[0] == job && jobs[1] == job);
    harness_barrier(self);
    if (job == 1)
        am_comm_abort(self->comm, NULL);
    harness_barrier(self);
    CHECK_STATUS(am_barrier(self->comm), job == 1 ? AM_ERR_ABORTED : AM_OK);
}

static void two_jobs_never_meet(void **state)
{
    (void)state;
    address_reserve(&other_address);
    run_job(&(struct job){join_one_of_two_jobs, .sizes = {4}, .rounds = 5, .unjoined = true});
    address_release(&other_address);
}

/* Process 2 is an outsider that claims the rank of the round. The true holder comes after it has
 * failed, and the job must then form as if nothing had happened. */
static void check_outsider_is_kept_out(struct rank *self)
{
    self->options.size = 2;
    if (self->index == 2) {
        self->options.rank = self->round;
        self->options.join_timeout = DEADLINE;
        CHECK(try_to_join(self) != AM_OK);
        set_event_time(now());
        return;
    }
    if (self->index == self->round)
        event_time();
    check_joins(self);
}

static void another_user_is_kept_out(struct rank *self)
{
    enum { NOBODY = 65534 };
    if (self->index == 2) {
        if (getuid() == NOBODY || setuid(NOBODY) != 0)
            skip_because("only root can act as another user");
        prctl(PR_SET_DUMPABLE, 1); /* or a leak checker cannot inspect the process */
    }
    check_outsider_is_kept_out(self);
}

static void another_secret_is_kept_out(struct rank *self)
{
    self->options.secret = self->index == 2 ? "open barley" : "open sesame";
    self->options.size = 2;
    /* A rank cannot tell an outsider at rank 0 from a typo in its own secret, so it says so at
     * once, and may try again. */
    if (self->index == 1 && self->round == 0) {
        CHECK_STATUS(try_to_join(self), AM_ERR_MISMATCH);
        CHECK_SAYS(NULL, "secret");
        event_time();
    }
    check_outsider_is_kept_out(self);
}

static void rank_0_chooses_the_chunk(struct rank *self)
{
    self->options.chunk_bytes = self->index == 0 ? 64 : 4096 * self->index;
    join(self);
    check_every_kind(self->comm, 1600, (struct arena){0});
    CHECK(last_stats(self->comm).steps >= 1600 * sizeof(float) / 64);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    const am_options bad[] = {
        {sizeof(size_t), .size = 1},
        {sizeof *bad, .size = -1},
        {sizeof *bad, .size = AM_MAX_RANKS + 1},
        {sizeof *bad, .rank = 2, .size = 2},
        {sizeof *bad, .rank = -1, .size = 2},
        {sizeof *bad, .size = 1, .chunk_bytes = 63},
        {sizeof *bad, .size = 1, .timeout = __builtin_nan("")},
    };
    am_comm *comms[2] = {0};
    for (int i = 0; i < COUNT(bad); i++) {
        describe("options %d", i);
        CHECK_STATUS(am_comm_init(&bad[i], comms), AM_ERR_ARGUMENT);
        CHECK(!comms[0] && *am_error(NULL));
    }
    CHECK_STATUS(am_comm_init(NULL, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_init_threads(0, NULL, comms), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_init_threads(AM_MAX_RANKS + 1, NULL, comms), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_init_threads(2, NULL, NULL), AM_ERR_ARGUMENT);
}

#define UNJOINED(function, ...) ON_PROCESSES(function, .unjoined = true, __VA_ARGS__)

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNJOINED(ranks_arrive_in_any_order, .sizes = {3}, .rounds = 3),
        UNJOINED(the_absent_rank_is_named, .sizes = {3}, .rounds = 2,
                 .options.join_timeout = DEADLINE),
        UNJOINED(the_absent_rank_is_named, .sizes = {2}, .options.timeout = DEADLINE),
        UNJOINED(a_death_while_joining_is_named, .sizes = {3}, .rounds = 2),
        UNJOINED(a_duplicate_rank_is_refused, .sizes = {3}, .options.join_timeout = 10),
        UNJOINED(differing_sizes_are_refused, .sizes = {2}, .rounds = 2,
                 .options.join_timeout = 10),
        cmocka_unit_test(two_jobs_never_meet),
        UNJOINED(another_user_is_kept_out, .sizes = {3}, .rounds = 2),
        UNJOINED(another_secret_is_kept_out, .sizes = {3}, .rounds = 2),
        UNJOINED(rank_0_chooses_the_chunk, .sizes = {3}),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
