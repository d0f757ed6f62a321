/* Hints and small helpers that every layer uses. */
#pragma once

#include <stddef.h>

#define AM__LIKELY(condition) __builtin_expect(!!(condition), 1)
#define AM__UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define AM__PRINTF(text, first) __attribute__((format(printf, text, first)))
#define AM__COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* With sanitizers' checks in every inlined copy, one set of kernels takes minutes to compile. */
#ifdef AM__NO_FORCED_INLINING
#define AM__ALWAYS_INLINE static inline
#else
#define AM__ALWAYS_INLINE static inline __attribute__((always_inline))
#endif

/* Returns from the caller unless the expression gives AM_OK. */
#define AM__TRY(expression)               \
    do {                                  \
        am_status tried = (expression);   \
        if (AM__UNLIKELY(tried != AM_OK)) \
            return tried;                 \
    } while (0)

enum {
    AM__LINE = 64,
    AM__LINE_PAIR = 128 /* between two writers: prefetchers fetch lines in pairs */
};

static inline size_t am__min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t am__max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t am__round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline int am__top_bit(int value)
{
    return 1 << (31 - __builtin_clz((unsigned)value));
}

/* What holds for reasons that an analyser cannot see. UBSan checks it. */
#define AM__ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
