/* The vectors of exact_kernels.c, and the few operations on them that C has no operator for. */
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(KERNELS_AVX512)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define HAS_FMA 1
#define MAX_I16(a, b) _mm512_max_epi16((__m512i)(a), (__m512i)(b))
#define MIN_I16(a, b) _mm512_min_epi16((__m512i)(a), (__m512i)(b))
#define FUSED_ERROR(a, b, product) _mm512_fmsub_pd(a, b, product)
#define WIDEN(floats) _mm512_cvtps_pd(floats)
#elif defined(KERNELS_AVX2)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define HAS_FMA 1
#define MAX_I16(a, b) _mm256_max_epi16((__m256i)(a), (__m256i)(b))
#define MIN_I16(a, b) _mm256_min_epi16((__m256i)(a), (__m256i)(b))
#define FUSED_ERROR(a, b, product) _mm256_fmsub_pd(a, b, product)
#define WIDEN(floats) _mm256_cvtps_pd(floats)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define HAS_FMA 1
#define MAX_I16(a, b) vmaxq_s16((int16x8_t)(a), (int16x8_t)(b))
#define MIN_I16(a, b) vminq_s16((int16x8_t)(a), (int16x8_t)(b))
#define FUSED_ERROR(a, b, product) \
    (doubles) vfmaq_f64((float64x2_t)(-(product)), (float64x2_t)(a), (float64x2_t)(b))
#define WIDEN(floats) __builtin_convertvector(floats, doubles)
#else
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define HAS_FMA 0
#define MAX_I16(a, b) _mm_max_epi16((__m128i)(a), (__m128i)(b))
#define MIN_I16(a, b) _mm_min_epi16((__m128i)(a), (__m128i)(b))
#define WIDEN(floats) __builtin_convertvector(floats, doubles)
#endif

enum { LANES = VECTOR_BYTES / sizeof(double) };

typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES / 2)));

enum { STEP_TERMS = 8, STEP_VECTORS = STEP_TERMS / LANES }; /* a cache line of doubles */
enum { BLOCK_TERMS = 512, BLOCK_VECTORS = BLOCK_TERMS / LANES };

/* Whole steps of terms, few enough to stay in the level 1 cache for several passes. */
struct block {
    const char *a, *b; /* b is NULL in a sum */
    size_t vectors;
    const char *next_a, *next_b; /* to prefetch */
};

static inline words load_words(const void *array, size_t vector)
{
    words loaded;
    memcpy(&loaded, (const char *)array + vector * sizeof loaded, sizeof loaded);
    return loaded;
}

static inline doubles load_doubles(const void *array, size_t vector)
{
    return (doubles)load_words(array, vector);
}

static inline doubles load_widened(const void *array, size_t vector)
{
    floats loaded;
    memcpy(&loaded, (const char *)array + vector * sizeof loaded, sizeof loaded);
    return WIDEN(loaded);
}

/* These two are right in the top 16 bits of each word, which hold a double's exponent. Unlike a
 * comparison of whole words, they are one instruction in every set. */
static inline words top_max(words a, words b)
{
    return (words)MAX_I16(a, b);
}

static inline words top_min(words a, words b)
{
    return (words)MIN_I16(a, b);
}

static inline uint64_t sum_of_lanes(words lanes)
{
    uint64_t sum = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static inline uint64_t max_of_lanes(words lanes)
{
    uint64_t max = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++)
        max = lanes[lane] > max ? lanes[lane] : max;
    return max;
}
