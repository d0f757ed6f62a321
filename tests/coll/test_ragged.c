/* Ragged gathers and the exchange: receivers learn the lengths, and a shortfall moves nothing. */
#include "support/general_case.h"

enum { TURNS = 48 };

static void play(struct generator *gen, void (*prepare)(struct generator *, struct general_case *))
{
    struct general_case test;
    prepare(gen, &test);
    CHECK_STATUS(run_or_post(gen, &test.call), test.falls_short ? AM_ERR_CAPACITY : AM_OK);
    if (test.falls_short) {
        CHECK_SAYS(gen->comm, "rank %d", test.short_rank);
        check_usable(gen->comm);
    }
    general_case_verify(&test);
}

static void gather(struct generator *gen)
{
    play(gen, generate_ragged_gather);
}

static void exchange(struct generator *gen)
{
    play(gen, generate_exchange);
}

static void gather_equals_oracle(struct rank *self)
{
    sweep(self, TURNS, gather);
}

static void exchange_equals_oracle(struct rank *self)
{
    sweep(self, TURNS, exchange);
}

/* Rank r sends r + 1 rows to each rank, and no receiver knows that in advance. */
static void an_empty_output_learns_the_counts(struct rank *self)
{
    int32_t in[9], out[6] = {0};
    size_t rows = self->index + 1, told[3] = {0};
    for (size_t i = 0; i < 3 * rows; i++)
        in[i] = 10 * self->index + (int)(i / rows);
    am_call *call =
        CALL(AM_EXCHANGE, .in = am_vector(in, 3 * rows, AM_I32), .out = am_vector(NULL, 0, AM_I32),
             .send_counts = (size_t[]){rows, rows, rows}, .recv_counts = told);
    CHECK_STATUS(am_run(self->comm, call), AM_ERR_CAPACITY);
    CHECK_BYTES(told, ((size_t[]){1, 2, 3}), sizeof told);
    call->out = am_vector(out, told[0] + told[1] + told[2], AM_I32);
    CHECK_OK(am_run(self->comm, call));
    for (int i = 0; i < COUNT(out); i++)
        CHECK_EQUAL(out[i] - self->index, ((int[]){0, 10, 10, 20, 20, 20})[i]);
}

/* Rank 0 sends 100 rows to rank 1; every other pair is silent. */
static void budget_bounds_chunks_and_silence_moves_nothing(struct rank *self)
{
    enum { ROWS = 100, ROW = 40, BUDGET = 200 };
    char in[ROWS * ROW], out[ROWS * ROW] = {0};
    fill_with_noise(in, sizeof in, 1);
    size_t rows = self->index == 0 ? ROWS : 0;
    CHECK_OK(am_run(self->comm, CALL(AM_EXCHANGE, .in = am_matrix(in, rows, ROW, AM_U8),
                                     .out = am_matrix(out, ROWS, ROW, AM_U8),
                                     .send_counts = (size_t[]){0, rows, 0}, .budget = BUDGET)));
    am_stats stats = last_stats(self->comm);
    CHECK_EQUAL(stats.bytes_sent, rows * ROW);
    CHECK_EQUAL(stats.bytes_received, self->index == 1 ? sizeof out : 0);
    if (self->index == 1) {
        CHECK_BYTES(out, in, sizeof out);
        CHECK(stats.steps >= sizeof out / BUDGET);
    }
}

static void bad_counts_and_overlap_are_refused(struct rank *self)
{
    int32_t data[8] = {0}, other[8];
    am_tensor in = am_vector(data, 2, AM_I32), out = am_vector(other, 8, AM_I32);
    am_tensor around = am_vector(data, 8, AM_I32),
              own = am_vector(data + 2 * self->index, 2, AM_I32);
    const am_call *calls[] = {
        CALL(AM_EXCHANGE, .in = in, .out = out),
        CALL(AM_EXCHANGE, .in = in, .out = out, .send_counts = (size_t[]){2, 1}),
        CALL(AM_EXCHANGE, .in = in, .out = out, .send_counts = (size_t[]){SIZE_MAX, 3}),
        CALL(AM_EXCHANGE, .in = in, .out = in, .send_counts = (size_t[]){1, 1}),
        CALL(AM_EXCHANGE, .in = in, .out = am_matrix(other, 4, 2, AM_I32),
             .send_counts = (size_t[]){1, 1}),
        CALL(AM_ALL_GATHER, .in = own, .out = around, .ragged = true),
    };
    for (int i = 0; i < COUNT(calls); i++) {
        describe("call %d", i);
        CHECK_STATUS(am_run(self->comm, calls[i]), AM_ERR_ARGUMENT);
        check_usable(self->comm);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEPS(gather_equals_oracle),
        SWEEPS(exchange_equals_oracle),
        ON_BOTH(an_empty_output_learns_the_counts, .sizes = {3}),
        ON_BOTH(budget_bounds_chunks_and_silence_moves_nothing, .sizes = {3}),
        ON_BOTH(bad_counts_and_overlap_are_refused, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
