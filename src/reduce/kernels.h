/* The table of reduction kernels. kernels.c fills one for each instruction set; reduce.c picks. */
#pragma once

#include "reduce/partial.h"

enum {
    AM__TINY_BYTES = 16,       /* the narrowest vector */
    AM__CONVERSION_BYTES = 64, /* the widest */
    AM__BLOCK_BYTES = 256      /* four of the widest */
};

/* Reduces the bytes from..to of the buffers. */
typedef void am__range_reducer(const struct am__reduction *reduction, const void *const *inputs,
                               void *out, size_t from, size_t to);

/* What a kernel needs of the floating-point mode. */
enum am__mode_need { AM__NEEDS_NOTHING, AM__NEEDS_SUBNORMALS, AM__NEEDS_DEFAULT_MODE };

struct am__kernel {
    am__range_reducer *tiny_pair; /* for two parts of 1 to AM__TINY_BYTES bytes */
    am__range_reducer *blocks;    /* for whole blocks of two or more parts */
    am__range_reducer *any;       /* for everything */
    enum am__mode_need need;
};

/* `ranks` are those of the whole tree. `bytes` counts elements of the type itself, and is a
 * multiple of AM__CONVERSION_BYTES. Both need the default floating-point mode. */
struct am__conversions {
    void (*widen)(int ranks, const struct am__leaves *leaves, void *partial, size_t bytes);
    void (*round_partials)(int ranks, const void *partial, void *out, size_t bytes);
};

struct am__kernels {
    struct am__kernel of[AM_BOOL + 1][AM_MAXIMUM + 1];
    struct am__conversions conversions[AM_BOOL + 1]
                                      [AM_MAXIMUM + 1]; /* where partials are not plain */
};

/* From the set in use. */
const struct am__conversions *am__conversions_for(const struct am__reduction *reduction);

extern const struct am__kernels am__kernels_avx512, am__kernels_avx2, am__kernels_neon,
    am__kernels_portable;
