#include "tensor/dtype.h"

#include <inttypes.h>

#include "util/parse.h"

/* Each row: the name, then the other spellings that are understood. */
enum { SPELLINGS = 3 };

static const char *const dtype_names[][SPELLINGS] = {
    [AM_F16] = {"f16", "float16", "half"},
    [AM_BF16] = {"bf16", "bfloat16"},
    [AM_F32] = {"f32", "float32", "float"},
    [AM_F64] = {"f64", "float64", "double"},
    [AM_F8_E4M3] = {"f8_e4m3", "e4m3fn", "e4m3"},
    [AM_F8_E5M2] = {"f8_e5m2", "e5m2"},
    [AM_I8] = {"i8", "int8"},
    [AM_I16] = {"i16", "int16"},
    [AM_I32] = {"i32", "int32"},
    [AM_I64] = {"i64", "int64"},
    [AM_U8] = {"u8", "uint8"},
    [AM_U16] = {"u16", "uint16"},
    [AM_U32] = {"u32", "uint32"},
    [AM_U64] = {"u64", "uint64"},
    [AM_BOOL] = {"bool"},
};

static const char *const op_names[][SPELLINGS] = {
    [AM_SUM] = {"sum"},
    [AM_MEAN] = {"mean", "avg"},
    [AM_PROD] = {"prod", "product"},
    [AM_MIN] = {"min"},
    [AM_MAX] = {"max"},
    [AM_AND] = {"and"},
    [AM_OR] = {"or"},
    [AM_XOR] = {"xor"},
    [AM_SCALED_SUM] = {"scaled_sum", "scaled-sum"},
    [AM_MINIMUM] = {"minimum"},
    [AM_MAXIMUM] = {"maximum"},
    [AM_ARG_MIN] = {"arg_min", "arg-min", "argmin"},
    [AM_ARG_MAX] = {"arg_max", "arg-max", "argmax"},
    [AM_CUSTOM] = {"custom"},
};

size_t am_dtype_size(am_dtype dtype)
{
    return am__width(dtype);
}

size_t am_dtype_block(am_dtype dtype)
{
    if (!am__width(dtype))
        return 0;
    return am__is_numeric(dtype) ? 1 : dtype >> 8 & 0xFFFF;
}

const char *am_dtype_name(am_dtype dtype)
{
    if (am__is_numeric(dtype))
        return dtype_names[dtype][0];
    if (!am__width(dtype))
        return "invalid";
    return am_dtype_block(dtype) == 1 ? "opaque" : "packed";
}

const char *am_op_name(am_op op)
{
    return op >= AM_SUM && op <= AM_CUSTOM ? op_names[op][0] : "invalid";
}

/* The row that holds the name, or 0 with an error. */
static size_t look_up(const char *const names[][SPELLINGS], size_t rows, const char *name,
                      const char *what)
{
    struct am__text known = {0};
    for (size_t row = 1; row < rows; row++) {
        for (int i = 0; name && i < SPELLINGS && names[row][i]; i++)
            if (am__is_word(name, names[row][i]))
                return row;
        am__append(&known, "%s%s", row > 1 ? ", " : "", names[row][0]);
    }
    am__set_error("unknown %s \"%.64s\"; known: %s", what, name ? name : "", known.chars);
    return 0;
}

am_status am_dtype_parse(const char *name, am_dtype *dtype)
{
    AM__CHECK_ARG(dtype, "am_dtype_parse: dtype is NULL");
    *dtype = look_up(dtype_names, AM__COUNT(dtype_names), name, "type");
    return *dtype ? AM_OK : AM_ERR_ARGUMENT;
}

am_status am_op_parse(const char *name, am_op *op)
{
    AM__CHECK_ARG(op, "am_op_parse: op is NULL");
    *op = (am_op)look_up(op_names, AM__COUNT(op_names), name, "operation");
    return *op ? AM_OK : AM_ERR_ARGUMENT;
}

am_status am__check_reduction(am_dtype dtype, am_op op)
{
    if (am__can_reduce(dtype, op))
        return AM_OK;
    AM__CHECK_ARG(am__width(dtype), "%" PRIu64 " is not a type", dtype);
    AM__CHECK_ARG(op >= AM_SUM && op <= AM_CUSTOM, "%d is not an operation", (int)op);
    if (op == AM_CUSTOM && am_dtype_block(dtype) == 1) {
        AM__CHECK_ARG(am__width(dtype) <= AM__WIDEST_COMBINED,
                      "a custom operation takes elements of up to %d bytes, not %zu",
                      AM__WIDEST_COMBINED, am__width(dtype));
        return AM_OK;
    }
    if (op == AM_ARG_MIN || op == AM_ARG_MAX) {
        AM__CHECK_ARG(dtype == AM_INDEXED,
                      "%s needs AM_INDEXED elements, not %s; am_%s makes them from a tensor",
                      am_op_name(op), am_dtype_name(dtype), am_op_name(op));
        return AM_OK;
    }
    return am__fail(AM_ERR_ARGUMENT, "%s is not defined on %s elements", am_op_name(op),
                    am_dtype_name(dtype));
}

void am__append_dtype(struct am__text *text, am_dtype dtype)
{
    am__append(text, "%s", am_dtype_name(dtype));
    if (am__is_numeric(dtype) || !am__width(dtype))
        return;
    if (am_dtype_block(dtype) == 1)
        am__append(text, "(%zu B)", am__width(dtype));
    else
        am__append(text, "(%zu in %zu B)", am_dtype_block(dtype), am__width(dtype));
}
