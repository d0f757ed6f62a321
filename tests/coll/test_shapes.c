/* Shapes, dimensions and splits: what ranks must agree on, and which views a call refuses. */
#include <stdlib.h>

#include "support/calls.h"
#include "support/job.h"
#include "support/rng.h"

enum { ROOM = 64, SCALE = 1000 };

/* Round 1 widens the elements, so that the same shapes take the chunked paths. */
static am_dtype element_of(const struct rank *self)
{
    return AM_OPAQUE(self->round ? SCALE : 1);
}

/* Two ranks make calls that are each valid on their own. The buffers have room to spare, of which
 * nothing may change. Returns the failed communicator. */
static am_comm *disagree(struct rank *self, const am_call *of_rank_0, const am_call *of_rank_1)
{
    am_comm *comm = split(self->comm, 0, 0);
    am_call call = self->index ? *of_rank_1 : *of_rank_0;
    char *in = allocate(ROOM * SCALE), *out = allocate(ROOM * SCALE);
    char *before = allocate(ROOM * SCALE);
    fill_with_noise(in, ROOM * SCALE, 1);
    call.in.data = call.in.dtype ? in : NULL;
    call.out.data = call.out.dtype ? out : NULL;
    describe("%s", am_kind_name(call.kind));
    CHECK_STATUS(am_run(comm, &call), AM_ERR_MISMATCH);
    size_t used = am_tensor_bytes(&call.out);
    CHECK_BYTES(out + used, before + used, ROOM * SCALE - used);
    CHECK_SAYS(comm, "rank 0");
    CHECK_SAYS(comm, "rank 1");
    check_stuck(comm, AM_ERR_MISMATCH);
    free(in);
    free(out);
    free(before);
    return comm;
}

static void check_says_both(am_comm *comm, const char *one, const char *other)
{
    CHECK_SAYS(comm, "%s", one);
    CHECK_SAYS(comm, "%s", other);
    am_comm_destroy(comm);
}

#define MATRIX(rows, columns) am_matrix(NULL, rows, columns, element_of(self))
#define VECTOR(count) am_vector(NULL, count, element_of(self))
#define SHAPES(kind, from, to, ...) CALL(kind, .in = (from), .out = (to), __VA_ARGS__)

static void same_count_in_another_shape(struct rank *self)
{
    size_t wide = self->round ? 3 * SCALE : 3;
    am_tensor one = am_matrix(NULL, 2, wide, AM_F32), other = am_matrix(NULL, wide, 2, AM_F32);
    check_says_both(disagree(self, CALL(AM_ALL_REDUCE, AM_SUM, one, one),
                             CALL(AM_ALL_REDUCE, AM_SUM, other, other)),
                    self->round ? "[2, 3000]" : "[2, 3]", ", 2] x f32");
    check_says_both(disagree(self, CALL(AM_BROADCAST, .in = MATRIX(2, 3)),
                             CALL(AM_BROADCAST, .out = VECTOR(6))),
                    "[2, 3]", "6 x");
    check_says_both(disagree(self, CALL(AM_BROADCAST, .in = MATRIX(0, 3)),
                             CALL(AM_BROADCAST, .out = MATRIX(3, 0))),
                    "[0, 3]", "[3, 0]");
}

static void another_dimension(struct rank *self)
{
    check_says_both(disagree(self, SHAPES(AM_ALL_GATHER, MATRIX(2, 2), MATRIX(4, 2), .dim = 0),
                             SHAPES(AM_ALL_GATHER, MATRIX(2, 2), MATRIX(2, 4), .dim = 1)),
                    "all_gather", "dim");
    check_says_both(disagree(self, SHAPES(AM_SCATTER, MATRIX(4, 2), MATRIX(2, 2), .dim = 0),
                             CALL(AM_SCATTER, .out = MATRIX(2, 2), .dim = 1)),
                    "scatter", "dim");
    check_says_both(disagree(self,
                             SHAPES(AM_ALL_TO_ALL, MATRIX(4, 2), MATRIX(4, 2), .concat_dim = 0),
                             SHAPES(AM_ALL_TO_ALL, MATRIX(4, 2), MATRIX(2, 4), .concat_dim = 1)),
                    "all_to_all", "dim");
}

