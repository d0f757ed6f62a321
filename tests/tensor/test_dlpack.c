/* Views to and from DLPack. */
#include "allmesh/dlpack.h"
#include "support/guarded_tensor.h"

static int32_t values[] = {0, 1, 2, 3, 4, 5, 6, 7};

static DLTensor vector_of(DLDataType type)
{
    static int64_t length = 1;
    return (DLTensor){values, {kDLCPU, 0}, 1, type, .shape = &length};
}

/* The codes are those of DLPack 1.1. */
static void types_keep_their_meaning(void **state)
{
    (void)state;
    const DLDataType types[] = {
        [AM_F16] = {2, 16, 1}, [AM_BF16] = {4, 16, 1},    [AM_F32] = {2, 32, 1},
        [AM_F64] = {2, 64, 1}, [AM_F8_E4M3] = {10, 8, 1}, [AM_F8_E5M2] = {12, 8, 1},
        [AM_I8] = {0, 8, 1},   [AM_I16] = {0, 16, 1},     [AM_I32] = {0, 32, 1},
        [AM_I64] = {0, 64, 1}, [AM_U8] = {1, 8, 1},       [AM_U16] = {1, 16, 1},
        [AM_U32] = {1, 32, 1}, [AM_U64] = {1, 64, 1},     [AM_BOOL] = {6, 8, 1},
    };
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL; dtype++) {
        DLTensor theirs = vector_of(types[dtype]);
        am_tensor view;
        am_dlpack back;
        CHECK_OK(am_tensor_from_dlpack(&theirs, &view));
        CHECK_EQUAL(view.dtype, dtype);
        CHECK_OK(am_tensor_to_dlpack(&view, &back));
        CHECK_BYTES(&back.tensor.dtype, &types[dtype], sizeof(DLDataType));
    }
}

static void other_types_become_opaque(void **state)
{
    (void)state;
    const DLDataType types[] = {{kDLComplex, 64, 1}, {kDLFloat, 32, 2}, {kDLInt, 4, 16}};
    am_tensor view;
    for (int i = 0; i < COUNT(types); i++) {
        DLTensor theirs = vector_of(types[i]);
        CHECK_OK(am_tensor_from_dlpack(&theirs, &view));
        CHECK_EQUAL(view.dtype, AM_OPAQUE(8));
    }
    CHECK_STATUS(am_tensor_to_dlpack(&view, &(am_dlpack){0}), AM_ERR_UNSUPPORTED);
    DLTensor nibbles = vector_of((DLDataType){kDLInt, 4, 1});
    CHECK_STATUS(am_tensor_from_dlpack(&nibbles, &view), AM_ERR_UNSUPPORTED);
    CHECK_SAYS(NULL, "4 bits");
}

static void check_holds(int64_t *strides, size_t offset, const int32_t expected[6])
{
    DLTensor theirs = {values,
                       {kDLCPU, 0},
                       2,
                       {kDLInt, 32, 1},
                       (int64_t[]){2, 3},
                       strides,
                       offset * sizeof *values};
    int32_t packed[6];
    am_tensor view, out = am_matrix(packed, 2, 3, AM_I32);
    CHECK_OK(am_tensor_from_dlpack(&theirs, &view));
    CHECK(view.data == values + offset);
    CHECK_OK(am_tensor_copy(&view, &out));
    CHECK_BYTES(packed, expected, sizeof packed);
}

static void strides_and_offsets(void **state)
{
    (void)state;
    check_holds(NULL, 1, (int32_t[]){1, 2, 3, 4, 5, 6});
    check_holds((int64_t[]){1, 2}, 0, (int32_t[]){0, 2, 4, 1, 3, 5});
    check_holds((int64_t[]){-4, 1}, 4, (int32_t[]){4, 5, 6, 0, 1, 2});
    check_holds((int64_t[]){0, 1}, 0, (int32_t[]){0, 1, 2, 0, 1, 2});
    check_holds((int64_t[]){0, 0}, 7, (int32_t[]){7, 7, 7, 7, 7, 7});
}

