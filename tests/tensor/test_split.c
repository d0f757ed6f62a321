/* The rules that cut a length, and the shares of tensors. */
#include "support/guarded_tensor.h"
#include "support/split_case.h"

static void check_lengths(const am_split *split, size_t length, const size_t *lengths, int parts)
{
    size_t start = 0;
    for (int part = 0; part < parts; start += lengths[part++]) {
        am_range range;
        CHECK_OK(am_split_range(split, length, parts, part, &range));
        CHECK_EQUAL(range.start, start);
        CHECK_EQUAL(range.length, lengths[part]);
    }
}

#define CHECK_LENGTHS(split, length, ...) \
    check_lengths(split, length, (size_t[]){__VA_ARGS__}, COUNT(((size_t[]){__VA_ARGS__})))
#define WEIGHTS(...) (&(am_split){.weights = (uint32_t[]){__VA_ARGS__}})
#define COUNTS(...) (&(am_split){.counts = (size_t[]){__VA_ARGS__}})
#define GRANULE(length) (&(am_split){.granule = (length)})

static void balanced(void **state)
{
    (void)state;
    CHECK_LENGTHS(NULL, 7, 3, 2, 2);
    CHECK_LENGTHS(&(am_split){0}, 10, 3, 3, 2, 2);
    CHECK_LENGTHS(NULL, 2, 1, 1, 0, 0);
    CHECK_LENGTHS(NULL, 0, 0, 0);
    CHECK_LENGTHS(NULL, SIZE_MAX, SIZE_MAX / 2 + 1, SIZE_MAX / 2);
}

static void in_granules(void **state)
{
    (void)state;
    enum { HEAD = 64 };
    CHECK_LENGTHS(GRANULE(HEAD), 52 * HEAD, 18 * HEAD, 17 * HEAD, 17 * HEAD);
    CHECK_LENGTHS(GRANULE(HEAD), 52 * HEAD, 11 * HEAD, 11 * HEAD, 10 * HEAD, 10 * HEAD, 10 * HEAD);
    CHECK_LENGTHS(GRANULE(2), 52 * 2, 14, 14, 14, 14, 12, 12, 12, 12);
    CHECK_LENGTHS(GRANULE(32), 64, 32, 32, 0);
}

static void by_counts(void **state)
{
    (void)state;
    CHECK_LENGTHS(COUNTS(3, 3, 3, 1), 10, 3, 3, 3, 1);
    CHECK_LENGTHS(COUNTS(0, 5, 0), 5, 0, 5, 0);
}

static void by_weights(void **state)
{
    (void)state;
    CHECK_LENGTHS(WEIGHTS(3, 1, 1), 52, 31, 10, 11);
    CHECK_LENGTHS(WEIGHTS(1, 1, 1, 1), 10, 2, 3, 2, 3);
    CHECK_LENGTHS(WEIGHTS(0, 2, 0), 9, 0, 9, 0);
    CHECK_LENGTHS(WEIGHTS(UINT32_MAX, UINT32_MAX), SIZE_MAX, SIZE_MAX / 2, SIZE_MAX / 2 + 1);
    CHECK_LENGTHS((&(am_split){32, .weights = (uint32_t[]){3, 1, 1}}), 224, 128, 32, 64);
}

