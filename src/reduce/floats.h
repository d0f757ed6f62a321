/* Floating-point formats: widening to f32, rounding back, and ordering.
 *
 * A vector of narrow elements widens to two or four pieces. Piece k holds the k-th element of each
 * 32-bit lane, which takes shifts and masks but no shuffle. */
#pragma once

#include "reduce/vector.h"

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7F800000, F32_ABS = 0x7FFFFFFF };

struct format {
    int width;
    int mantissa_bits;
    uint64_t greatest; /* magnitude that is not a NaN: infinity, where there is one */
    uint64_t nan;      /* the one that results have */
};

#define FORMAT_F64 ((struct format){8, 52, 0x7FF0000000000000, 0x7FF8000000000000})
#define FORMAT_F32 ((struct format){4, 23, F32_INFINITY, 0x7FC00000})
#define FORMAT_BF16 ((struct format){2, 7, 0x7F80, 0x7FC0})
#define FORMAT_F16 ((struct format){2, 10, 0x7C00, 0x7E00})
#define FORMAT_E5M2 ((struct format){1, 2, 0x7C, 0x7E})
#define FORMAT_E4M3 ((struct format){1, 3, 0x7E, 0x7F})

/* Each lane: isnan(x) ? then : other. */
AM__ALWAYS_INLINE vec if_nan(struct format format, vec x, vec then, vec other)
{
    vec magnitude = x & splat(format.width, sign_bit(format.width) - 1);
    return if_greater(format.width, magnitude, splat(format.width, format.greatest), then, other);
}

AM__ALWAYS_INLINE vec with_one_nan(struct format format, vec x)
{
    return if_nan(format, x, splat(format.width, format.nan), x);
}

/* Maps floats to signed integers of the same order, with -0 below +0; and back. */
AM__ALWAYS_INLINE vec flip_negatives(struct format format, vec x)
{
    return if_greater(format.width, (vec){0}, x,
                      x ^ splat(format.width, sign_bit(format.width) - 1), x);
}

AM__ALWAYS_INLINE int exponent_bias(struct format format)
{
    return (1 << (8 * format.width - 2 - format.mantissa_bits)) - 1;
}

AM__ALWAYS_INLINE uint32_t first_non_finite(struct format format)
{
    bool has_infinity = format.greatest % (1U << format.mantissa_bits) == 0;
    return has_infinity ? format.greatest : format.nan;
}

AM__ALWAYS_INLINE vec f32_power_of_two(int exponent)
{
    return splat(4, (uint64_t)(F32_BIAS + exponent) << F32_MANTISSA_BITS);
}

/* For formats with a narrower exponent than f32's. No step sees an f32 subnormal, as those are
 * slow on many CPUs. */
AM__ALWAYS_INLINE vec widen_minifloat(struct format format, vec packed, int piece)
{
    int bits = 8 * format.width, bias = exponent_bias(format);
    vec element = packed >> (bits * piece);
    vec magnitude = element & (uint32_t)(sign_bit(format.width) - 1);
    vec shifted = magnitude << (F32_MANTISSA_BITS - format.mantissa_bits);
    vec normal = shifted + f32_power_of_two(-bias);
    vec least_normal = f32_power_of_two(1 - bias);
    vec subnormal = float_add(4, shifted + least_normal, least_normal | ~(uint32_t)F32_ABS);
    vec wide = if_greater(4, least_normal, normal, subnormal, normal);
    wide = if_greater(4, magnitude, splat(4, first_non_finite(format) - 1), shifted | F32_INFINITY,
                      wide);
    return wide | (element << (32 - bits) & ~(uint32_t)F32_ABS);
}

/* Rounds to nearest even. A NaN gives some NaN. */
AM__ALWAYS_INLINE vec round_minifloat(struct format format, vec wide, int piece)
{
    int bits = 8 * format.width, bias = exponent_bias(format);
    int dropped = F32_MANTISSA_BITS - format.mantissa_bits;
    vec magnitude = wide & F32_ABS;
    vec rounding = (magnitude >> dropped & 1) + ((1U << (dropped - 1)) - 1);
    vec normal = (magnitude - f32_power_of_two(-bias) + rounding) >> dropped;
    /* The last bit of this addend weighs as much as the least subnormal, so the sum rounds. */
    vec addend = f32_power_of_two(1 - bias + dropped);
    vec subnormal = float_add(4, magnitude, addend) - addend;
    vec narrow = if_greater(4, f32_power_of_two(1 - bias), magnitude, subnormal, normal);
    vec overflow = splat(4, first_non_finite(format));
    narrow = if_greater(4, narrow, overflow, overflow, narrow);
    narrow = if_nan(FORMAT_F32, wide, splat(4, format.nan), narrow);
    return (narrow | (wide ^ magnitude) >> (32 - bits)) << (bits * piece);
}

