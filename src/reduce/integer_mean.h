/* The exact mean of up to 2^16 integers, in vectors.
 *
 * Signed elements are first moved up by half their range, so every sum is unsigned. Elements of 1
 * or 2 bytes add up in 32-bit lanes. Wider ones add up in 64-bit lanes, 32 bits at a time: a piece
 * is then every other element, or one half of each. */
#pragma once

#include "reduce/vector.h"

AM__ALWAYS_INLINE int mean_pieces(int width)
{
    return width == 1 ? 4 : 2;
}

AM__ALWAYS_INLINE vec mean_offset(int width, bool is_signed)
{
    return splat(width, is_signed ? sign_bit(width) : 0);
}

AM__ALWAYS_INLINE vec widen_for_mean(int width, bool is_signed, vec packed, int piece)
{
    packed ^= mean_offset(width, is_signed);
    if (width >= 4)
        return (vec)((u64s)packed >> (32 * piece) & UINT32_MAX);
    return packed >> (8 * width * piece) & (uint32_t)all_bits(width);
}

/* floor(sum / parts), for quotients below 2^33. Adding 2^52 converts between integer and double,
 * and rounds to nearest. Centred, the quotient is at least 2^-17 from a tie; its error is below
 * 2^-18. */
AM__ALWAYS_INLINE u64s quotient(u64s sum, int parts)
{
    const uint64_t two_to_52 = 0x4330000000000000;
    f64s centred = (f64s)(sum | two_to_52) - 0x1p52 - (parts - 1) * 0.5;
    return (u64s)(centred * (1.0 / parts) + 0x1.8p52) & ((1ULL << 51) - 1);
}

/* What turns rounding down into rounding toward zero: parts - 1 where the true sum is negative. */
AM__ALWAYS_INLINE u64s correction(int width, bool is_signed, u64s sum, int parts)
{
    if (!is_signed)
        return (u64s){0};
    return -((sum - sign_bit(width) * parts) >> 63) & (uint64_t)(parts - 1);
}

AM__ALWAYS_INLINE vec mean_of_lanes(int width, bool is_signed, u64s even, u64s odd, int parts)
{
    return (vec)(quotient(even + correction(width, is_signed, even, parts), parts) |
                 quotient(odd + correction(width, is_signed, odd, parts), parts) << 32);
}

/* Long division, in base 2^32. */
AM__ALWAYS_INLINE vec mean_of_halves(bool is_signed, u64s low, u64s high, int parts)
{
    low += correction(4, is_signed, high + (low >> 32), parts);
    u64s upper = quotient(high, parts);
    u64s remainder = high - upper * (uint64_t)parts;
    return (vec)((upper << 32) + quotient((remainder << 32) + low, parts));
}

AM__ALWAYS_INLINE vec finish_mean(int width, bool is_signed, const vec *sums, int parts)
{
    vec packed = {0};
    if (width == 8) {
        packed = mean_of_halves(is_signed, (u64s)sums[0], (u64s)sums[1], parts);
    } else if (width == 4) {
        packed = mean_of_lanes(width, is_signed, (u64s)sums[0], (u64s)sums[1], parts);
    } else {
        UNROLLED
        for (int piece = 0; piece < mean_pieces(width); piece++) {
            u64s both = (u64s)sums[piece];
            packed |= mean_of_lanes(width, is_signed, both & UINT32_MAX, both >> 32, parts)
                      << (8 * width * piece);
        }
    }
    return packed ^ mean_offset(width, is_signed);
}