static void bad_splits_are_refused(void **state)
{
    (void)state;
    const struct {
        const am_split *split;
        int parts, index;
        const char *words;
    } cases[] = {
        {NULL, 0, 0, "part"},
        {NULL, 2, 2, "share 2"},
        {NULL, 2, -1, "share -1"},
        {GRANULE(4), 2, 0, "granules of 4"},
        {COUNTS(4, 5), 2, 0, "9"},
        {COUNTS(SIZE_MAX, 11), 2, 0, "counts"},
        {WEIGHTS(0, 0), 2, 0, "zero"},
        {&(am_split){2, .counts = (size_t[]){5, 5}}, 2, 0, "granules of 2"},
        {&(am_split){0, (size_t[]){5, 5}, (uint32_t[]){1, 1}}, 2, 0, "both"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        am_range range;
        describe("case %d", i);
        CHECK_STATUS(am_split_range(cases[i].split, 10, cases[i].parts, cases[i].index, &range),
                     AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "%s", cases[i].words);
    }
    CHECK_STATUS(am_split_range(NULL, 10, 2, 0, NULL), AM_ERR_ARGUMENT);
}

static void check_share_holds(const am_tensor *whole, int dim, int part, const int8_t *values,
                              size_t count)
{
    int8_t packed[12];
    am_tensor share, shape = *whole;
    shape.data = NULL;
    CHECK_OK(am_tensor_share(whole, dim, NULL, 2, part, &share));
    CHECK_OK(am_tensor_share(&shape, dim, NULL, 2, part, &shape));
    CHECK(!shape.data);
    CHECK_EQUAL(am_tensor_bytes(&shape), count);
    shape.data = packed;
    CHECK_OK(am_tensor_copy(&share, &shape));
    CHECK_BYTES(packed, values, count);
}

static const int8_t twelve[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static void shares_along_an_inner_dimension(void **state)
{
    (void)state;
    am_tensor whole = {(void *)twelve, AM_I8, 3, .shape = {2, 3, 2}}, share;
    check_share_holds(&whole, 1, 0, (int8_t[]){0, 1, 2, 3, 6, 7, 8, 9}, 8);
    check_share_holds(&whole, 1, 1, (int8_t[]){4, 5, 10, 11}, 4);
    CHECK_OK(am_tensor_share(&whole, 1, NULL, 2, 1, &share));
    CHECK_BYTES(share.shape, ((size_t[]){2, 1, 2}), 3 * sizeof(size_t));
    CHECK(share.data == twelve + 4);
}

static void matrices_split_by_rows_or_columns(void **state)
{
    (void)state;
    am_tensor whole = am_matrix(twelve, 3, 4, AM_I8);
    check_share_holds(&whole, 0, 0, twelve, 8);
    check_share_holds(&whole, 0, 1, twelve + 8, 4);
    check_share_holds(&whole, 1, 1, (int8_t[]){2, 3, 6, 7, 10, 11}, 6);
}

static void bad_shares_are_refused(void **state)
{
    (void)state;
    am_tensor matrix = am_matrix(NULL, 3, 96, AM_PACKED(32, 18)), share;
    CHECK_STATUS(am_tensor_share(&matrix, 2, NULL, 2, 0, &share), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "no dimension 2");
    CHECK_STATUS(am_tensor_share(&matrix, -1, NULL, 2, 0, &share), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_share(&matrix, 0, COUNTS(2, 2), 2, 0, &share), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_share(&matrix, 1, NULL, 2, 0, &share), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "block of 32");
    CHECK_STATUS(am_tensor_slice(&matrix, 0, (am_range){2, 2}, &share), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_slice(&matrix, 0, (am_range){2, SIZE_MAX}, &share), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_slice(&matrix, 0, (am_range){0, 1}, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_share(NULL, 0, NULL, 2, 0, &share), AM_ERR_ARGUMENT);
}

/* Each shard is copied out of one view, compared with the oracle's, and merged into another. */
static void check_round_trip(struct rng *rng, struct shape shape, int dim, int parts)
{
    struct split_case cut;
    struct arena heap = {0};
    random_split(rng, &cut, shape, dim, parts);
    struct guarded_tensor whole = random_guarded_tensor(rng, shape, &heap),
                          merged = random_guarded_tensor(rng, shape, &heap);
    guarded_fill(&whole, whole.view, array_input(shape, 0, 1, 0));
    guarded_expect(&merged, merged.view, array_input(shape, 0, 1, 0));
    for (int part = 0; part < parts; part++) {
        am_tensor from, to;
        struct array expected = array_cut(array_input(shape, 0, 1, 0), dim, cut.ranges[part]);
        struct guarded_tensor shard = random_guarded_tensor(rng, expected.shape, &heap);
        guarded_expect(&shard, shard.view, expected);
        CHECK_OK(am_tensor_share(&whole.view, dim, &cut.split, parts, part, &from));
        CHECK_OK(am_tensor_share(&merged.view, dim, &cut.split, parts, part, &to));
        CHECK_OK(am_tensor_copy(&from, &shard.view));
        CHECK_OK(am_tensor_copy(&shard.view, &to));
        guarded_verify(&shard);
    }
    guarded_verify(&whole);
    guarded_verify(&merged);
}

static void shards_merge_back_to_the_same_bytes(void **state)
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
        check_round_trip(&rng, shape, dim, 1 + random_below(&rng, 9));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(balanced),
        cmocka_unit_test(in_granules),
        cmocka_unit_test(by_counts),
        cmocka_unit_test(by_weights),
        cmocka_unit_test(bad_splits_are_refused),
        cmocka_unit_test(shares_along_an_inner_dimension),
        cmocka_unit_test(matrices_split_by_rows_or_columns),
        cmocka_unit_test(bad_shares_are_refused),
        cmocka_unit_test(shards_merge_back_to_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
