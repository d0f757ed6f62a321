/* Ranks that disagree about parts, types or a custom operation, and an operation that fails. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "support/calls.h"
#include "support/job.h"

enum { LONG = 50000 };

static const float zeros[LONG];
static const void *const inputs[] = {zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros};

/* Even rounds are small, and so take the fast path. */
static size_t count_of(const struct rank *self)
{
    return self->round % 2 ? LONG : 1;
}

static void parts_must_cover_the_total_once(struct rank *self)
{
    static const struct {
        am_range runs[3];
        int last_total;
        const char *error;
    } cases[] = {
        {{{0, 3}, {4, 2}, {6, 2}}, 8, "no rank holds part 3 of 8"},
        {{{0, 3}, {3, 2}, {8, 0}}, 8, "no rank holds parts 5 to 7 of 8"},
        {{{0, 0}, {0, 0}, {0, 0}}, 8, "no rank holds parts 0 to 7 of 8"},
        {{{0, 3}, {5, 3}, {2, 3}}, 8, "rank 0 and rank 2 both hold part 2 of 8"},
        {{{0, 3}, {3, 3}, {6, 3}},
         9,
         "rank 2 passed a total of 9 parts, rank 0 passed a total of 8"},
        {{{0, 1}, {1, 7}, {0, 0}}, 0, "rank 2 passed no parts, rank 0 passed a total of 8 parts"},
    };
    int which = self->round / 2, total = self->index == 2 ? cases[which].last_total : 8;
    float *out = allocate(sizeof zeros);
    am_status status = total
                           ? am_all_reduce_parts(self->comm, inputs, cases[which].runs[self->index],
                                                 total, out, count_of(self), AM_F32, AM_SUM)
                           : am_all_reduce(self->comm, zeros, out, count_of(self), AM_F32, AM_SUM);
    free(out);
    CHECK_STATUS(status, AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "%s", cases[which].error);
}

static void a_reduce_needs_the_roots_type_on_all_ranks(struct rank *self)
{
    uint16_t result;
    am_call call =
        *CALL(AM_REDUCE, AM_SUM, am_vector(zeros, 1, AM_F32), am_vector(&result, 1, AM_BF16));
    CHECK_STATUS(am_run(self->comm, &call), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "passed 1 x f32 for a result in bf16");
}

static const char *fail_if_told(const void *left, const void *right, void *out, size_t count,
                                void *fails)
{
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] =
            *(bool *)fails ? 7 : ((const float *)left)[i] + ((const float *)right)[i];
    return *(bool *)fails ? "no luck" : NULL;
}

static void operations_must_have_one_name(struct rank *self)
{
    float value = 0;
    am_tensor tensor = am_vector(&value, 1, AM_F32);
    am_operation operation = {self->index ? "add" : "join", fail_if_told, &(bool){false}};
    CHECK_STATUS(
        am_run(self->comm, CALL(AM_SCAN, AM_CUSTOM, tensor, tensor, .operation = &operation)),
        AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 0 passed custom \"join\", rank 1 passed custom \"add\"");
}

/* Another rank may finish first, but only with the right result. */
static void a_failed_operation_spoils_no_result(struct rank *self)
{
    float *out = allocate(sizeof zeros);
    am_operation operation = {NULL, fail_if_told, &(bool){self->index == 0}};
    am_call call = *CALL(AM_ALL_REDUCE, AM_CUSTOM, am_vector(zeros, count_of(self), AM_F32),
                         am_vector(out, count_of(self), AM_F32), .operation = &operation);
    am_parts parts = {2 * self->size, {2 * (size_t)self->index, 2}, inputs, NULL};
    call.parts = self->round < 2 ? NULL : &parts;
    am_status status = am_run(self->comm, &call);
    if (status == AM_OK) {
        CHECK(self->index != 0);
        CHECK_BYTES(out, zeros, count_of(self) * sizeof(float));
        status = am_barrier(self->comm);
    }
    free(out);
    CHECK_STATUS(status, AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "on rank 0, the custom operation failed: no luck");
}

static void an_operation_that_fails_everywhere_fails_the_communicator(struct rank *self)
{
    float out;
    am_operation operation = {NULL, fail_if_told, &(bool){true}};
    am_parts parts = {2 * self->size, {2 * (size_t)self->index, 2}, inputs, NULL};
    CHECK_STATUS(am_run(self->comm,
                        CALL(AM_ALL_REDUCE, AM_CUSTOM, am_vector(zeros, 1, AM_F32),
                             am_vector(&out, 1, AM_F32), .operation = &operation, .parts = &parts)),
                 AM_ERR_ABORTED);
    CHECK_STATUS(am_comm_check(self->comm), AM_ERR_ABORTED);
    CHECK_SAYS(self->comm, "no luck");
}

/* Rank 0 posts its partial by the fast path. As rank 1 is late, the engine takes over, and lacks
 * the memory to list the parts. */
