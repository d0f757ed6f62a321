/* Sizes and names of element types and operations. */
#include "support/check.h"

static const struct type {
    am_dtype dtype;
    const char *name;
    size_t bytes, block;
} types[] = {
    {AM_F16, "f16", 2, 1},
    {AM_BF16, "bf16", 2, 1},
    {AM_F32, "f32", 4, 1},
    {AM_F64, "f64", 8, 1},
    {AM_F8_E4M3, "f8_e4m3", 1, 1},
    {AM_F8_E5M2, "f8_e5m2", 1, 1},
    {AM_I8, "i8", 1, 1},
    {AM_I16, "i16", 2, 1},
    {AM_I32, "i32", 4, 1},
    {AM_I64, "i64", 8, 1},
    {AM_U8, "u8", 1, 1},
    {AM_U16, "u16", 2, 1},
    {AM_U32, "u32", 4, 1},
    {AM_U64, "u64", 8, 1},
    {AM_BOOL, "bool", 1, 1},
    {AM_OPAQUE(3), "opaque", 3, 1},
    {AM_PACKED(256, 144), "packed", 144, 256},
    {AM_PACKED(65535, (1ULL << 40) - 1), "packed", (1ULL << 40) - 1, 65535},
    {0, "invalid", 0, 0},
    {AM_BOOL + 1, "invalid", 0, 0},
    {AM_F32 + 256, "invalid", 0, 0},
    {AM_OPAQUE(0), "invalid", 0, 0},
    {AM_PACKED(0, 4), "invalid", 0, 0},
};

static void sizes_blocks_and_names(void **state)
{
    (void)state;
    for (const struct type *type = types; type < types + COUNT(types); type++) {
        describe("row %td", type - types);
        CHECK_TEXT(am_dtype_name(type->dtype), type->name);
        CHECK_EQUAL(am_dtype_size(type->dtype), type->bytes);
        CHECK_EQUAL(am_dtype_block(type->dtype), type->block);
    }
}

static am_dtype parse_type(const char *name)
{
    am_dtype dtype = 0;
    CHECK_OK(am_dtype_parse(name, &dtype));
    return dtype;
}

static am_op parse_operation(const char *name)
{
    am_op op = 0;
    CHECK_OK(am_op_parse(name, &op));
    return op;
}

static void names_parse_back(void **state)
{
    (void)state;
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL; dtype++)
        CHECK_EQUAL(parse_type(am_dtype_name(dtype)), dtype);
    for (am_op op = AM_SUM; op <= AM_CUSTOM; op++)
        CHECK_EQUAL(parse_operation(am_op_name(op)), op);
    CHECK_TEXT(am_op_name(AM_SCALED_SUM), "scaled_sum");
    CHECK_TEXT(am_op_name(0), "invalid");
    CHECK_TEXT(am_op_name(AM_CUSTOM + 1), "invalid");
}

static void other_spellings_parse(void **state)
{
    (void)state;
    CHECK_EQUAL(parse_type("float32"), AM_F32);
    CHECK_EQUAL(parse_type(" BFloat16\r\n"), AM_BF16);
    CHECK_EQUAL(parse_type("e4m3fn"), AM_F8_E4M3);
    CHECK_EQUAL(parse_operation("\tAVG "), AM_MEAN);
}

static void an_unknown_name_lists_the_known(void **state)
{
    (void)state;
    static const char *const unknown[] = {NULL, "", "f3", "f32x", "f 32", "opaque", "invalid"};
    am_dtype dtype;
    am_op op;
    for (int i = 0; i < COUNT(unknown); i++) {
        CHECK_STATUS(am_dtype_parse(unknown[i], &dtype), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "bf16");
        CHECK_STATUS(am_op_parse(unknown[i], &op), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "mean");
    }
    CHECK_STATUS(am_dtype_parse("f32", NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_op_parse("sum", NULL), AM_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_blocks_and_names),
        cmocka_unit_test(names_parse_back),
        cmocka_unit_test(other_spellings_parse),
        cmocka_unit_test(an_unknown_name_lists_the_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
