#include "reduce/combiner.h"

#include <string.h>

#include "tensor/dtype.h"

enum { TILE_BYTES = AM__WIDEST_COMBINED };

static bool is_aligned(const void *values, size_t width)
{
    return (uintptr_t)values % am__min(width & -width, AM__LINE) == 0;
}

static void call_function(struct am__combiner *combiner, const void *left, const void *right,
                          void *out, size_t count)
{
    const am_operation *operation = combiner->operation;
    const char *why = combiner->failed || !count
                          ? NULL
                          : operation->combine(left, right, out, count, operation->context);
    if (why) {
        am__set_error("the custom operation failed: %.500s", why);
        combiner->failed = true;
    }
}

static void combine_in_tiles(struct am__combiner *combiner, size_t width, const void *const *nodes,
                             char *out, size_t count)
{
    _Alignas(AM__LINE) char copies[2][TILE_BYTES], result[TILE_BYTES];
    for (size_t done = 0, part; done < count && !combiner->failed; done += part) {
        const void *sides[2];
        part = am__min(count - done, TILE_BYTES / width);
        for (int side = 0; side < 2; side++) {
            sides[side] = (const char *)nodes[side] + done * width;
            if (!is_aligned(sides[side], width))
                sides[side] = memcpy(copies[side], sides[side], part * width);
        }
        call_function(combiner, sides[0], sides[1], result, part);
        memcpy(out + done * width, result, part * width);
    }
}

void am__combine(struct am__combiner *combiner, size_t width, const void *const *nodes,
                 int node_count, void *out, size_t count)
{
    if (node_count == 1) {
        if (count && out != nodes[0])
            memcpy(out, nodes[0], count * width);
    } else if (out != nodes[0] && out != nodes[1] && is_aligned(nodes[0], width) &&
               is_aligned(nodes[1], width) && is_aligned(out, width)) {
        call_function(combiner, nodes[0], nodes[1], out, count);
    } else {
        combine_in_tiles(combiner, width, nodes, out, count);
    }
}
