/* Partials are the tree's own nodes: f32 or f64 for floats, and wide sums for integer means. So
 * merging them is an ordinary reduction of two parts, and only the ends need kernels. */
#include "reduce/partial.h"

#include <string.h>

#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "tensor/dtype.h"

enum { MOST_GROWTH = 4 }; /* of an element into its partial */

struct stage {
    am__stage_kernel *kernel;
    int parts;
    double factor;
    size_t width, from_width, to_width;
};

bool am__partials_are_plain(const struct am__reduction *reduction)
{
    if (reduction->op == AM_SCALED_SUM)
        return false;
    if (reduction->parts <= 2)
        return true;
    if (reduction->op == AM_SUM || reduction->op == AM_PROD)
        return am__width(reduction->dtype) >= 4 || !am__is_float(reduction->dtype);
    return reduction->op != AM_MEAN;
}

size_t am__partial_width(const struct am__reduction *reduction)
{
    size_t width = am__width(reduction->dtype);
    if (am__partials_are_plain(reduction))
        return width;
    if (width < 4)
        return 4;
    return am__is_float(reduction->dtype) ? width : 2 * width;
}

void am__merge(const struct am__reduction *reduction, const void *one, const void *other, void *out,
               size_t count)
{
    struct am__reduction pair = {reduction->dtype, reduction->op, 2, NULL};
    if (!am__partials_are_plain(reduction)) {
        size_t width = am__partial_width(reduction);
        pair.op = reduction->op == AM_PROD ? AM_PROD : AM_SUM;
        if (am__is_float(reduction->dtype))
            pair.dtype = width == 4 ? AM_F32 : AM_F64;
        else
            pair.dtype = width == 4 ? AM_U32 : AM_U64;
        count *= width == AM__WIDEST_PARTIAL ? 2 : 1;
    }
    am__reduce(&pair, (const void *[]){one, other}, out, count);
}

/* The kernels take whole vectors, so the last few elements go through padded copies. */
static void convert(const struct stage *stage, const char *from, char *to, size_t count)
{
    size_t bytes = count * stage->width & -(size_t)AM__STAGE_BYTES;
    size_t done = bytes >> __builtin_ctzl(stage->width);
    stage->kernel(stage->parts, stage->factor, from, to, bytes);
    if (done == count)
        return;
    char padded[MOST_GROWTH * AM__STAGE_BYTES] = {0}, result[sizeof padded];
    memcpy(padded, from + done * stage->from_width, (count - done) * stage->from_width);
    stage->kernel(stage->parts, stage->factor, padded, result, AM__STAGE_BYTES);
    memcpy(to + done * stage->to_width, result, (count - done) * stage->to_width);
}

static void convert_in_default_mode(const struct stage *stage, const void *from, void *to,
                                    size_t count)
{
    uint64_t callers_mode = float_mode();
    bool differs = (callers_mode & ~(uint64_t)FLOAT_STATUS_FLAGS) != DEFAULT_FLOAT_MODE;
    if (differs)
        set_float_mode(DEFAULT_FLOAT_MODE);
    convert(stage, from, to, count);
    if (differs)
        set_float_mode(callers_mode);
}

void am__widen(const struct am__reduction *reduction, double factor, const void *in, void *partial,
               size_t count)
{
    size_t width = am__width(reduction->dtype);
    if (!am__partials_are_plain(reduction)) {
        struct stage stage = {
            am__stages_for(reduction)->lift, reduction->parts, factor, width, width,
            am__partial_width(reduction)};
        convert_in_default_mode(&stage, in, partial, count);
    } else if (count) {
        memcpy(partial, in, count * width);
    }
}

void am__round_partials(const struct am__reduction *reduction, const void *partial, void *out,
                        size_t count)
{
    size_t width = am__width(reduction->dtype);
    if (!am__partials_are_plain(reduction)) {
        struct stage stage = {am__stages_for(reduction)->lower,
                              reduction->parts,
                              1,
                              width,
                              am__partial_width(reduction),
                              width};
        convert_in_default_mode(&stage, partial, out, count);
    } else if (count) {
        memcpy(out, partial, count * width);
    }
}
