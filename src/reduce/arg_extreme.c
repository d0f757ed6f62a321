/* The search finds each block's extreme with the kernels for minimum and maximum, and looks at
 * single elements only in the block that wins. */
#include "reduce/arg_extreme.h"

#include <stdlib.h>

#include "reduce/combiner.h"
#include "reduce/convert.h"
#include "reduce/partial.h"

enum { BLOCK = 1024, WIDEST = sizeof(double), DEVICE_BLOCKS = 64 };

/* The greater key wins. Integers compare alike in every floating-point mode. */
static int64_t key_of(double value, am_op op)
{
    const int64_t infinity = INT64_C(0x7FF) << 52;
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t magnitude = bits & INT64_MAX;
    if (magnitude > infinity)
        return INT64_MAX;
    return (bits < 0) == (op == AM_ARG_MIN) ? magnitude : -magnitude;
}

static bool beats(const am_indexed *one, const am_indexed *other, am_op op)
{
    if (one->index < 0 || other->index < 0)
        return one->index >= 0;
    int64_t key = key_of(one->value, op), other_key = key_of(other->value, op);
    return key > other_key || (key == other_key && one->index < other->index);
}

static const char *choose(const void *left, const void *right, void *out, size_t count, void *op)
{
    const am_indexed *lefts = left, *rights = right;
    for (size_t i = 0; i < count; i++)
        ((am_indexed *)out)[i] = beats(&rights[i], &lefts[i], *(am_op *)op) ? rights[i] : lefts[i];
    return NULL;
}

const am_operation *am__arg_operation(am_op op)
{
    static const am_op least = AM_ARG_MIN, greatest = AM_ARG_MAX;
    static const am_operation operations[] = {{NULL, choose, (void *)&least},
                                              {NULL, choose, (void *)&greatest}};
    return &operations[op == AM_ARG_MAX];
}

static void to_doubles(double *to, am_dtype dtype, const char *from, size_t count)
{
    size_t width = am__width(dtype);
    if (dtype == AM_F64)
        memcpy(to, from, count * width);
    else if (am__is_float(dtype))
        am__convert(AM_F64, to, dtype, from, count);
    for (size_t i = 0; i < count && !am__is_float(dtype); i++) {
        int64_t bits = 0, sign = dtype <= AM_I64 ? INT64_C(1) << (8 * width - 1) : 0;
        memcpy(&bits, from + i * width, width);
        to[i] = (double)((bits ^ sign) - sign);
    }
}

/* Folds the values onto an eighth of their length until one is left. The last fold may overlap
 * the one before it, which an extreme does not mind. */
static int64_t key_of_block(const char *values, am_dtype dtype, am_op op, size_t count)
{
    _Alignas(AM__LINE) char folded[BLOCK / AM__MOST_LEAVES * WIDEST];
    const struct am__reduction fold = {dtype, op == AM_ARG_MIN ? AM_MINIMUM : AM_MAXIMUM,
                                       .parts = AM__MOST_LEAVES};
    char *to = folded, spare[sizeof folded];
    while (count > 1) {
        const void *inputs[AM__MOST_LEAVES];
        size_t length = (count + AM__MOST_LEAVES - 1) / AM__MOST_LEAVES;
        for (size_t i = 0; i < AM__MOST_LEAVES; i++)
            inputs[i] = values + am__min(i * length, count - length) * am__width(dtype);
        am__reduce(&fold, inputs, to, length);
        values = to;
        to = to == folded ? spare : folded;
        count = length;
    }
    double extreme;
    to_doubles(&extreme, dtype, values, 1);
    return key_of(extreme, op);
}

/* Returns where it starts. Each read costs a device a fence, so there one takes many blocks. */
static size_t find_best_block(const struct am__view *view, am_dtype dtype, am_op op, size_t first,
                              size_t count, char *buffer)
{
    size_t width = am__width(dtype), best = 0;
    char *large = view->staging && width ? malloc((size_t)DEVICE_BLOCKS * BLOCK * width) : NULL;
    int64_t best_key = INT64_MIN;
    for (size_t done = 0, part; done < count; done += part) {
        part = am__min(count - done, large ? DEVICE_BLOCKS * BLOCK : BLOCK);
        const char *values =
            am__view_bytes(view, (first + done) * width, part * width, large ? large : buffer);
        for (size_t at = 0; values && at < part; at += BLOCK) {
            int64_t key = key_of_block(values + at * width, dtype, op, am__min(part - at, BLOCK));
            best = key > best_key ? done + at : best;
            best_key = key > best_key ? key : best_key;
        }
    }
    free(large);
    return best;
}

am_indexed am__search(const struct am__view *view, am_dtype dtype, am_op op, size_t first,
                      size_t count)
{
    _Alignas(AM__LINE) char buffer[BLOCK * WIDEST];
    double doubles[BLOCK];
    size_t start = count > BLOCK ? find_best_block(view, dtype, op, first, count, buffer) : 0;
    size_t width = am__width(dtype), length = am__min(count - start, BLOCK), best = 0;
    const char *values =
        length ? am__view_bytes(view, (first + start) * width, length * width, buffer) : NULL;
    if (!values)
        return (am_indexed){0, -1};
    to_doubles(doubles, dtype, values, length);
    int64_t best_key = key_of(doubles[0], op);
    for (size_t i = 1; i < length; i++) {
        int64_t key = key_of(doubles[i], op);
        best = key > best_key ? i : best;
        best_key = key > best_key ? key : best_key;
    }
    return (am_indexed){doubles[best], (int64_t)(start + best)};
}