static void another_split(struct rank *self)
{
    am_split uneven = {.counts = (size_t[]){1, 5}};
    am_tensor six = am_vector(NULL, 6, AM_F32);
    const am_call *pairs[][2] = {
        {SHAPES(AM_ALL_GATHER, VECTOR(3), VECTOR(6), .dim = 0),
         SHAPES(AM_ALL_GATHER, VECTOR(5), VECTOR(6), .split = uneven)},
        {CALL(AM_REDUCE_SCATTER, AM_SUM, six, am_vector(NULL, 3, AM_F32)),
         CALL(AM_REDUCE_SCATTER, AM_SUM, six, am_vector(NULL, 5, AM_F32), .split = uneven)},
        {SHAPES(AM_ALL_TO_ALL, VECTOR(6), VECTOR(6), .dim = 0),
         SHAPES(AM_ALL_TO_ALL, VECTOR(6), VECTOR(10), .split = uneven)},
        {SHAPES(AM_ALL_TO_ALL, MATRIX(2, 3), MATRIX(1, 6), .concat_dim = 1),
         SHAPES(AM_ALL_TO_ALL, MATRIX(2, 5), MATRIX(1, 6), .concat_dim = 1,
                .concat_split = uneven)},
    };
    for (int i = 0; i < COUNT(pairs); i++)
        check_says_both(disagree(self, pairs[i][0], pairs[i][1]), am_kind_name(pairs[i][0]->kind),
                        "#1");
}

static void a_length_that_is_not_the_roots_share(struct rank *self)
{
    check_says_both(disagree(self, CALL(AM_GATHER, .in = VECTOR(13), .out = VECTOR(26)),
                             CALL(AM_GATHER, .in = VECTOR(14))),
                    "13", "14");
    check_says_both(disagree(self, CALL(AM_SCATTER, .in = VECTOR(26), .out = VECTOR(13)),
                             CALL(AM_SCATTER, .out = VECTOR(12))),
                    "13", "12");
}

static void ragged_calls_agree_on_all_but_one_length(struct rank *self)
{
    const size_t *counts = (size_t[]){1, 1};
    check_says_both(disagree(self,
                             SHAPES(AM_ALL_GATHER, MATRIX(2, 3), MATRIX(4, 3), .ragged = true),
                             SHAPES(AM_ALL_GATHER, MATRIX(2, 5), MATRIX(4, 5), .ragged = true)),
                    ", 3]", ", 5]");
    check_says_both(disagree(self, SHAPES(AM_ALL_GATHER, VECTOR(2), VECTOR(4), .ragged = true),
                             SHAPES(AM_ALL_GATHER, VECTOR(2), VECTOR(4), .ragged = false)),
                    "all_gather", "ragged");
    check_says_both(
        disagree(self, SHAPES(AM_EXCHANGE, MATRIX(2, 3), MATRIX(2, 3), .send_counts = counts),
                 SHAPES(AM_EXCHANGE, MATRIX(2, 5), MATRIX(2, 5), .send_counts = counts)),
        ", 3]", ", 5]");
}

/* Only the ranges count, and not the rule that gave them. */
static void equal_splits_may_be_spelled_differently(struct rank *self)
{
    const am_split splits[] = {
        {0}, {.counts = (size_t[]){2, 2, 2}}, {2, .weights = (uint32_t[]){5, 5, 5}}};
    int8_t in[2] = {(int8_t)self->index, 7}, out[6] = {0};
    CHECK_OK(am_run(self->comm, SHAPES(AM_ALL_GATHER, am_vector(in, 2, AM_I8),
                                       am_vector(out, 6, AM_I8), .split = splits[self->index])));
    CHECK_BYTES(out, ((int8_t[]){0, 7, 1, 7, 2, 7}), sizeof out);
}

