/* Loading and storing 1 to VECTOR_BYTES bytes of whole elements, at any address.
 *
 * A short run travels as its first and its last 2^k bytes, side by side. They may overlap, which
 * an elementwise operation does not mind. Unlike a masked access, that stays off the next cache
 * line, which a peer may be writing, and lets a small store forward to the load that follows. */
#pragma once

#include <string.h>

#include "reduce/vector.h"

AM__ALWAYS_INLINE uint64_t load_word(const char *from, size_t bytes)
{
    uint64_t word = 0;
    memcpy(&word, from, bytes);
    return word;
}

AM__ALWAYS_INLINE void store_word(char *to, size_t bytes, uint64_t word)
{
    memcpy(to, &word, bytes);
}

#if VECTOR_BYTES > 16
/* For more than 16 bytes. */
AM__ALWAYS_INLINE vec load_wide_ends(const char *from, size_t bytes)
{
#ifdef KERNELS_AVX512
    if (bytes > 32)
        return (vec)_mm512_inserti64x4(
            _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from)),
            _mm256_loadu_si256((const void *)(from + bytes - 32)), 1);
#endif
    __m256i ends = _mm256_loadu2_m128i((const void *)(from + bytes - 16), (const void *)from);
#ifdef KERNELS_AVX512
    return (vec)_mm512_zextsi256_si512(ends);
#else
    return (vec)ends;
#endif
}

AM__ALWAYS_INLINE void store_wide_ends(char *to, size_t bytes, vec value)
{
#ifdef KERNELS_AVX512
    __m256i low = _mm512_castsi512_si256((__m512i)value);
    if (bytes > 32) {
        _mm256_storeu_si256((void *)(to + bytes - 32),
                            _mm512_extracti64x4_epi64((__m512i)value, 1));
        _mm256_storeu_si256((void *)to, low);
        return;
    }
#else
    __m256i low = (__m256i)value;
#endif
    _mm256_storeu2_m128i((void *)(to + bytes - 16), (void *)to, low);
}
#endif

/* Into the lower half; the upper half is undefined. */
AM__ALWAYS_INLINE vec load_half(const char *from)
{
#if defined(KERNELS_AVX512)
    return (vec)_mm512_castsi256_si512(_mm256_loadu_si256((const void *)from));
#elif defined(KERNELS_AVX2)
    return (vec)_mm256_castsi128_si256(_mm_loadu_si128((const void *)from));
#else
    return (vec)(u64s){load_word(from, 8)};
#endif
}

AM__ALWAYS_INLINE vec load(const char *from, size_t bytes, int width)
{
    if (bytes == VECTOR_BYTES) {
        vec whole;
        memcpy(&whole, from, sizeof whole);
        return whole;
    }
#if VECTOR_BYTES > 16
    if (bytes > 16)
        return load_wide_ends(from, bytes);
#endif
    if (width == 8 || bytes >= 8)
        return (vec)(u64s){load_word(from, 8), load_word(from + bytes - 8, 8)};
    uint64_t ends;
    if (width == 4 || bytes >= 4)
        ends = load_word(from, 4) | load_word(from + bytes - 4, 4) << 32;
    else if (width == 2 || bytes >= 2)
        ends = load_word(from, 2) | load_word(from + bytes - 2, 2) << 32;
    else
        ends = load_word(from, 1);
    return (vec)(u64s){ends};
}

AM__ALWAYS_INLINE void store(char *to, size_t bytes, int width, vec value)
{
    if (bytes == VECTOR_BYTES) {
        memcpy(to, &value, sizeof value);
#if VECTOR_BYTES > 16
    } else if (bytes > 16) {
        store_wide_ends(to, bytes, value);
#endif
    } else if (width == 8 || bytes >= 8) {
        store_word(to + bytes - 8, 8, ((u64s)value)[1]);
        store_word(to, 8, ((u64s)value)[0]);
    } else if (width == 4 || bytes >= 4) {
        store_word(to + bytes - 4, 4, value[1]);
        store_word(to, 4, value[0]);
    } else if (width == 2 || bytes >= 2) {
        store_word(to + bytes - 2, 2, value[1]);
        store_word(to, 2, value[0]);
    } else {
        store_word(to, 1, value[0]);
    }
}
