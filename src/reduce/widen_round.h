/* For the kernels behind partial.h: widening elements to partials, and rounding those back.
 *
 * A caller may cut partials at any element, so they keep the elements' order, which the pieces
 * of rules.h do not. A 64-bit integer's partial is the sum of its low halves, then of its high. */
#pragma once

#include "reduce/lanes.h"
#include "reduce/rules.h"

AM__ALWAYS_INLINE bool pieces_keep_order(struct rule rule)
{
#ifndef KERNELS_PORTABLE
    if (rule.dtype == AM_F16)
        return true;
#endif
    return pieces(rule) == 1;
}

AM__ALWAYS_INLINE vec widen_piece(struct rule rule, const char *in, int piece, double factor)
{
    const char *run = in + piece * VECTOR_BYTES / pieces(rule);
    if (pieces(rule) == 1)
        return to_leaf(rule, load(run, VECTOR_BYTES, rule.width), 0, factor);
    if (pieces_keep_order(rule))
        return to_leaf(rule, load_half(run), 0, factor);
    if (rule.width < 8)
        return to_leaf(rule, load_lanes(run, rule.width), 0, factor);
    vec halves = load_half(run) ^ mean_offset(8, rule.family == SIGNED);
    return load_lanes((const char *)&halves, 4);
}

AM__ALWAYS_INLINE void round_vector(struct rule rule, vec *root, int parts, char *out)
{
    if (rule.width == 8 && pieces(rule) == 2)
        unzip(root);
    vec packed = from_root(rule, root, parts);
    if (rule.width == 8 || pieces_keep_order(rule)) {
        store(out, VECTOR_BYTES, rule.width, packed);
        return;
    }
    UNROLLED
    for (int piece = 0; piece < pieces(rule); piece++)
        store_lanes(out + piece * VECTOR_BYTES / pieces(rule), rule.width,
                    (vec)((u64s)packed >> (8 * rule.width * piece)));
}

AM__ALWAYS_INLINE void round_partials(struct rule rule, int parts, const char *partial, char *out,
                                      size_t bytes)
{
    for (size_t at = 0; at < bytes; at += VECTOR_BYTES) {
        vec root[4];
        UNROLLED
        for (int piece = 0; piece < pieces(rule); piece++, partial += VECTOR_BYTES)
            root[piece] = load(partial, VECTOR_BYTES, rule.width);
        round_vector(rule, root, parts, out + at);
    }
}
