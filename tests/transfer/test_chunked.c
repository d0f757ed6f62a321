/* The range broadcast, and the chunked one with progress, failing callbacks and resuming. */
#include <signal.h>

#include "support/placement.h"
#include "support/traffic.h"
#include "transfer/transfer_case.h"

static void a_range_leaves_the_rest_alone(struct rank *self)
{
    int32_t root = self->size - 1, data[6], own = self->index;
    for (int i = 0; i < COUNT(data); i++)
        data[i] = own;
    am_tensor vector = am_vector(data, 6, AM_I32);
    CHECK_OK(am_broadcast_range(self->comm, &vector, (am_range){6, 0}, root, NULL));
    CHECK_OK(am_broadcast_range(self->comm, &vector, (am_range){2, 3}, root, NULL));
    CHECK_BYTES(data, ((int32_t[]){own, own, root, root, root, own}), sizeof data);
    CHECK_STATUS(am_broadcast_range(self->comm, &vector, (am_range){4, SIZE_MAX - 1}, 0, NULL),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "pass the end");
}

static void ranks_must_agree_on_the_range(struct rank *self)
{
    int32_t data[3] = {self->index, self->index, self->index};
    am_range range = {self->index == 1, 2};
    am_tensor vector = am_vector(data, 3, AM_I32);
    CHECK_STATUS(am_broadcast_range(self->comm, &vector, range, 0, NULL), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 1 passed offset 1, rank 0 passed offset 0");
    CHECK_EQUAL(data[1], self->index);
}

static void check_resuming(struct rank *self, size_t resume, int reports, const size_t *elements)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, 10, 13);
    test->transfer.resume = resume;
    CHECK_OK(run_transfer(self->comm, test));
    CHECK_EQUAL(test->report_count, reports);
    for (int i = 0; i < reports; i++)
        CHECK_BYTES(&test->reports[i],
                    (&(am_progress){elements[i], 10, 5 - reports + i, 4, resume}),
                    sizeof(am_progress));
    CHECK_EQUAL(test->stats.bytes_received, self->index ? (10 - resume) * WIDTH : 0);
    for (size_t i = 0; self->index && i < resume; i++) /* trusted, so left as it was */
        CHECK_EQUAL(test->held[i], 0);
    free(test);
}

static void progress_from_the_start_the_middle_and_the_end(struct rank *self)
{
    check_resuming(self, 0, 5, (size_t[]){0, 3, 6, 9, 10});
    check_resuming(self, 6, 3, (size_t[]){6, 9, 10});
    check_resuming(self, 10, 1, (size_t[]){10});
}

static void seeded_lengths_budgets_and_roots(struct rank *self)
{
    struct rng rng = {self->size};
    for (int turn = 0; turn < 12; turn++) {
        size_t count = turn ? (size_t)random_below(&rng, turn % 2 ? 700 : 100000) : 0;
        size_t budget = WIDTH + (size_t)random_below(&rng, turn % 2 ? 8 : 200000);
        struct transfer_case *test =
            new_transfer_case(self->comm, random_below(&rng, self->size), count, budget);
        CHECK_OK(run_transfer(self->comm, test));
        CHECK_EQUAL(test->report_count, am_plan_chunks(&test->transfer.plan) + 1);
        check_arrived_and_free(test);
    }
}

static void resume_from_the_smallest(am_comm *comm, struct transfer_case *test)
{
    uint64_t resume = test->last.elements;
    CHECK_OK(am_all_reduce(comm, &resume, &resume, 1, AM_U64, AM_MIN));
    test->transfer.resume = resume;
    test->failing_report = 0;
    CHECK_OK(run_transfer(comm, test));
    CHECK_EQUAL(test->stats.bytes_received,
                am_rank(comm) ? (test->transfer.count - resume) * WIDTH : 0);
    check_arrived_and_free(test);
}

static void a_callback_fails_all_ranks_at_any_report(struct rank *self)
{
    for (int culprit = 0; culprit < self->size; culprit++) {
        for (int report = 1; report <= 5; report++) {
            describe("rank %d fails report %d", culprit, report);
            struct transfer_case *test = new_transfer_case(self->comm, 0, 10, 13);
            test->failing_report = self->index == culprit ? report : 0;
            CHECK_STATUS(run_transfer(self->comm, test), AM_ERR_CAPACITY);
            CHECK_SAYS(self->comm, "on rank %d, the progress function failed", culprit);
            if (self->index == culprit)
                CHECK_EQUAL(test->report_count, report);
            if (self->index && (self->index == culprit || culprit == 0))
                check_zero_from(test, 3 * (size_t)(report - 1));
            resume_from_the_smallest(self->comm, test);
        }
    }
}

