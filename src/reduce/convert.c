/* Every conversion passes through f32, a block at a time. The narrow types use the kernels that
 * widen and round a reduction's partials. */
#include "reduce/convert.h"

#include <string.h>

#include "reduce/float_mode.h"
#include "reduce/partial.h"
#include "tensor/dtype.h"

enum { BLOCK = 1024, LANES = 4 };

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
typedef int32_t words __attribute__((vector_size(LANES * sizeof(int32_t))));

/* A sum of so many parts has partials of f32. */
static struct am__reduction sum_of(am_dtype dtype)
{
    return (struct am__reduction){dtype, AM_SUM, 3, .factors = NULL};
}

/* The mean of a power of two has nothing left to divide by, so its rounding does only this. */
static void unify_nans(void *to, const void *from, size_t count)
{
    am__round_partials(&(struct am__reduction){AM_F32, AM_MEAN, 4, .factors = NULL}, from, to,
                       count);
}

/* Rounding to odd keeps the fact that digits were lost, so a second rounding to a narrower type is
 * still correct. */
AM__ALWAYS_INLINE void narrow_lanes(float *to, const char *from, size_t count, bool to_odd)
{
    doubles exact = {0};
    memcpy(&exact, from, count * sizeof(double));
    floats nearest = __builtin_convertvector(exact, floats);
    if (to_odd) {
        doubles back = __builtin_convertvector(nearest, doubles);
        words above = __builtin_convertvector(back > exact, words);
        words below = __builtin_convertvector(back < exact, words);
        words negative = (words)nearest < 0, too_far = (above & ~negative) | (below & negative);
        nearest = (floats)(((words)nearest + too_far) | ((above | below) & 1));
    }
    memcpy(to, &nearest, sizeof nearest);
}

static void narrow_doubles(float *to, const char *from, size_t count, bool to_odd)
{
    size_t done = 0;
    for (; done + LANES <= count; done += LANES)
        narrow_lanes(to + done, from + done * sizeof(double), LANES, to_odd);
    if (done < count)
        narrow_lanes(to + done, from + done * sizeof(double), count - done, to_odd);
}

AM__ALWAYS_INLINE void widen_lanes(char *to, const float *from, size_t count)
{
    floats narrow = {0};
    memcpy(&narrow, from, count * sizeof(float));
    doubles wide = __builtin_convertvector(narrow, doubles);
    memcpy(to, &wide, count * sizeof(double));
}

static void widen_floats(char *to, const float *from, size_t count)
{
    size_t done = 0;
    for (; done + LANES <= count; done += LANES)
        widen_lanes(to + done * sizeof(double), from + done, LANES);
    if (done < count)
        widen_lanes(to + done * sizeof(double), from + done, count - done);
}

static void convert_block(am_dtype to_type, void *to, am_dtype from_type, const void *from,
                          size_t count)
{
    _Alignas(AM__LINE) float first[BLOCK], second[BLOCK];
    const struct am__reduction source = sum_of(from_type), target = sum_of(to_type);
    if (from_type == AM_F64)
        narrow_doubles(first, from, count, to_type != AM_F32);
    else if (from_type != AM_F32)
        am__widen(&source, 1, from, first, count);
    const void *values = from_type == AM_F32 ? from : first;
    /* The kernel for bf16 would take a signalling NaN for infinity; the others unify their own. */
    if (to_type == AM_BF16 || to_type == AM_F64) {
        unify_nans(second, values, count);
        values = second;
    }
    if (to_type == AM_F32)
        unify_nans(to, values, count);
    else if (to_type == AM_F64)
        widen_floats(to, values, count);
    else
        am__round_partials(&target, values, to, count);
}

void am__convert(am_dtype to_type, void *to, am_dtype from_type, const void *from, size_t count)
{
    uint64_t callers_mode = use_default_mode();
    for (size_t done = 0; done < count; done += BLOCK)
        convert_block(to_type, (char *)to + done * am__width(to_type), from_type,
                      (const char *)from + done * am__width(from_type),
                      am__min(count - done, BLOCK));
    restore_mode(callers_mode);
}