static void an_export_spells_out_its_strides(void **state)
{
    (void)state;
    am_tensor matrix = am_matrix(values, 2, 4, AM_I32);
    am_dlpack out;
    CHECK_OK(am_tensor_to_dlpack(&matrix, &out));
    CHECK(out.tensor.data == values && out.tensor.byte_offset == 0 && out.tensor.ndim == 2);
    CHECK_BYTES(out.tensor.shape, ((int64_t[]){2, 4}), 2 * sizeof(int64_t));
    CHECK_BYTES(out.tensor.strides, ((int64_t[]){4, 1}), 2 * sizeof(int64_t));
    matrix.repeated = true;
    CHECK_OK(am_tensor_to_dlpack(&matrix, &out));
    CHECK(out.tensor.strides[0] == 0 && out.tensor.strides[1] == 0);
}

static void any_view_survives_the_round_trip(void **state)
{
    (void)state;
    for (int seed = 0; seed < 1000; seed++) {
        describe("seed %d", seed);
        struct rng rng = {seed};
        struct arena heap = {0};
        struct shape shape = random_shape(&rng, AM_F16 + random_below(&rng, AM_BOOL), 0, 100);
        struct guarded_tensor from = random_guarded_tensor(&rng, shape, &heap),
                              to = random_guarded_tensor(&rng, shape, &heap);
        guarded_fill(&from, from.view, array_input(shape, 0, seed, 0));
        guarded_expect(&to, to.view, array_input(shape, 0, seed, 0));
        am_dlpack theirs;
        am_tensor back;
        CHECK_OK(am_tensor_to_dlpack(&to.view, &theirs));
        CHECK_OK(am_tensor_from_dlpack(&theirs.tensor, &back));
        CHECK_OK(am_tensor_copy(&from.view, &back));
        guarded_verify(&from);
        guarded_verify(&to);
    }
}

static void devices(void **state)
{
    (void)state;
    DLTensor theirs = vector_of((DLDataType){kDLFloat, 32, 1});
    am_tensor view;
    am_dlpack back;
    theirs.device = (DLDevice){kDLCUDA, 3};
    CHECK_OK(am_tensor_from_dlpack(&theirs, &view));
    CHECK(view.device.kind == AM_DEVICE_CUDA && view.device.index == 3);
    CHECK_OK(am_tensor_to_dlpack(&view, &back));
    CHECK(back.tensor.device.device_type == kDLCUDA && back.tensor.device.device_id == 3);
    theirs.device.device_type = kDLCUDAHost;
    CHECK_OK(am_tensor_from_dlpack(&theirs, &view));
    CHECK(view.device.kind == AM_DEVICE_CPU && view.device.index == 0);
    theirs.device.device_type = kDLVulkan;
    CHECK_STATUS(am_tensor_from_dlpack(&theirs, &view), AM_ERR_UNSUPPORTED);
}

static void bad_tensors_are_refused(void **state)
{
    (void)state;
    const struct {
        int ndim;
        int64_t *shape;
    } cases[] = {{-1, (int64_t[]){1}},
                 {AM_MAX_DIMS + 1, (int64_t[AM_MAX_DIMS + 1]){1}},
                 {1, NULL},
                 {1, (int64_t[]){-1}},
                 {2, (int64_t[]){INT64_MAX, 4}}};
    am_tensor view = am_vector(values, 1, AM_I32);
    DLTensor theirs = vector_of((DLDataType){kDLFloat, 32, 1});
    CHECK_STATUS(am_tensor_from_dlpack(NULL, &view), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_from_dlpack(&theirs, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_to_dlpack(NULL, &(am_dlpack){0}), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_to_dlpack(&view, NULL), AM_ERR_ARGUMENT);
    for (int i = 0; i < COUNT(cases); i++) {
        theirs.ndim = cases[i].ndim;
        theirs.shape = cases[i].shape;
        CHECK_STATUS(am_tensor_from_dlpack(&theirs, &view), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "the DLTensor");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_keep_their_meaning),
        cmocka_unit_test(other_types_become_opaque),
        cmocka_unit_test(strides_and_offsets),
        cmocka_unit_test(an_export_spells_out_its_strides),
        cmocka_unit_test(any_view_survives_the_round_trip),
        cmocka_unit_test(devices),
        cmocka_unit_test(bad_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