static void survivors_resume_after_a_death(struct rank *self)
{
    int victim = 1 + self->round % (self->size - 1);
    struct transfer_case *test = new_transfer_case(self->comm, 0, 1 << 18, 512);
    harness_barrier(self);
    if (self->index == victim)
        become_victim_of_signal(self, SIGKILL, random_delay(self));
    am_status status;
    while ((status = run_transfer(self->comm, test)) == AM_OK) {
        test->last.elements = 0;
        if (self->index)
            memset(test->held, 0, test->transfer.count * WIDTH);
    }
    CHECK_STATUS(status, AM_ERR_DEAD);
    am_comm *survivors = shrink_without(self->comm, 1u << victim, 30);
    resume_from_the_smallest(survivors, test);
    am_comm_destroy(survivors);
}

static void check_refused(struct rank *self, am_transfer odd, am_status status, const char *words)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, odd.count == 10 ? 10 : 0, 13);
    odd.data = test->held;
    CHECK_STATUS(am_broadcast_chunked(self->comm, self->index == 1 ? &odd : &test->transfer),
                 status);
    CHECK_SAYS(self->comm, "%s", words);
    CHECK_EQUAL(test->report_count, 0);
    if (self->index)
        check_zero_from(test, 0);
    check_usable(self->comm);
    free(test);
}

#define ODD(...) ((am_transfer){.struct_size = sizeof(am_transfer), __VA_ARGS__})
#define TEN(...) ODD(.count = 10, .dtype = AM_U32, __VA_ARGS__)

static void disagreement_moves_nothing_and_does_not_stick(struct rank *self)
{
    const am_plan plan = {10, 4, 3};
    check_refused(self, TEN(.plan = plan, .root = 1), AM_ERR_MISMATCH, "rank 1 passed root 1");
    check_refused(self, TEN(.plan = plan, .resume = 3), AM_ERR_MISMATCH, "resume point 3");
    check_refused(self, TEN(.plan = plan, .verify = true), AM_ERR_MISMATCH, "verify");
    check_refused(self, TEN(.plan = {10, 4, 2}), AM_ERR_MISMATCH, "chunk elements 2");
    check_refused(self, ODD(.count = 10, .dtype = AM_F32, .plan = plan), AM_ERR_MISMATCH, "f32");
    check_refused(self, ODD(.dtype = AM_U32, .plan = {0, 4, 2}), AM_ERR_MISMATCH, "chunk");
    check_refused(self, ODD(.count = 1, .dtype = AM_U32, .plan = {1, 4, 3}), AM_ERR_MISMATCH,
                  "count 1, rank 0 passed count 0");
    check_refused(self, TEN(.plan = plan, .resume = 4), AM_ERR_ARGUMENT, "on rank 1, the resume");
    check_refused(self, TEN(.plan = {9, 4, 3}), AM_ERR_ARGUMENT, "the plan is for 9 elements");
    check_refused(self, TEN(.plan = {10, 2, 3}), AM_ERR_ARGUMENT, "of 2 bytes");
}

static void no_rank_sends_it_twice_between_hosts(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 1, 300000, 100000);
    CHECK_OK(run_transfer(self->comm, test));
    CHECK(spans_hosts());
    CHECK(test->stats.bytes_sent <= test->transfer.count * WIDTH);
    check_arrived_and_free(test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_range_leaves_the_rest_alone, .sizes = {1, 3}),
        ON_BOTH(ranks_must_agree_on_the_range, .sizes = {3}),
        ON_BOTH(progress_from_the_start_the_middle_and_the_end, .sizes = {1, 2, 4}),
        ON_BOTH(seeded_lengths_budgets_and_roots, .sizes = {1, 2, 5}),
        ON_BOTH(a_callback_fails_all_ranks_at_any_report, .sizes = {1, 4}),
        ON_PROCESSES(survivors_resume_after_a_death, .sizes = {4}, .rounds = 3),
        ON_BOTH(disagreement_moves_nothing_and_does_not_stick, .sizes = {3}),
        ON_HOSTS(no_rank_sends_it_twice_between_hosts, "01012"),
        ON_HOSTS(a_callback_fails_all_ranks_at_any_report, "0012"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
