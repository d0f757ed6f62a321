/* What each type and operation does to SIMD vectors. A vector of elements widens to one or more
 * vectors, its pieces, as a leaf of the tree. The root's pieces are rounded back to one vector. */
#pragma once

#include "allmesh/dtype.h"
#include "reduce/floats.h"
#include "reduce/integer_mean.h"

enum family { FLOAT_ARITHMETIC, FLOAT_ORDER, SIGNED, UNSIGNED, TRUTH };

/* Constant in each kernel, so that every branch on it folds away; but for the last field, which
 * spares AM_MINIMUM and AM_MAXIMUM kernels of their own. */
struct rule {
    enum family family;
    am_dtype dtype;
    am_op op;
    int width;
    bool passes_nan;
};

AM__ALWAYS_INLINE struct format format_of(am_dtype dtype)
{
    switch (dtype) {
    case AM_F16:
        return FORMAT_F16;
    case AM_BF16:
        return FORMAT_BF16;
    case AM_F8_E4M3:
        return FORMAT_E4M3;
    case AM_F8_E5M2:
        return FORMAT_E5M2;
    case AM_F32:
        return FORMAT_F32;
    default:
        return FORMAT_F64;
    }
}

AM__ALWAYS_INLINE int pieces(struct rule rule)
{
    if (rule.family == FLOAT_ARITHMETIC)
        return rule.width < 4 ? 4 / rule.width : 1;
    return rule.op == AM_MEAN ? mean_pieces(rule.width) : 1;
}

/* The ordered integer that stands for a NaN: it loses to every other, or wins if NaNs are passed
 * on. Mapped back to a float, either is a NaN. */
AM__ALWAYS_INLINE vec ordered_nan(struct rule rule)
{
    return splat(rule.width, sign_bit(rule.width) - ((rule.op == AM_MIN) != rule.passes_nan));
}

/* Moves unsigned numbers to where a signed comparison orders them; and back. */
AM__ALWAYS_INLINE vec flip_for_order(struct rule rule, vec x)
{
    bool flips = rule.family == UNSIGNED && (rule.op == AM_MIN || rule.op == AM_MAX);
    return flips ? x ^ splat(rule.width, sign_bit(rule.width)) : x;
}

AM__ALWAYS_INLINE vec to_leaf_arithmetic(struct rule rule, vec packed, int piece, double factor)
{
    vec wide = rule.dtype == AM_F16    ? widen_f16(packed, piece)
               : rule.dtype == AM_BF16 ? widen_bf16(packed, piece)
               : rule.width == 1       ? widen_minifloat(format_of(rule.dtype), packed, piece)
                                       : packed;
    if (rule.op != AM_MEAN && rule.op != AM_SCALED_SUM)
        return wide;
    return float_multiply(rule.width, wide, float_splat(rule.width, factor));
}

/* Only float means and scaled sums use `factor`. */
AM__ALWAYS_INLINE vec to_leaf(struct rule rule, vec packed, int piece, double factor)
{
    if (rule.family == FLOAT_ARITHMETIC)
        return to_leaf_arithmetic(rule, packed, piece, factor);
    if (rule.family == FLOAT_ORDER)
        return if_nan(format_of(rule.dtype), packed, ordered_nan(rule),
                      flip_negatives(format_of(rule.dtype), packed));
    if (rule.family == TRUTH)
        return (vec)((u8s)packed != 0);
    if (rule.op == AM_MEAN)
        return widen_for_mean(rule.width, rule.family == SIGNED, packed, piece);
    return flip_for_order(rule, packed);
}

AM__ALWAYS_INLINE vec combine(struct rule rule, vec a, vec b)
{
    if (rule.family == FLOAT_ARITHMETIC)
        return rule.op == AM_PROD ? float_multiply(rule.width, a, b) : float_add(rule.width, a, b);
    switch (rule.op) {
    case AM_SUM:
        return add(rule.width, a, b);
    case AM_MEAN:
        return add(rule.width < 4 ? 4 : 8, a, b);
    case AM_PROD:
        return LANEWISE(u, rule.width, a, *, b);
    case AM_MIN:
        return if_greater(rule.width, a, b, b, a);
    case AM_MAX:
        return if_greater(rule.width, a, b, a, b);
    case AM_AND:
        return a & b;
    case AM_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

/* A float mean's factor: 1 / P, with P the least power of two that is at least `parts` (> 1). */
AM__ALWAYS_INLINE double mean_factor(int parts)
{
    return 0x1p-16 * (1 << (__builtin_clz((unsigned)parts - 1) - 16));
}

AM__ALWAYS_INLINE vec from_root_arithmetic(struct rule rule, vec *root, int parts)
{
    if (rule.op == AM_MEAN && (parts & (parts - 1))) {
        vec divisor = float_splat(rule.width, parts * mean_factor(parts));
        UNROLLED
        for (int i = 0; i < pieces(rule); i++)
            root[i] = float_divide(rule.width, root[i], divisor);
    }
    if (rule.dtype == AM_BF16)
        return round_bf16(root[0], root[1]);
    vec packed = rule.dtype == AM_F16 ? round_f16(root[0], root[1]) : root[0];
    if (rule.width == 1) {
        packed = (vec){0};
        UNROLLED
        for (int i = 0; i < 4; i++)
            packed |= round_minifloat(format_of(rule.dtype), root[i], i);
    }
    return with_one_nan(format_of(rule.dtype), packed);
}

AM__ALWAYS_INLINE vec from_root(struct rule rule, vec *root, int parts)
{
    if (rule.family == FLOAT_ARITHMETIC)
        return from_root_arithmetic(rule, root, parts);
    if (rule.family == FLOAT_ORDER)
        return with_one_nan(format_of(rule.dtype), flip_negatives(format_of(rule.dtype), root[0]));
    if (rule.family == TRUTH)
        return root[0] & splat(1, 1);
    if (rule.op == AM_MEAN)
        return finish_mean(rule.width, rule.family == SIGNED, root, parts);
    return flip_for_order(rule, root[0]);
}
