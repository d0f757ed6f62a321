/* The public reduction over buffers in this process. */
#include "allmesh/reduce.h"
#include "reduce/combiner.h"
#include "reduce/tiles.h"
#include "tensor/dtype.h"

static bool partly_overlap(const void *a, const void *b, size_t bytes)
{
    return a != b && ((uintptr_t)a - (uintptr_t)b < bytes || (uintptr_t)b - (uintptr_t)a < bytes);
}

static am_status check_buffers(const void *const *inputs, int parts, const void *out, size_t bytes)
{
    AM__CHECK_ARG(inputs && out, "%s is NULL", inputs ? "out" : "inputs");
    for (int part = 0; part < parts; part++) {
        AM__CHECK_ARG(inputs[part], "inputs[%d] is NULL", part);
        AM__CHECK_ARG(!partly_overlap(inputs[part], out, bytes),
                      "out overlaps inputs[%d] without being it", part);
    }
    return AM_OK;
}

static am_status check_and_reduce(const struct am__reduction *reduction, const void *const *inputs,
                                  void *out, size_t count)
{
    AM__TRY(am__check_reduction(reduction->dtype, reduction->op));
    AM__CHECK_ARG(reduction->parts >= 1 && reduction->parts <= AM_MAX_PARTS,
                  "parts is %d, not 1 to %d", reduction->parts, AM_MAX_PARTS);
    if (reduction->op == AM_SCALED_SUM && !reduction->factors)
        return am__fail(AM_ERR_ARGUMENT, "scaled_sum needs factors: give them to "
                                         "am_reduce_local_scaled");
    AM__CHECK_ARG(reduction->op != AM_CUSTOM, "a custom operation needs am_run");
    size_t bytes;
    if (__builtin_mul_overflow(count, am__width(reduction->dtype), &bytes) || bytes > PTRDIFF_MAX)
        return am__fail(AM_ERR_ARGUMENT, "%zu x %s is more than memory can hold", count,
                        am_dtype_name(reduction->dtype));
    if (bytes == 0)
        return AM_OK;
    AM__TRY(check_buffers(inputs, reduction->parts, out, bytes));
    if (!am__is_combined(reduction->op)) {
        am__reduce(reduction, inputs, out, count);
        return AM_OK;
    }
    struct am__reduction combined = *reduction;
    combined.combiner = &(struct am__combiner){.operation = am__arg_operation(reduction->op)};
    const struct am__nodes leaves = {.inputs = inputs, .count = combined.parts, .are_inputs = true};
    am__reduce_nodes(&combined, &leaves, true, out, 0, count);
    return AM_OK;
}

am_status am_reduce_local(const void *const *inputs, int parts, void *out, size_t count,
                          am_dtype dtype, am_op op)
{
    struct am__reduction reduction = {dtype, op, parts, .factors = NULL};
    am_status status = check_and_reduce(&reduction, inputs, out, count);
    return am__in_context(status, "%s", __func__);
}

am_status am_reduce_local_scaled(const void *const *inputs, const double *factors, int parts,
                                 void *out, size_t count, am_dtype dtype)
{
    struct am__reduction reduction = {dtype, AM_SCALED_SUM, parts, .factors = factors};
    am_status status = check_and_reduce(&reduction, inputs, out, count);
    return am__in_context(status, "%s", __func__);
}
