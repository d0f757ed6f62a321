/* Partitioning a tensor into shards, merging them back, and the byte ranges that they come from. */
#include <stdlib.h>

#include "support/guarded_tensor.h"
#include "support/split_case.h"

static const int8_t twelve[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
static const am_tensor example = {(void *)twelve, AM_I8, 3, .shape = {2, 3, 2}};

static void along_an_inner_dimension(void **state)
{
    (void)state;
    int8_t first[8], second[4];
    am_tensor shards[] = {{first, AM_I8, 3, .shape = {2, 2, 2}},
                          {second, AM_I8, 3, .shape = {2, 1, 2}}};
    CHECK_OK(am_tensor_partition(&example, 1, NULL, 2, shards));
    CHECK_BYTES(first, ((int8_t[]){0, 1, 2, 3, 6, 7, 8, 9}), sizeof first);
    CHECK_BYTES(second, ((int8_t[]){4, 5, 10, 11}), sizeof second);
    am_byte_ranges ranges;
    CHECK_OK(am_tensor_byte_ranges(&example, 1, (am_range){2, 1}, &ranges));
    CHECK_BYTES(&ranges, (&(am_byte_ranges){2, 4, 2, 6}), sizeof ranges);
}

/* The shard is dense, and must hold the whole's byte ranges one after another. */
static void check_byte_ranges(am_tensor whole, int dim, am_range range, const am_tensor *shard)
{
    am_byte_ranges ranges;
    const char *file = whole.data;
    whole.data = NULL;
    CHECK_OK(am_tensor_byte_ranges(&whole, dim, range, &ranges));
    CHECK_EQUAL(ranges.count * ranges.length, am_tensor_bytes(shard));
    for (size_t i = 0; i < ranges.count; i++)
        CHECK_BYTES((char *)shard->data + i * ranges.length, file + ranges.first + i * ranges.pitch,
                    ranges.length);
}

static void check_round_trip(am_tensor whole, int dim, am_split split, const size_t *lengths,
                             int parts)
{
    size_t bytes = am_tensor_bytes(&whole), start = 0;
    am_tensor shards[8], merged = whole;
    for (int i = 0; i < parts; i++) {
        CHECK_OK(am_tensor_share(&whole, dim, &split, parts, i, &shards[i]));
        CHECK_EQUAL(shards[i].shape[dim], lengths[i]);
        shards[i].data = allocate(am_tensor_bytes(&shards[i]));
    }
    fill_with_noise(whole.data = allocate(bytes), bytes, 1);
    merged.data = allocate(bytes);
    CHECK_OK(am_tensor_partition(&whole, dim, &split, parts, shards));
    CHECK_OK(am_tensor_merge(shards, parts, dim, &merged));
    CHECK_BYTES(merged.data, whole.data, bytes);
    for (int i = 0; i < parts; start += lengths[i++]) {
        check_byte_ranges(whole, dim, (am_range){start, lengths[i]}, &shards[i]);
        free(shards[i].data);
    }
    free(whole.data);
    free(merged.data);
}

#define CHECK_ROUND_TRIP(whole, dim, split, ...) \
    check_round_trip(whole, dim, split, (size_t[]){__VA_ARGS__}, COUNT(((size_t[]){__VA_ARGS__})))

static void heads_by_rows_and_by_columns(void **state)
{
    (void)state;
    enum { H = 4 }; /* a head's width */
    am_split heads = {.granule = H}, weighted = {H, .weights = (uint32_t[]){3, 1, 1}};
    am_tensor matrix = am_matrix(NULL, 52 * H, 52 * H, AM_BF16);
    for (int dim = 0; dim < 2; dim++) {
        CHECK_ROUND_TRIP(matrix, dim, heads, 18 * H, 17 * H, 17 * H);
        CHECK_ROUND_TRIP(matrix, dim, heads, 11 * H, 11 * H, 10 * H, 10 * H, 10 * H);
        CHECK_ROUND_TRIP(matrix, dim, heads, 7 * H, 7 * H, 7 * H, 7 * H, 6 * H, 6 * H, 6 * H,
                         6 * H);
        CHECK_ROUND_TRIP(matrix, dim, weighted, 31 * H, 10 * H, 11 * H);
    }
}

static void balanced_explicit_and_empty_shares(void **state)
{
    (void)state;
    am_split balanced = {0}, explicit = {.counts = (size_t[]){3, 3, 3, 1}};
    CHECK_ROUND_TRIP(am_matrix(NULL, 7, 10, AM_F32), 0, balanced, 3, 2, 2);
    CHECK_ROUND_TRIP(am_matrix(NULL, 7, 10, AM_F32), 1, balanced, 3, 3, 2, 2);
    CHECK_ROUND_TRIP(am_matrix(NULL, 7, 10, AM_F32), 1, explicit, 3, 3, 3, 1);
    CHECK_ROUND_TRIP(am_matrix(NULL, 7, 2, AM_BOOL), 1, balanced, 1, 1, 0, 0);
}

/* Views of this size are copied with prefetching. */
static void columns_of_a_large_matrix(void **state)
{
    (void)state;
    am_split split = {.counts = (size_t[]){70, 1001, 3000}};
    CHECK_ROUND_TRIP(am_matrix(NULL, 4001, 4071, AM_U8), 1, split, 70, 1001, 3000);
}

static void quantisation_blocks(void **state)
{
    (void)state;
    am_tensor matrix = am_matrix(NULL, 5, 7 * 32, AM_PACKED(32, 18));
    am_split blocks = {.granule = 32}, weighted = {32, .weights = (uint32_t[]){3, 1, 1}},
             rows = {0};
    CHECK_ROUND_TRIP(matrix, 1, blocks, 96, 64, 64);
    CHECK_ROUND_TRIP(matrix, 1, weighted, 128, 32, 64);
    CHECK_ROUND_TRIP(matrix, 0, rows, 2, 2, 1);
    CHECK_STATUS(am_tensor_byte_ranges(&matrix, 1, (am_range){16, 32}, &(am_byte_ranges){0}),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "block");
}

/* Any shard may be a view of its own share, and is then left alone. */
static void check_strided(struct rng *rng, struct shape shape, int dim, int parts)
{
    struct split_case cut;
    struct arena heap = {0};
    struct guarded_tensor tensors[9] = {0};
    am_tensor shards[9];
    random_split(rng, &cut, shape, dim, parts);
    struct guarded_tensor whole = random_guarded_tensor(rng, shape, &heap),
                          merged = random_guarded_tensor(rng, shape, &heap);
    guarded_fill(&whole, whole.view, array_input(shape, 0, 1, 0));
    guarded_expect(&merged, merged.view, array_input(shape, 0, 1, 0));
    for (int i = 0; i < parts; i++) {
        shards[i] = narrow(whole.view, dim, cut.ranges[i]);
        if (one_in(rng, 3))
            continue;
        struct array expected = array_cut(array_input(shape, 0, 1, 0), dim, cut.ranges[i]);
        tensors[i] = random_guarded_tensor(rng, expected.shape, &heap);
        guarded_expect(&tensors[i], shards[i] = tensors[i].view, expected);
    }
    CHECK_OK(am_tensor_partition(&whole.view, dim, &cut.split, parts, shards));
    CHECK_OK(am_tensor_merge(shards, parts, dim, &merged.view));
    for (int i = 0; i < parts; i++)
        guarded_verify(&tensors[i]);
    guarded_verify(&whole);
    guarded_verify(&merged);
}

static void any_views_equal_the_oracle(void **state)
{
    (void)state;
    for (int seed = 0; seed < 2000; seed++) {
        struct rng rng = {seed};
        am_dtype dtype;
        am_op op;
        describe("seed %d", seed);
        random_type(&rng, AM_SCATTER, &dtype, &op);
        struct shape shape = random_shape(&rng, dtype, 1, 200);
        int dim = random_below(&rng, shape.ndim);
        check_strided(&rng, shape, dim, 1 + random_below(&rng, 9));
    }
}

static void after_an_error_nothing_is_written(void **state)
{
    (void)state;
    int8_t memory[24] = {0}, zeros[24] = {0};
    am_tensor whole = am_matrix(twelve, 3, 4, AM_I8), first = am_matrix(memory, 3, 2, AM_I8);
    const struct {
        am_tensor second;
        int dim;
        const char *words;
    } cases[] = {
        {am_matrix(memory + 8, 3, 2, AM_I8), 2, "dimension 2"},
        {am_matrix(memory + 8, 3, 1, AM_I8), 1, "add up to 3, not 4"},
        {am_matrix(memory + 8, 3, 3, AM_I8), 1, "shard 1"},
        {am_matrix(memory + 8, 2, 2, AM_I8), 1, "shard 1: it is [2, 2] x i8, but must be [3, 2]"},
        {am_matrix(memory + 8, 3, 2, AM_U8), 1, "u8"},
        {am_matrix(NULL, 3, 2, AM_I8), 1, "shard 1"},
        {am_matrix(twelve, 3, 2, AM_I8), 1, "overlaps the tensor"},
        {am_matrix(memory + 5, 3, 2, AM_I8), 1, "shard 1 overlaps shard 0"},
        {{memory + 8, AM_I8, 2, .shape = {3, 2}, .strides = {1, 1}}, 1, "itself"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        describe("case %d", i);
        am_tensor shards[] = {first, cases[i].second};
        CHECK_STATUS(am_tensor_partition(&whole, cases[i].dim, NULL, 2, shards), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "%s", cases[i].words);
    }
    am_tensor uneven[] = {am_matrix(memory, 3, 3, AM_I8), am_matrix(memory + 9, 3, 1, AM_I8)};
    CHECK_STATUS(am_tensor_partition(&whole, 1, NULL, 2, uneven), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "shard 0 has a length of 3, but its share is 2");
    CHECK_STATUS(am_tensor_partition(&whole, 1, NULL, 0, uneven), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_partition(&whole, 1, NULL, 2, NULL), AM_ERR_ARGUMENT);
    am_tensor wider = am_matrix(memory, 3, 5, AM_I8);
    CHECK_STATUS(am_tensor_merge(&whole, 1, 1, &wider), AM_ERR_ARGUMENT);
    CHECK_BYTES(memory, zeros, sizeof memory);
}

static void byte_ranges_need_a_row_major_tensor(void **state)
{
    (void)state;
    am_byte_ranges ranges;
    am_tensor transposed = {NULL, AM_F32, 2, .shape = {3, 4}, .strides = {1, 3}};
    CHECK_STATUS(am_tensor_byte_ranges(&transposed, 0, (am_range){0, 1}, &ranges), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "row-major");
    CHECK_STATUS(am_tensor_byte_ranges(&example, 3, (am_range){0, 1}, &ranges), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_byte_ranges(&example, 1, (am_range){2, 2}, &ranges), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_byte_ranges(&example, 1, (am_range){0, 1}, NULL), AM_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(along_an_inner_dimension),
        cmocka_unit_test(heads_by_rows_and_by_columns),
        cmocka_unit_test(balanced_explicit_and_empty_shares),
        cmocka_unit_test(columns_of_a_large_matrix),
        cmocka_unit_test(quantisation_blocks),
        cmocka_unit_test(any_views_equal_the_oracle),
        cmocka_unit_test(after_an_error_nothing_is_written),
        cmocka_unit_test(byte_ranges_need_a_row_major_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
