/* Partials are the tree's own nodes: f32 or f64 for floats, and wide sums for integer means. So
 * merging them is an ordinary reduction of them, and only the ends need kernels. */
#include "reduce/partial.h"

#include <string.h>

#include "reduce/combiner.h"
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
    if (AM__UNLIKELY(reduction->combiner)) {
        am__combine(reduction->combiner, am__width(reduction->dtype), nodes, node_count, out,
                    count);
        return;
    }
    struct am__reduction level = {reduction->dtype, reduction->op, node_count, .factors = NULL};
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

/* The kernels take whole vectors. The elements after these go through padded copies. */
static size_t in_whole_vectors(size_t count, size_t width)
{
    return (count * width & -(size_t)AM__CONVERSION_BYTES) >> __builtin_ctzl(width);
}

static void widen_rest(const struct am__reduction *reduction, const struct am__leaves *leaves,
                       char *partial, size_t done, size_t count)
{
    size_t width = am__width(reduction->dtype), wide = am__partial_width(reduction);
    char padded[AM__MOST_LEAVES][AM__CONVERSION_BYTES], result[MOST_GROWTH * AM__CONVERSION_BYTES];
    const void *inputs[AM__MOST_LEAVES];
    for (int i = 0; i < leaves->count; i++) {
        inputs[i] = memset(padded[i], 0, sizeof padded[i]);
        memcpy(padded[i], (const char *)leaves->inputs[i] + done * width, (count - done) * width);
    }
    am__conversions_for(reduction)->widen(
        reduction->parts, &(struct am__leaves){inputs, leaves->factors, leaves->count}, result,
        AM__CONVERSION_BYTES);
    memcpy(partial + done * wide, result, (count - done) * wide);
}

void am__widen_leaves(const struct am__reduction *reduction, const struct am__leaves *leaves,
                      void *partial, size_t count)
{
    if (am__partials_are_plain(reduction)) {
        am__merge(reduction, leaves->inputs, leaves->count, partial, count);
        return;
    }
    size_t width = am__width(reduction->dtype), done = in_whole_vectors(count, width);
    uint64_t callers_mode = use_default_mode();
    am__conversions_for(reduction)->widen(reduction->parts, leaves, partial, done * width);
    if (done < count)
        widen_rest(reduction, leaves, partial, done, count);
    restore_mode(callers_mode);
}

void am__widen(const struct am__reduction *reduction, double factor, const void *in, void *partial,
               size_t count)
{
    am__widen_leaves(reduction, &(struct am__leaves){&in, &factor, 1}, partial, count);
}

static void round_rest(const struct am__reduction *reduction, const char *partial, char *out,
                       size_t done, size_t count)
{
    size_t width = am__width(reduction->dtype), wide = am__partial_width(reduction);
    char padded[MOST_GROWTH * AM__CONVERSION_BYTES] = {0}, result[AM__CONVERSION_BYTES];
    memcpy(padded, partial + done * wide, (count - done) * wide);
    am__conversions_for(reduction)->round_partials(reduction->parts, padded, result, sizeof result);
    memcpy(out + done * width, result, (count - done) * width);
}

void am__round_partials(const struct am__reduction *reduction, const void *partial, void *out,
                        size_t count)
{
    size_t width = am__width(reduction->dtype), done = in_whole_vectors(count, width);
    if (am__partials_are_plain(reduction)) {
        if (count)
            memcpy(out, partial, count * width);
        return;
    }
    uint64_t callers_mode = use_default_mode();
    am__conversions_for(reduction)->round_partials(reduction->parts, partial, out, done * width);
    if (done < count)
        round_rest(reduction, partial, out, done, count);
    restore_mode(callers_mode);
}