static void contiguous_calls_match_general_ones(struct rank *self)
{
    am_comm *comm = self->comm;
    int32_t data[] = {1 + self->index, 10 + self->index}, one, both[2];
    am_tensor in = am_vector(data, 2, AM_I32), part = am_vector(&one, 1, AM_I32);
    am_tensor out = am_vector(both, 2, AM_I32);
    bool flat = self->index == self->round;
    CHECK_OK(flat ? am_reduce_scatter(comm, data, &one, 1, AM_I32, AM_SUM)
                  : am_run(comm, CALL(AM_REDUCE_SCATTER, AM_SUM, in, part)));
    CHECK_OK(flat ? am_all_gather(comm, &one, both, 1, AM_I32)
                  : am_run(comm, CALL(AM_ALL_GATHER, .in = part, .out = out)));
    CHECK_BYTES(both, ((int32_t[]){3, 21}), sizeof both);
    CHECK_OK(flat ? am_all_reduce(comm, data, both, 2, AM_I32, AM_MAX)
                  : am_run(comm, CALL(AM_ALL_REDUCE, AM_MAX, in, out)));
    CHECK_BYTES(both, ((int32_t[]){2, 11}), sizeof both);
}

/* Like an expanded tensor: a row repeated, and one element for all. */
static void an_input_may_overlap_itself(struct rank *self)
{
    int32_t row[] = {1, 2, 3}, out[SCALE * 3] = {0};
    size_t rows = self->round ? SCALE : 2;
    am_tensor in = {row, AM_I32, 2, self->index == 1, {rows, 3}, .strides = {0, self->index == 0}};
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, in, am_matrix(out, rows, 3, AM_I32))));
    for (size_t i = 0; i < rows * 3; i++)
        CHECK_EQUAL(out[i], row[i % 3] + row[0]);
}

static void check_all_refused(struct rank *self, const am_call *const *calls, int count,
                              const char *words)
{
    for (int i = 0; i < count; i++) {
        describe("call %d", i);
        CHECK_STATUS(am_run(self->comm, calls[i]), AM_ERR_ARGUMENT);
        CHECK_SAYS(self->comm, "%s", words);
        check_usable(self->comm);
    }
}

static void an_output_may_not_overlap_itself(struct rank *self)
{
    float data[ROOM] = {0}, other[ROOM] = {0};
    am_tensor in = am_matrix(data, 4, 3, AM_F32), half = am_matrix(data, 2, 3, AM_F32);
    am_tensor windows = {other, AM_F32, 2, .shape = {4, 3}, .strides = {2, 1}};
    am_tensor one_row = {other, AM_F32, 2, .shape = {4, 3}, .strides = {0, 1}};
    am_tensor one_element = {other, AM_F32, 2, .repeated = true, .shape = {2, 3}};
    const am_call *calls[] = {
        CALL(AM_ALL_REDUCE, AM_SUM, in, windows),
        CALL(AM_ALL_REDUCE, AM_SUM, one_row, one_row),
        CALL(AM_REDUCE_SCATTER, AM_SUM, in, one_element),
        CALL(AM_ALL_GATHER, .in = half, .out = one_row),
        CALL(AM_ALL_GATHER, .in = half, .out = windows, .ragged = true),
        CALL(AM_ALL_TO_ALL, .in = in, .out = windows),
        CALL(AM_SCATTER, .in = in, .out = one_element),
        CALL(AM_BROADCAST, .in = in, .out = windows),
        CALL(AM_EXCHANGE, .in = in, .out = windows, .send_counts = (size_t[]){2, 2}),
    };
    check_all_refused(self, calls, COUNT(calls), "overlaps itself");
    CHECK_STATUS(am_run(self->comm, CALL(AM_RECV, .out = windows)), AM_ERR_ARGUMENT);
}

