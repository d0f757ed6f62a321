/* Tensor views: their sizes, copies between them, and which of them overlap. */
#include "support/guarded_tensor.h"

static void bytes_leave_out_the_gaps(void **state)
{
    (void)state;
    am_tensor packed = am_matrix(NULL, 3, 512, AM_PACKED(256, 144));
    CHECK_EQUAL(am_tensor_bytes(&packed), 6 * 144);
    CHECK_EQUAL(am_tensor_bytes(&(am_tensor){.dtype = AM_F64}), 8);
    CHECK_EQUAL(am_tensor_bytes(&(am_tensor){NULL, AM_F16, 1, .shape = {5}, .strides = {-9}}), 10);
    CHECK_EQUAL(am_tensor_bytes(&(am_tensor){NULL, AM_F16, 2, .shape = {5, 0}}), 0);
}

static void invalid_views_are_refused(void **state)
{
    (void)state;
    char data[64] = {0};
    const am_tensor views[] = {
        am_vector(data, 4, 0),
        am_vector(data, 4, AM_BOOL + 1),
        am_vector(data, 33, AM_PACKED(32, 18)),
        am_vector(data, SIZE_MAX / 2, AM_F32),
        am_matrix(data, (size_t)1 << 32, (size_t)1 << 32, AM_U8),
        {data, AM_PACKED(32, 18), .ndim = 0},
        {data, AM_U8, .ndim = -1},
        {data, AM_U8, .ndim = AM_MAX_DIMS + 1},
        {data, AM_F32, 1, .shape = {2}, .strides = {PTRDIFF_MAX}},
        {data, AM_U8, 1, .shape = {2}, .strides = {PTRDIFF_MIN}},
    };
    for (int i = 0; i < COUNT(views); i++) {
        describe("view %d", i);
        CHECK_EQUAL(am_tensor_bytes(&views[i]), 0);
        CHECK_STATUS(am_tensor_copy(&views[i], &views[i]), AM_ERR_ARGUMENT);
    }
    CHECK_EQUAL(am_tensor_bytes(NULL), 0);
}

static void copies_need_cpu_memory_of_one_shape(void **state)
{
    (void)state;
    float from[6] = {0}, to[6];
    am_tensor in = am_matrix(from, 2, 3, AM_F32), out = am_matrix(to, 3, 2, AM_F32);
    CHECK_STATUS(am_tensor_copy(&in, &out), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "[3, 2] x f32");
    CHECK_SAYS(NULL, "[2, 3] x f32");
    out = am_matrix(to, 2, 3, AM_I32);
    CHECK_STATUS(am_tensor_copy(&in, &out), AM_ERR_ARGUMENT);
    out = am_matrix(NULL, 2, 3, AM_F32);
    CHECK_STATUS(am_tensor_copy(&in, &out), AM_ERR_ARGUMENT);
    out.data = to;
    out.device.kind = AM_DEVICE_KINDS - 1; /* which has no driver */
    CHECK_STATUS(am_tensor_copy(&in, &out), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_copy(&in, NULL), AM_ERR_ARGUMENT);
}

static void check_reads_as(am_tensor in, const char *expected)
{
    char text[16] = {0};
    am_tensor out = am_matrix(text, in.shape[0], in.shape[1], AM_U8);
    CHECK_OK(am_tensor_copy(&in, &out));
    CHECK_TEXT(text, expected);
}

static void strides_transpose_step_reverse_and_repeat(void **state)
{
    (void)state;
    char text[] = "abcdef";
    check_reads_as((am_tensor){text, AM_U8, 2, .shape = {3, 2}, .strides = {1, 3}}, "adbecf");
    check_reads_as((am_tensor){text, AM_U8, 2, .shape = {2, 2}, .strides = {3, 2}}, "acdf");
    check_reads_as((am_tensor){text + 2, AM_U8, 2, .shape = {2, 3}, .strides = {3, -1}}, "cbafed");
    check_reads_as((am_tensor){text, AM_U8, 2, .shape = {2, 3}, .strides = {0, 1}}, "abcabc");
    check_reads_as((am_tensor){text, AM_U8, 2, .repeated = true, .shape = {2, 2}}, "aaaa");
}