AM__ALWAYS_INLINE vec widen_bf16(vec packed, int piece)
{
    return piece ? packed & 0xFFFF0000 : packed << 16;
}

/* Interleaves the upper, or the lower, 16 bits of two vectors' lanes. */
AM__ALWAYS_INLINE vec interleave_halves(vec even, vec odd, bool upper)
{
#if defined(KERNELS_AVX512)
    const __m512i swap = _mm512_set4_epi32(0x0D0C0F0E, 0x09080B0A, 0x05040706, 0x01000302);
    const __mmask64 lower_bytes = 0x3333333333333333;
    return (vec)(upper ? _mm512_mask_shuffle_epi8((__m512i)odd, lower_bytes, (__m512i)even, swap)
                       : _mm512_mask_shuffle_epi8((__m512i)even, ~lower_bytes, (__m512i)odd, swap));
#elif defined(KERNELS_AVX2)
    return (vec)(upper ? _mm256_blend_epi16((__m256i)(even >> 16), (__m256i)odd, 0xAA)
                       : _mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), 0xAA));
#elif defined(KERNELS_NEON)
    return (vec)(upper ? vtrn2q_u16((uint16x8_t)even, (uint16x8_t)odd)
                       : vtrn1q_u16((uint16x8_t)even, (uint16x8_t)odd));
#else
    return upper ? even >> 16 | (odd & 0xFFFF0000) : (even & 0xFFFF) | odd << 16;
#endif
}

/* Rounds to nearest even, both pieces at once. Arithmetic leaves only quiet NaNs, and their upper
 * halves are NaNs too. AVX-512's own conversion would flush subnormals. */
AM__ALWAYS_INLINE vec round_bf16(vec even, vec odd)
{
    vec kept = interleave_halves(even, odd, true), dropped = interleave_halves(even, odd, false);
    vec past_half = (dropped | (kept & splat(2, 1))) ^ splat(2, 0x8000);
    vec rounded = if_greater(2, past_half, (vec){0}, add(2, kept, splat(2, 1)), kept);
    return if_nan(FORMAT_BF16, kept, splat(2, FORMAT_BF16.nan), rounded);
}

/* The hardware's pieces are the vector's halves. */
AM__ALWAYS_INLINE vec widen_f16(vec packed, int piece)
{
#if defined(KERNELS_AVX512)
    __m512i all = (__m512i)packed;
    __m256i half = piece ? _mm512_extracti64x4_epi64(all, 1) : _mm512_castsi512_si256(all);
    return (vec)_mm512_cvt_roundph_ps(half, _MM_FROUND_NO_EXC);
#elif defined(KERNELS_AVX2)
    __m256i all = (__m256i)packed;
    __m128i half = piece ? _mm256_extracti128_si256(all, 1) : _mm256_castsi256_si128(all);
    return (vec)_mm256_cvtph_ps(half);
#elif defined(KERNELS_NEON)
    return (vec)(piece ? vcvt_high_f32_f16((float16x8_t)packed)
                       : vcvt_f32_f16(vget_low_f16((float16x8_t)packed)));
#else
    return widen_minifloat(FORMAT_F16, packed, piece);
#endif
}

AM__ALWAYS_INLINE vec round_f16(vec first, vec second)
{
#if defined(KERNELS_AVX512)
    __m256i low, high; /* GCC's intrinsic cannot suppress exceptions */
    __asm__("vcvtps2ph $0, %{sae%}, %1, %0" : "=v"(low) : "v"(first));
    __asm__("vcvtps2ph $0, %{sae%}, %1, %0" : "=v"(high) : "v"(second));
    return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#elif defined(KERNELS_AVX2)
    return (vec)_mm256_set_m128i(_mm256_cvtps_ph((__m256)second, _MM_FROUND_TO_NEAREST_INT),
                                 _mm256_cvtps_ph((__m256)first, _MM_FROUND_TO_NEAREST_INT));
#elif defined(KERNELS_NEON)
    return (vec)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)first), (float32x4_t)second);
#else
    return round_minifloat(FORMAT_F16, first, 0) | round_minifloat(FORMAT_F16, second, 1);
#endif
}
