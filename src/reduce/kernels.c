/* Every kernel. Built once for each instruction set; KERNELS names that set's table. */
#include "reduce/tree.h"

#define REDUCER(name, loop, ...)                                                                  \
    static void name(const struct am__reduction *reduction, const void *const *inputs, void *out, \
                     size_t from, size_t to)                                                      \
    {                                                                                             \
        struct source source = {inputs, reduction->factors, reduction->parts, reduction->parts};  \
        loop((struct rule){__VA_ARGS__, reduction->op >= AM_MINIMUM}, source, out, from, to);     \
    }

#define KERNEL(family, type, op, width)                                                   \
    REDUCER(type##_##op##_tiny_pair, reduce_tiny_pair, family, AM_##type, AM_##op, width) \
    REDUCER(type##_##op##_blocks, reduce_blocks, family, AM_##type, AM_##op, width)       \
    REDUCER(type##_##op##_any, reduce_any, family, AM_##type, AM_##op, width)

#define WIDENER(family, type, op, width)                                                       \
    static void type##_##op##_widen(int ranks, const struct am__leaves *leaves, void *partial, \
                                    size_t bytes)                                              \
    {                                                                                          \
        struct source source = {leaves->inputs, leaves->factors, leaves->count, ranks};        \
        reduce_to_partials((struct rule){family, AM_##type, AM_##op, width, false}, source,    \
                           partial, bytes);                                                    \
    }

#define ROUNDER(family, type, op, width)                                                        \
    static void type##_##op##_round(int ranks, const void *partial, void *out, size_t bytes)    \
    {                                                                                           \
        round_partials((struct rule){family, AM_##type, AM_##op, width, false}, ranks, partial, \
                       out, bytes);                                                             \
    }

#define CONVERSIONS(...) WIDENER(__VA_ARGS__) ROUNDER(__VA_ARGS__)

#define FLOAT_KERNELS(type, width)                     \
    CONVERSIONS(FLOAT_ARITHMETIC, type, SUM, width)    \
    CONVERSIONS(FLOAT_ARITHMETIC, type, MEAN, width)   \
    WIDENER(FLOAT_ARITHMETIC, type, PROD, width)       \
    WIDENER(FLOAT_ARITHMETIC, type, SCALED_SUM, width) \
    KERNEL(FLOAT_ARITHMETIC, type, SUM, width)         \
    KERNEL(FLOAT_ARITHMETIC, type, MEAN, width)        \
    KERNEL(FLOAT_ARITHMETIC, type, PROD, width)        \
    KERNEL(FLOAT_ARITHMETIC, type, SCALED_SUM, width)  \
    KERNEL(FLOAT_ORDER, type, MIN, width)              \
    KERNEL(FLOAT_ORDER, type, MAX, width)

/* Wrapping sums and products have the same bits with or without a sign. */
#define INTEGER_KERNELS(bits)                        \
    CONVERSIONS(UNSIGNED, U##bits, MEAN, (bits) / 8) \
    CONVERSIONS(SIGNED, I##bits, MEAN, (bits) / 8)   \
    KERNEL(UNSIGNED, U##bits, SUM, (bits) / 8)       \
    KERNEL(UNSIGNED, U##bits, PROD, (bits) / 8)      \
    KERNEL(UNSIGNED, U##bits, MEAN, (bits) / 8)      \
    KERNEL(UNSIGNED, U##bits, MIN, (bits) / 8)       \
    KERNEL(UNSIGNED, U##bits, MAX, (bits) / 8)       \
    KERNEL(SIGNED, I##bits, MEAN, (bits) / 8)        \
    KERNEL(SIGNED, I##bits, MIN, (bits) / 8)         \
    KERNEL(SIGNED, I##bits, MAX, (bits) / 8)

#define BITWISE_KERNELS(family, type) \
    KERNEL(family, type, AND, 1)      \
    KERNEL(family, type, OR, 1)       \
    KERNEL(family, type, XOR, 1)

FLOAT_KERNELS(F16, 2)
FLOAT_KERNELS(BF16, 2)
FLOAT_KERNELS(F32, 4)
FLOAT_KERNELS(F64, 8)
FLOAT_KERNELS(F8_E4M3, 1)
FLOAT_KERNELS(F8_E5M2, 1)
INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
BITWISE_KERNELS(UNSIGNED, U8)
BITWISE_KERNELS(TRUTH, BOOL)

#ifdef KERNELS_AVX512
#define ARITHMETIC_NEED AM__NEEDS_SUBNORMALS
#else
#define ARITHMETIC_NEED AM__NEEDS_DEFAULT_MODE
#endif

#define ENTRY(op, kernel, need) \
    [AM_##op] = {kernel##_tiny_pair, kernel##_blocks, kernel##_any, need}
#define EXACT_ENTRY(op, kernel) ENTRY(op, kernel, AM__NEEDS_NOTHING)
#define ORDER_ENTRIES(type)                                                                       \
    EXACT_ENTRY(MIN, type##_MIN), EXACT_ENTRY(MAX, type##_MAX), EXACT_ENTRY(MINIMUM, type##_MIN), \
        EXACT_ENTRY(MAXIMUM, type##_MAX)
#define BITWISE_ENTRIES(type) \
    EXACT_ENTRY(AND, type##_AND), EXACT_ENTRY(OR, type##_OR), EXACT_ENTRY(XOR, type##_XOR)

#define FLOAT_ROW(type)                                                                     \
    [AM_##type] = {                                                                         \
        ENTRY(SUM, type##_SUM, ARITHMETIC_NEED), ENTRY(MEAN, type##_MEAN, ARITHMETIC_NEED), \
        ENTRY(PROD, type##_PROD, ARITHMETIC_NEED),                                          \
        ENTRY(SCALED_SUM, type##_SCALED_SUM, AM__NEEDS_DEFAULT_MODE), ORDER_ENTRIES(type)}
#define INTEGER_ROW(type, wrapping)                                                       \
    [AM_##type] = {EXACT_ENTRY(SUM, wrapping##_SUM), EXACT_ENTRY(PROD, wrapping##_PROD),  \
                   ENTRY(MEAN, type##_MEAN, AM__NEEDS_DEFAULT_MODE), ORDER_ENTRIES(type), \
                   BITWISE_ENTRIES(U8)}

#define MEAN_CONVERSIONS(type) [AM_##type][AM_MEAN] = {type##_MEAN_widen, type##_MEAN_round}
#define FLOAT_CONVERSIONS(type)                                       \
    MEAN_CONVERSIONS(type),                                           \
        [AM_##type][AM_SUM] = {type##_SUM_widen, type##_SUM_round},   \
        [AM_##type][AM_PROD] = {type##_PROD_widen, type##_SUM_round}, \
        [AM_##type][AM_SCALED_SUM] = {type##_SCALED_SUM_widen, type##_SUM_round}

const struct am__kernels KERNELS = {
    .of =
        {
            FLOAT_ROW(F16),
            FLOAT_ROW(BF16),
            FLOAT_ROW(F32),
            FLOAT_ROW(F64),
            FLOAT_ROW(F8_E4M3),
            FLOAT_ROW(F8_E5M2),
            INTEGER_ROW(I8, U8),
            INTEGER_ROW(I16, U16),
            INTEGER_ROW(I32, U32),
            INTEGER_ROW(I64, U64),
            INTEGER_ROW(U8, U8),
            INTEGER_ROW(U16, U16),
            INTEGER_ROW(U32, U32),
            INTEGER_ROW(U64, U64),
            [AM_BOOL] = {EXACT_ENTRY(SUM, BOOL_OR), EXACT_ENTRY(MAX, BOOL_OR),
                         EXACT_ENTRY(PROD, BOOL_AND), EXACT_ENTRY(MIN, BOOL_AND),
                         EXACT_ENTRY(MAXIMUM, BOOL_OR), EXACT_ENTRY(MINIMUM, BOOL_AND),
                         BITWISE_ENTRIES(BOOL)},
        },
    .conversions = {FLOAT_CONVERSIONS(F16), FLOAT_CONVERSIONS(BF16), FLOAT_CONVERSIONS(F32),
                    FLOAT_CONVERSIONS(F64), FLOAT_CONVERSIONS(F8_E4M3), FLOAT_CONVERSIONS(F8_E5M2),
                    MEAN_CONVERSIONS(I8), MEAN_CONVERSIONS(I16), MEAN_CONVERSIONS(I32),
                    MEAN_CONVERSIONS(I64), MEAN_CONVERSIONS(U8), MEAN_CONVERSIONS(U16),
                    MEAN_CONVERSIONS(U32), MEAN_CONVERSIONS(U64)},
};
