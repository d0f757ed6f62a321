/* Partials are the tree's own nodes: f32 or f64 for floats, and wide sums for integer means. So
 * merging them is an ordinary reduction of them, and only the ends need kernels. */
#include "reduce/partial.h"

#include <string.h>

#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "tensor/dtype.h"

enum { MOST_GROWTH = 4 }; /* of an element into its partial */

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

void am__merge(const struct am__reduction *reduction, const void *const *nodes, int node_count,
               void *out, size_t count)
{
    struct am__reduction level = {reduction->dtype, reduction->op, node_count, NULL};
    if (!am__partials_are_plain(reduction)) {
        size_t width = am__partial_width(reduction);
        level.op = reduction->op == AM_PROD ? AM_PROD : AM_SUM;
        if (am__is_float(reduction->dtype))
            level.dtype = width == 4 ? AM_F32 : AM_F64;
        else
            level.dtype = width == 4 ? AM_U32 : AM_U64;
        count *= width == AM__WIDEST_PARTIAL ? 2 : 1;
    }
    am__reduce(&level, nodes, out, count);
}

static void convert(const struct am__reduction *reduction, bool widens, double factor,
                    const char *from, char *to, size_t count)
{
    size_t width = am__width(reduction->dtype), partial_width = am__partial_width(reduction);
    if (am__partials_are_plain(reduction)) {
        if (count)
            memcpy(to, from, count * width);
        return;
    }
    const struct am__conversions *kernels = am__conversions_for(reduction);
    am__conversion_kernel *kernel = widens ? kernels->widen : kernels->round_partials;
    size_t from_width = widens ? width : partial_width, to_width = widens ? partial_width : width;
    size_t bytes = count * width & -(size_t)AM__CONVERSION_BYTES,
           done = bytes >> __builtin_ctzl(width);
    uint64_t callers_mode = float_mode();
    bool differs = (callers_mode & ~(uint64_t)FLOAT_STATUS_FLAGS) != DEFAULT_FLOAT_MODE;
    if (differs)
        set_float_mode(DEFAULT_FLOAT_MODE);
    kernel(reduction->parts, factor, from, to, bytes);
    if (done < count) { /* the kernels take whole vectors, so the rest goes through padded copies */
        char padded[MOST_GROWTH * AM__CONVERSION_BYTES] = {0}, result[sizeof padded];
        memcpy(padded, from + done * from_width, (count - done) * from_width);
        kernel(reduction->parts, factor, padded, result, AM__CONVERSION_BYTES);
        memcpy(to + done * to_width, result, (count - done) * to_width);
    }
    if (differs)
        set_float_mode(callers_mode);
}

void am__widen(const struct am__reduction *reduction, double factor, const void *in, void *partial,
               size_t count)
{
    convert(reduction, true, factor, in, partial, count);
}

void am__round_partials(const struct am__reduction *reduction, const void *partial, void *out,
                        size_t count)
{
    convert(reduction, false, 1, partial, out, count);
}
