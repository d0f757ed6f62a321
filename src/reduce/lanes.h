/* Between elements that lie side by side in memory and a vector with one in each lane. A lane has
 * 4 bytes for elements of 1 or 2 bytes, and 8 for elements of 4. */
#pragma once

#include "reduce/load_store.h"

#if defined(KERNELS_AVX512)

AM__ALWAYS_INLINE vec load_lanes(const char *from, int width)
{
    if (width == 1)
        return (vec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
    __m256i half = _mm256_loadu_si256((const void *)from);
    return (vec)(width == 2 ? _mm512_cvtepu16_epi32(half) : _mm512_cvtepu32_epi64(half));
}

AM__ALWAYS_INLINE void store_lanes(char *to, int width, vec lanes)
{
    if (width == 1)
        _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)lanes));
    else
        _mm256_storeu_si256((void *)to, width == 2 ? _mm512_cvtepi32_epi16((__m512i)lanes)
                                                   : _mm512_cvtepi64_epi32((__m512i)lanes));
}

#elif defined(KERNELS_AVX2)

AM__ALWAYS_INLINE vec load_lanes(const char *from, int width)
{
    if (width == 1)
        return (vec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
    __m128i half = _mm_loadu_si128((const void *)from);
    return (vec)(width == 2 ? _mm256_cvtepu16_epi32(half) : _mm256_cvtepu32_epi64(half));
}

/* Bytes move only within 128 bits, so each half packs its own first. */
AM__ALWAYS_INLINE void store_lanes(char *to, int width, vec lanes)
{
    uint64_t bytes = width == 1 ? 0x0C080400 : width == 2 ? 0x0D0C090805040100 : 0x0B0A090803020100;
    __m256i halves = _mm256_shuffle_epi8((__m256i)lanes, (__m256i)splat(8, bytes));
    u32s words = width == 1 ? (u32s){0, 4} : (u32s){0, 1, 4, 5};
    vec packed = (vec)_mm256_permutevar8x32_epi32(halves, (__m256i)words);
    memcpy(to, &packed, width == 1 ? 8 : 16);
}

#else

/* GCC keeps a conversion in vectors only if it doubles or halves the width. */
typedef uint8_t half_u8s __attribute__((vector_size(8)));
typedef uint16_t half_u16s __attribute__((vector_size(8)));
typedef uint32_t half_u32s __attribute__((vector_size(8)));

AM__ALWAYS_INLINE vec load_lanes(const char *from, int width)
{
    uint64_t word = load_word(from, width == 1 ? 4 : 8);
    if (width == 4)
        return (vec) __builtin_convertvector((half_u32s)word, u64s);
    if (width == 1)
        word = ((u64s) __builtin_convertvector((half_u8s)word, u16s))[0];
    return __builtin_convertvector((half_u16s)word, u32s);
}

AM__ALWAYS_INLINE void store_lanes(char *to, int width, vec lanes)
{
    uint64_t word = width == 4 ? (uint64_t) __builtin_convertvector((u64s)lanes, half_u32s)
                               : (uint64_t) __builtin_convertvector(lanes, half_u16s);
    if (width == 1)
        word = (uint64_t) __builtin_convertvector((u16s)(u64s){word}, half_u8s);
    store_word(to, width == 1 ? 4 : 8, word);
}

#endif

#if VECTOR_BYTES == 64
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14
#elif VECTOR_BYTES == 32
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6
#else
#define EVERY_OTHER(i) (i), (i) + 2
#endif

#ifdef __clang__
#define PICK(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define PICK(a, b, lanes) __builtin_shuffle(a, b, (u64s){lanes})
#endif

/* Leaves the even 64-bit lanes of two vectors in the first, and the odd ones in the second. */
AM__ALWAYS_INLINE void unzip(vec *pair)
{
    u64s first = (u64s)pair[0], second = (u64s)pair[1];
    pair[0] = (vec)PICK(first, second, EVERY_OTHER(0));
    pair[1] = (vec)PICK(first, second, EVERY_OTHER(1));
}