static void overlap_other_than_in_place_is_refused(struct rank *self)
{
    float data[ROOM] = {0};
    am_tensor square = am_matrix(data, 4, 4, AM_F32);
    am_tensor transposed = {data, AM_F32, 2, .shape = {4, 4}, .strides = {1, 4}};
    const am_call *calls[] = {
        CALL(AM_ALL_REDUCE, AM_SUM, square, transposed),
        SHAPES(AM_ALL_GATHER, am_matrix(data, 4, 2, AM_F32), square, .dim = 1),
        SHAPES(AM_ALL_TO_ALL, square, am_matrix(data, 2, 8, AM_F32), .concat_dim = 1),
        SHAPES(AM_ALL_TO_ALL, am_vector(data, 3, AM_F32),
               am_vector(data, self->index ? 2 : 4, AM_F32), .dim = 0),
    };
    check_all_refused(self, calls, COUNT(calls), "overlap");
}

static void shapes_that_do_not_fit_are_refused(struct rank *self)
{
    float data[ROOM] = {0}, other[ROOM];
    am_tensor whole = am_matrix(data, 4, 2, AM_F32), half = am_matrix(other, 2, 2, AM_F32);
    am_tensor scalar = {data, AM_F32, .ndim = 0}, device = half;
    device.device.kind = AM_DEVICE_KINDS - 1; /* which has no driver */
    am_dtype packed = AM_PACKED(32, 18);
    const am_call *calls[] = {
        CALL(AM_ALL_REDUCE, AM_SUM, whole, am_matrix(other, 2, 4, AM_F32)),
        CALL(AM_ALL_REDUCE, AM_SUM, whole, am_matrix(other, 4, 2, AM_I32)),
        CALL(AM_ALL_REDUCE, AM_SUM, device, device),
        CALL(AM_REDUCE_SCATTER, AM_SUM, whole, half, .dim = 1),
        CALL(AM_REDUCE_SCATTER, AM_SUM, whole, half, .dim = 2),
        CALL(AM_REDUCE_SCATTER, AM_SUM, whole, half, .dim = -1),
        SHAPES(AM_ALL_GATHER, scalar, half, .dim = 0),
        SHAPES(AM_ALL_GATHER, half, am_matrix(data, 6, 2, AM_F32), .dim = 0),
        SHAPES(AM_ALL_GATHER, half, whole, .split.granule = 3),
        SHAPES(AM_ALL_GATHER, half, whole, .split.counts = (size_t[]){2, 3}),
        SHAPES(AM_ALL_GATHER, half, whole, .split.weights = (uint32_t[]){0, 0}),
        SHAPES(AM_ALL_TO_ALL, whole, am_matrix(other, 4, 2, AM_F32), .concat_dim = 2),
        SHAPES(AM_ALL_TO_ALL, whole, am_matrix(other, 4, 2, AM_F32), .concat_dim = 1),
        SHAPES(AM_ALL_TO_ALL, am_vector(data, 96, packed), am_vector(other, 96, packed), .dim = 0),
    };
    check_all_refused(self, calls, COUNT(calls), " #");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(same_count_in_another_shape, .sizes = {2}, .rounds = 2, .options.chunk_bytes = 256),
        ON_BOTH(another_dimension, .sizes = {2}, .rounds = 2, .options.chunk_bytes = 256),
        ON_BOTH(another_split, .sizes = {2}, .rounds = 2, .options.chunk_bytes = 256),
        ON_BOTH(a_length_that_is_not_the_roots_share, .sizes = {2}, .rounds = 2,
                .options.chunk_bytes = 256),
        ON_BOTH(ragged_calls_agree_on_all_but_one_length, .sizes = {2}, .rounds = 2,
                .options.chunk_bytes = 256),
        ON_BOTH(equal_splits_may_be_spelled_differently, .sizes = {3}),
        ON_BOTH(contiguous_calls_match_general_ones, .sizes = {2}, .rounds = 2),
        ON_BOTH(an_input_may_overlap_itself, .sizes = {2}, .rounds = 2, .options.chunk_bytes = 256),
        ON_BOTH(an_output_may_not_overlap_itself, .sizes = {2}),
        ON_BOTH(overlap_other_than_in_place_is_refused, .sizes = {2}),
        ON_BOTH(shapes_that_do_not_fit_are_refused, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
