#include "reduce/identity.h"

#include <math.h>
#include <string.h>

#include "reduce/convert.h"
#include "tensor/dtype.h"

static void float_identity(am_dtype dtype, am_op op, void *element)
{
    double greatest = dtype == AM_F8_E4M3 ? 448 : INFINITY;
    double value = op == AM_PROD                      ? 1
                   : op == AM_MIN || op == AM_MINIMUM ? greatest
                   : op == AM_MAX || op == AM_MAXIMUM ? -greatest
                                                      : 0;
    if (dtype == AM_F64)
        memcpy(element, &value, sizeof value);
    else
        am__convert(dtype, element, AM_F64, &value, 1);
}

static uint64_t integer_identity(am_dtype dtype, am_op op)
{
    uint64_t ones = dtype == AM_BOOL ? 1 : UINT64_MAX;
    uint64_t sign = dtype <= AM_I64 ? UINT64_C(1) << ((8 * am__width(dtype) - 1) % 64) : 0;
    return op == AM_PROD                      ? 1
           : op == AM_AND                     ? ones
           : op == AM_MIN || op == AM_MINIMUM ? ones ^ sign
           : op == AM_MAX || op == AM_MAXIMUM ? sign
                                              : 0;
}

void am__identity(am_dtype dtype, am_op op, void *element)
{
    if (dtype == AM_INDEXED)
        memcpy(element, &(am_indexed){0, -1}, sizeof(am_indexed));
    else if (am__is_float(dtype))
        float_identity(dtype, op, element);
    else
        memcpy(element, &(uint64_t){integer_identity(dtype, op)}, am__width(dtype));
}