static void a_failure_after_the_fast_path_does_not_wait(struct rank *self)
{
    static const void *many[AM_MAX_PARTS];
    float out;
    struct rlimit limit;
    if (SLOW_BUILD)
        skip_because("sanitizers and emulators do not work under a limit on memory");
    for (int i = 0; i < AM_MAX_PARTS; i++)
        many[i] = zeros;
    am_range held = {0, self->index ? 0 : AM_MAX_PARTS};
    CHECK(getrlimit(RLIMIT_DATA, &limit) == 0);
    CHECK_OK(am_barrier(self->comm));
    if (self->index)
        pause_for(0.2);
    else
        CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){1, limit.rlim_max}) == 0);
    am_status status =
        am_all_reduce_parts(self->comm, many, held, AM_MAX_PARTS, &out, 1, AM_F32, AM_SUM);
    CHECK(setrlimit(RLIMIT_DATA, &limit) == 0);
    if (status == AM_OK)
        status = am_barrier(self->comm);
    if (status == AM_OK) /* the heap had room, or the limit is not enforced */
        return;
    CHECK_STATUS(status, AM_ERR_MEMORY);
    CHECK_SAYS(self->comm, "on rank 0, out of memory");
    CHECK(!strstr(am_error(self->comm), "failed on rank 1")); /* in its next call */
}

static void check_refused(am_comm *comm, am_status status, const char *words)
{
    CHECK_STATUS(status, AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "%s", words);
}

static void bad_arguments_say_why(struct rank *self)
{
    am_comm *comm = self->comm;
    float out[4] = {0};
    am_range one = {0, 1};
    am_tensor floats = am_vector(out, 2, AM_F32), halves = am_vector(out, 2, AM_F16);
    am_tensor wide = am_vector(out, 0, AM_OPAQUE(4097)), longs = am_vector(zeros, 2, AM_I64);
    const am_operation *add = &(am_operation){NULL, fail_if_told, &(bool){false}};
    am_indexed winner;
    const void *shifted[] = {out + 1}, *missing[] = {NULL};
    check_refused(comm, am_all_reduce_parts(comm, inputs, one, 0, out, 1, AM_F32, AM_SUM),
                  "there are 0 parts");
    check_refused(comm, am_all_reduce_parts(comm, inputs, one, 65537, out, 1, AM_F32, AM_SUM),
                  "1 to 65536");
    check_refused(
        comm, am_all_reduce_parts(comm, inputs, (am_range){3, SIZE_MAX}, 4, out, 1, AM_F32, AM_SUM),
        "pass the last of 4");
    check_refused(comm, am_all_reduce_parts(comm, NULL, one, 2, out, 1, AM_F32, AM_SUM), "is NULL");
    check_refused(comm, am_all_reduce_parts(comm, missing, one, 2, out, 1, AM_F32, AM_SUM),
                  "part 0 is NULL");
    check_refused(comm, am_all_reduce_parts(comm, shifted, one, 2, out, 2, AM_F32, AM_SUM),
                  "overlap");
    check_refused(comm, am_all_reduce_parts(comm, inputs, one, 2, out, 1, AM_F32, AM_SCALED_SUM),
                  "a factor for each part");
    check_refused(comm, am_scan(comm, out, out, 1, AM_F32, AM_MEAN), "a scan has no mean");
    check_refused(comm,
                  am_run(comm, CALL(AM_SCAN, AM_SUM, floats, floats,
                                    .parts = &(am_parts){1, one, inputs, NULL})),
                  "takes no parts");
    check_refused(comm, am_run(comm, CALL(AM_ALL_REDUCE, AM_SUM, floats, halves)),
                  "two types cannot work in place");
    check_refused(comm, am_run(comm, CALL(AM_ALL_REDUCE, AM_SUM, longs, floats)),
                  "must be 2 x i64");
    check_refused(comm, am_all_reduce(comm, out, out, 1, AM_F32, AM_CUSTOM), "needs its function");
    check_refused(comm, am_run(comm, CALL(AM_ALL_REDUCE, AM_CUSTOM, wide, wide, .operation = add)),
                  "up to 4096 bytes");
    check_refused(comm, am_all_reduce(comm, out, out, 1, AM_F32, AM_ARG_MAX), "needs AM_INDEXED");
    check_refused(comm, am_arg_max(comm, &longs, 0, &winner), "but not i64");
    check_refused(comm, am_arg_min(comm, &floats, -1, &winner), "first_index is negative");
    check_refused(comm, am_arg_min(comm, &floats, 0, NULL), "out is NULL");
    check_refused(comm, am_arg_min(comm, NULL, 0, &winner), "is NULL");
    check_usable(comm);
    check_refused(comm, am_arg_max(comm, &floats, -self->index, &winner),
                  "on rank 1, first_index is negative");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_THREADS(parts_must_cover_the_total_once, .sizes = {3}, .rounds = 12),
        ON_PROCESSES(a_reduce_needs_the_roots_type_on_all_ranks, .sizes = {2}),
        ON_PROCESSES(operations_must_have_one_name, .sizes = {3}),
        ON_PROCESSES(an_operation_that_fails_everywhere_fails_the_communicator, .sizes = {1, 2}),
        ON_PROCESSES(a_failed_operation_spoils_no_result, .sizes = {2, 4}, .rounds = 4),
        ON_PROCESSES(a_failure_after_the_fast_path_does_not_wait, .sizes = {2}),
        ON_PROCESSES(bad_arguments_say_why, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
