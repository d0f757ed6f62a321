/* The caller's rounding, flushing to zero and traps must not reach the kernels. Writing the mode
 * is slow, so it is switched only when it is not the default. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <emmintrin.h>

enum { DEFAULT_FLOAT_MODE = 0x1F80, FLOAT_STATUS_FLAGS = 0x3F };

static inline uint64_t float_mode(void)
{
    return _mm_getcsr();
}

static inline void set_float_mode(uint64_t mode)
{
    _mm_setcsr((unsigned)mode);
}

/* Needs AVX-512. Reading the mode takes 5 ns or more on AMD's Zen, so this tries a subnormal
 * instead, in a sum that cannot trap. Flushing the operand or the result changes the answer. */
static inline bool keeps_subnormals(void)
{
    const __m128i least_normal = _mm_cvtsi32_si128(0x800000), least = _mm_cvtsi32_si128(1);
    __m128i difference;
    __asm__ volatile("vsubss %{rn-sae%}, %2, %1, %0"
                     : "=x"(difference)
                     : "x"(least_normal), "x"(least));
    return _mm_cvtsi128_si32(difference) == 0x7FFFFF;
}

#elif defined(__aarch64__)

enum { DEFAULT_FLOAT_MODE = 0, FLOAT_STATUS_FLAGS = 0 };

static inline uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline bool keeps_subnormals(void)
{
    return float_mode() == DEFAULT_FLOAT_MODE;
}

#else
#error "allmesh runs on x86-64 and aarch64"
#endif

static inline bool is_default_mode(uint64_t mode)
{
    return (mode & ~(uint64_t)FLOAT_STATUS_FLAGS) == DEFAULT_FLOAT_MODE;
}

/* Returns the caller's mode, for restore_mode. */
static inline uint64_t use_default_mode(void)
{
    uint64_t callers_mode = float_mode();
    if (!is_default_mode(callers_mode))
        set_float_mode(DEFAULT_FLOAT_MODE);
    return callers_mode;
}

static inline void restore_mode(uint64_t callers_mode)
{
    if (!is_default_mode(callers_mode))
        set_float_mode(callers_mode);
}
