/* Exact sums and dot products among ranks. tests/reduce/test_exact.c has the arithmetic. */
#include <math.h>

#include "support/device.h"
#include "support/exact_case.h"

static void check_case(struct generator *gen)
{
    CHECK_OK(run_exact_case(gen, 0));
}

static void any_cut_gives_the_oracles_bits(struct rank *self)
{
    sweep(self, 24, check_case);
}

static void check_long_case(struct generator *gen)
{
    gen->bytes = 1 << 20;
    check_case(gen);
}

static void long_tensors_are_read_in_parts(struct rank *self)
{
    sweep(self, SLOW_BUILD ? 1 : 4, check_long_case);
}

static void it_is_one_call_that_may_work_in_place(struct rank *self)
{
    double values[] = {self->index == 0 ? 1e300 : self->index == 1 ? -1e300 : 0, 1};
    am_stats before = {.struct_size = sizeof before}, after = before;
    CHECK_OK(am_barrier(self->comm));
    CHECK_OK(am_last_stats(self->comm, &before));
    CHECK_OK(am_exact_sum(self->comm, values, values, 2, AM_F64));
    CHECK(values[0] == self->size);
    CHECK_OK(am_last_stats(self->comm, &after));
    CHECK_TEXT(after.name, "exact_sum");
    CHECK_EQUAL(after.number, before.number + 1);
}

/* A rank that traces leaves the fast path, and must still match those that take it. */
static void only_one_rank_traces(struct rank *self)
{
    float x = 3, out;
    if (self->index == 1)
        CHECK_OK(am_trace_start(self->comm, 0));
    CHECK_OK(am_exact_dot(self->comm, &x, &x, &out, 1, AM_F32));
    CHECK(out == 9.0f * (float)self->size);
}

static void a_trace_counts_it_as_a_collective(struct rank *self)
{
    double x = 1;
    am_trace *trace;
    CHECK_OK(am_trace_start(self->comm, 0));
    CHECK_OK(am_layer_begin(self->comm, "norm", 0, 1));
    CHECK_OK(am_exact_sum(self->comm, &x, &x, 1, AM_F64));
    CHECK_OK(am_layer_end(self->comm, 1));
    CHECK_OK(am_trace_take(self->comm, &trace));
    CHECK_EQUAL(am_trace_get_summary(trace)->collectives, 1);
    am_trace_destroy(trace);
}

static void a_repeated_element_counts_each_time(struct rank *self)
{
    float tenth = 0.1f, out = 0;
    am_exact_call call = {sizeof call, am_vector(&tenth, 1000, AM_F32),
                          .out = am_vector(&out, 1, AM_F32)};
    call.in.repeated = true;
    CHECK_OK(am_exact_run(self->comm, &call));
    CHECK(out == (float)((double)tenth * 1000 * self->size));
}

static void ranks_that_disagree_are_named(struct rank *self)
{
    static const char *const odd_calls[] = {"exact_sum(f32)", "exact_dot(f64)", "all_reduce"};
    double x[73] = {0}, out = 7; /* as long as the all-reduce in an exact sum */
    am_comm *comm = self->comm;
    am_status status = self->index != 1   ? am_exact_sum(comm, x, &out, 1, AM_F64)
                       : self->round == 0 ? am_exact_sum(comm, x, &out, 1, AM_F32)
                       : self->round == 1 ? am_exact_dot(comm, x, x, &out, 1, AM_F64)
                                          : am_all_reduce(comm, x, x, COUNT(x), AM_I64, AM_SUM);
    CHECK_STATUS(status, AM_ERR_MISMATCH);
    CHECK_SAYS(comm, "rank 1 called %s, rank 0 called exact_sum(f64)", odd_calls[self->round]);
    CHECK(out == 7);
}

static void a_bad_argument_fails_every_rank(struct rank *self)
{
    double x[2] = {0}, out = 7;
    CHECK_STATUS(am_exact_dot(self->comm, x, self->index == 1 ? NULL : x, &out, 2, AM_F64),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "on rank 1, b is NULL");
    CHECK(out == 7);
}

static void refuse(struct rank *self, const am_exact_call *call, const char *words)
{
    CHECK_STATUS(am_exact_run(self->comm, call), AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "%s", words);
}

static void ranks_that_all_err_may_go_on(struct rank *self)
{
    double x[2] = {1, 2}, out = 0;
    am_tensor pair = am_vector(x, 2, AM_F64), one = am_vector(&out, 1, AM_F64);
    const size_t size = sizeof(am_exact_call);
    refuse(self, NULL, "the call is NULL");
    refuse(self, &(am_exact_call){1, pair, .out = one}, "struct_size");
    refuse(self, &(am_exact_call){size, am_vector(x, 2, AM_I64), .out = one}, "not i64");
    refuse(self, &(am_exact_call){size, pair, one, .out = one},
           "the second operand is 1 x f64, but must be 2 x f64");
    refuse(self, &(am_exact_call){size, pair, .out = pair}, "out must be one element of f64");
    refuse(self, &(am_exact_call){size, pair, .out = one, .timeout = NAN}, "not a number");
    refuse(self, &(am_exact_call){size, pair, .out = one, .label = "norm", .refusal = "no good"},
           "\"norm\": no good");
    CHECK_OK(am_exact_run(self->comm, &(am_exact_call){size, pair, pair, .out = one}));
    CHECK(out == 5 * self->size);
}

static void a_devices_failure_reaches_every_rank(struct rank *self)
{
    if (!test_device)
        hidden_device_register();
    double x[16] = {0}, out;
    struct device_copy copy;
    const am_call *moved =
        device_copy_open(&copy, 0, &(am_call){.in = am_vector(x + 7, 2, AM_F64)});
    am_exact_call call = {sizeof call, moved->in, .out = am_vector(&out, 1, AM_F64)};
    if (self->index == 1)
        hidden_device_fail_after(0);
    CHECK_STATUS(am_exact_run(self->comm, &call), AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "on rank 1");
    device_copy_close(&copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_THREADS(any_cut_gives_the_oracles_bits, .sizes = {1, 2, 3, 7}),
        ON_PROCESSES(any_cut_gives_the_oracles_bits, .sizes = {2, 5}),
        ON_PROCESSES(any_cut_gives_the_oracles_bits, .sizes = {3}, .options.chunk_bytes = 64,
                     .configure = give_ranks_a_pool),
        ON_THREADS(long_tensors_are_read_in_parts, .sizes = {2}),
        ON_PROCESSES(it_is_one_call_that_may_work_in_place, .sizes = {3}),
        ON_PROCESSES(only_one_rank_traces, .sizes = {3}),
        ON_THREADS(a_trace_counts_it_as_a_collective, .sizes = {2}),
        ON_THREADS(a_repeated_element_counts_each_time, .sizes = {2}),
        ON_PROCESSES(ranks_that_disagree_are_named, .sizes = {3}, .rounds = 3),
        ON_PROCESSES(a_bad_argument_fails_every_rank, .sizes = {3}),
        ON_THREADS(ranks_that_all_err_may_go_on, .sizes = {2}),
        ON_PROCESSES(a_devices_failure_reaches_every_rank, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