/* With every dimension reversed in order, a byte goes to the index with its bits reversed. */
static void all_eight_dimensions_transpose(void **state)
{
    (void)state;
    uint8_t from[256], to[256];
    am_tensor in = {from, AM_U8, .ndim = AM_MAX_DIMS}, out = {to, AM_U8, .ndim = AM_MAX_DIMS};
    for (int dim = 0; dim < AM_MAX_DIMS; dim++) {
        in.shape[dim] = out.shape[dim] = 2;
        out.strides[dim] = 1 << dim;
    }
    for (int i = 0; i < COUNT(from); i++)
        from[i] = (uint8_t)i;
    CHECK_OK(am_tensor_copy(&in, &out));
    for (int i = 0; i < COUNT(to); i++)
        for (int bit = 0; bit < 8; bit++)
            CHECK_EQUAL(to[i] >> bit & 1, i >> (7 - bit) & 1);
}

static void copies_equal_the_oracle(void **state)
{
    (void)state;
    for (int seed = 0; seed < 2000; seed++) {
        struct rng rng = {seed};
        struct arena heap = {0};
        am_dtype dtype;
        am_op op;
        describe("seed %d", seed);
        random_type(&rng, AM_SEND, &dtype, &op);
        struct shape shape = random_shape(&rng, dtype, 0, seed % 10 ? 100 : 5000);
        struct guarded_tensor in = random_guarded_tensor(&rng, shape, &heap),
                              out = random_guarded_tensor(&rng, shape, &heap);
        guarded_fill(&in, in.view, array_input(shape, op, seed, 0));
        guarded_expect(&out, out.view, array_input(shape, op, seed, 0));
        CHECK_OK(am_tensor_copy(&in.view, &out.view));
        guarded_verify(&in);
        guarded_verify(&out);
    }
}

static void parts_of_one_array_may_interleave(void **state)
{
    (void)state;
    char text[] = "ab..cd..";
    am_tensor left = {text, AM_U8, 2, .shape = {2, 2}, .strides = {4, 1}}, right = left;
    right.data = text + 2;
    CHECK_OK(am_tensor_copy(&left, &right));
    CHECK_TEXT(text, "ababcdcd");
    am_tensor even = {text, AM_U8, 1, .shape = {4}, .strides = {2}};
    CHECK_OK(
        am_tensor_copy(&even, &(am_tensor){text + 7, AM_U8, 1, .shape = {4}, .strides = {-2}}));
    CHECK_TEXT(text, "acaccaca");
}

enum { FIELD = 256, ROWS = 3, COLUMNS = 2, CELLS = ROWS * COLUMNS };

static am_tensor random_any_view(struct rng *rng, char *field)
{
    am_tensor view = am_matrix(field + FIELD / 2 + random_below(rng, 16), ROWS, COLUMNS, AM_U16);
    view.repeated = true;
    view.strides[0] = random_below(rng, 17) - 8;
    view.strides[1] = random_below(rng, 9) - 4;
    return view;
}

static char *cell_of(const am_tensor *view, int cell)
{
    return (char *)view->data +
           2 * (cell / COLUMNS * view->strides[0] + cell % COLUMNS * view->strides[1]);
}

/* A view of itself is in place, and so no clash. */
static bool clash(const am_tensor *in, const am_tensor *out)
{
    bool itself = false, across = false, same = true;
    for (int i = 0; i < CELLS; i++) {
        same &= cell_of(in, i) == cell_of(out, i);
        for (int j = 0; j < CELLS; j++) {
            ptrdiff_t distance = cell_of(in, i) - cell_of(out, j);
            across |= distance > -2 && distance < 2;
            itself |= i != j && cell_of(out, i) == cell_of(out, j);
        }
    }
    return itself || (across && !same);
}

/* The library may refuse an odd interleaving that is harmless, but never accept a clash. */
static void every_overlap_is_refused(void **state)
{
    (void)state;
    char field[FIELD] = {0};
    int clashes = 0;
    for (int seed = 0; seed < 50000; seed++) {
        struct rng rng = {seed};
        am_tensor in = random_any_view(&rng, field), out = random_any_view(&rng, field);
        if (!clash(&in, &out))
            continue;
        describe("seed %d", seed);
        CHECK_STATUS(am_tensor_copy(&in, &out), AM_ERR_ARGUMENT);
        clashes++;
    }
    CHECK(clashes > 1000);
    CHECK_SAYS(NULL, "overlap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_leave_out_the_gaps),
        cmocka_unit_test(invalid_views_are_refused),
        cmocka_unit_test(copies_need_cpu_memory_of_one_shape),
        cmocka_unit_test(strides_transpose_step_reverse_and_repeat),
        cmocka_unit_test(all_eight_dimensions_transpose),
        cmocka_unit_test(copies_equal_the_oracle),
        cmocka_unit_test(parts_of_one_array_may_interleave),
        cmocka_unit_test(every_overlap_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
