/* Vectors of the instruction set being built. A `vec` is untyped bits; each operation names the
 * lanes that it means. Widths are in bytes, and constant wherever these are inlined. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/compiler.h"

#if defined(KERNELS_AVX512)
#define VECTOR_BYTES 64
#elif defined(KERNELS_AVX2)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(KERNELS_NEON)
#include <arm_neon.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernels take lanes apart in little-endian order"
#endif

#define VECTOR __attribute__((vector_size(VECTOR_BYTES)))
typedef int8_t i8s VECTOR;
typedef int16_t i16s VECTOR;
typedef int32_t i32s VECTOR;
typedef int64_t i64s VECTOR;
typedef uint8_t u8s VECTOR;
typedef uint16_t u16s VECTOR;
typedef uint32_t u32s VECTOR;
typedef uint64_t u64s VECTOR;
typedef float f32s VECTOR;
typedef double f64s VECTOR;
typedef u32s vec;

/* a OPERATOR b, on signed (i) or unsigned (u) lanes of that width. */
#define LANEWISE(sign, width, a, OPERATOR, b)                     \
    ((width) == 1   ? (vec)((sign##8s)(a)OPERATOR(sign##8s)(b))   \
     : (width) == 2 ? (vec)((sign##16s)(a)OPERATOR(sign##16s)(b)) \
     : (width) == 4 ? (vec)((sign##32s)(a)OPERATOR(sign##32s)(b)) \
                    : (vec)((sign##64s)(a)OPERATOR(sign##64s)(b)))

/* A loop of at most four rounds, unrolled so that the arrays it indexes live in registers. */
#define UNROLLED _Pragma("GCC unroll 4")

AM__ALWAYS_INLINE uint64_t sign_bit(int width)
{
    return (uint64_t)1 << (8 * width - 1);
}

AM__ALWAYS_INLINE uint64_t all_bits(int width)
{
    return 2 * sign_bit(width) - 1;
}

AM__ALWAYS_INLINE vec splat(int width, uint64_t value)
{
    return (vec)((u64s){0} + value * (UINT64_MAX / all_bits(width)));
}

AM__ALWAYS_INLINE vec add(int width, vec a, vec b)
{
    return LANEWISE(u, width, a, +, b);
}

/* Each lane: a > b ? then : other, comparing signed numbers. */
AM__ALWAYS_INLINE vec if_greater(int width, vec a, vec b, vec then, vec other)
{
#ifdef KERNELS_AVX512 /* left alone, GCC spreads the mask register over a vector first */
    __m512i x = (__m512i)a, y = (__m512i)b, yes = (__m512i)then, no = (__m512i)other;
    if (width == 1)
        return (vec)_mm512_mask_mov_epi8(no, _mm512_cmpgt_epi8_mask(x, y), yes);
    if (width == 2)
        return (vec)_mm512_mask_mov_epi16(no, _mm512_cmpgt_epi16_mask(x, y), yes);
    if (width == 4)
        return (vec)_mm512_mask_mov_epi32(no, _mm512_cmpgt_epi32_mask(x, y), yes);
    return (vec)_mm512_mask_mov_epi64(no, _mm512_cmpgt_epi64_mask(x, y), yes);
#elif defined(KERNELS_AVX2)
    return (vec)_mm256_blendv_epi8((__m256i)other, (__m256i)then,
                                   (__m256i)LANEWISE(i, width, a, >, b));
#else
    vec greater = LANEWISE(i, width, a, >, b);
    return (greater & then) | (~greater & other);
#endif
}

/* a OPERATOR b on f32 or f64 lanes. AVX-512 states the rounding in the instruction, and raises no
 * exception; so of the caller's mode, only flushing to zero could change its results. */
#ifdef KERNELS_AVX512
#define NEAREST_QUIETLY (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define FLOATWISE(width, name, a, OPERATOR, b)                                                 \
    ((width) == 8 ? (vec)_mm512_##name##_round_pd((__m512d)(a), (__m512d)(b), NEAREST_QUIETLY) \
                  : (vec)_mm512_##name##_round_ps((__m512)(a), (__m512)(b), NEAREST_QUIETLY))
#else
#define FLOATWISE(width, name, a, OPERATOR, b) \
    ((width) == 8 ? (vec)((f64s)(a)OPERATOR(f64s)(b)) : (vec)((f32s)(a)OPERATOR(f32s)(b)))
#endif

/* The lanes are f64 if the width is 8, and f32 for all narrower types. */
AM__ALWAYS_INLINE vec float_add(int width, vec a, vec b)
{
    return FLOATWISE(width, add, a, +, b);
}

AM__ALWAYS_INLINE vec float_multiply(int width, vec a, vec b)
{
    return FLOATWISE(width, mul, a, *, b);
}

AM__ALWAYS_INLINE vec float_divide(int width, vec a, vec b)
{
    return FLOATWISE(width, div, a, /, b);
}

AM__ALWAYS_INLINE vec float_splat(int width, double value)
{
    return width == 8 ? (vec)(value - (f64s){0}) : (vec)((float)value - (f32s){0});
}
