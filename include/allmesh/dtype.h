/* Element types and reduction operations. Zero is neither. */
#ifndef ALLMESH_DTYPE_H
#define ALLMESH_DTYPE_H

#include "status.h"

typedef uint64_t am_dtype;

enum {
    AM_F16 = 1,
    AM_BF16,
    AM_F32,
    AM_F64,
    AM_F8_E4M3, /* e4m3fn: no infinities */
    AM_F8_E5M2,
    AM_I8,
    AM_I16,
    AM_I32,
    AM_I64,
    AM_U8,
    AM_U16,
    AM_U32,
    AM_U64,
    AM_BOOL /* one byte; nonzero is true */
};

/* Types without arithmetic, though AM_CUSTOM can reduce an opaque one. A packed block holds 1 to
 * 65,535 elements in 1 byte to 1 TiB: AM_PACKED(256, 144). Counts and shapes are in elements, and
 * blocks lie along the last dimension. */
#define AM_PACKED(elements, bytes) ((am_dtype)(bytes) << 24 | (am_dtype)(elements) << 8 | 0xFF)
#define AM_OPAQUE(bytes) AM_PACKED(1, bytes)

typedef enum am_op {
    AM_SUM = 1,
    AM_MEAN,
    AM_PROD,
    AM_MIN,
    AM_MAX,
    AM_AND,
    AM_OR,
    AM_XOR,
    AM_SCALED_SUM, /* floats: each rank's input times that rank's factor, then the sum */
    AM_MINIMUM,    /* these two pass a NaN on, as in IEEE 754; AM_MIN and AM_MAX ignore it */
    AM_MAXIMUM,
    AM_ARG_MIN, /* these two pick one of the AM_INDEXED elements */
    AM_ARG_MAX,
    AM_CUSTOM /* the call's am_operation */
} am_op;

/* A candidate for AM_ARG_MIN and AM_ARG_MAX. A NaN wins over any number, and of equal values the
 * lowest index wins. A negative index stands for no candidate. */
typedef struct am_indexed {
    double value;
    int64_t index;
} am_indexed;
#define AM_INDEXED AM_OPAQUE(sizeof(am_indexed))

/* Bytes in one element, or in one block of a packed type; 0 for an invalid type. */
AM_API size_t am_dtype_size(am_dtype dtype);
/* Elements in one block: 1 unless the type is packed; 0 for an invalid type. */
AM_API size_t am_dtype_block(am_dtype dtype);

AM_API const char *am_dtype_name(am_dtype dtype); /* "f32", "opaque", "packed", "invalid" */
AM_API const char *am_op_name(am_op op);          /* "sum", "scaled_sum", "invalid" */

/* From a name in any letter case, spaces around it ignored. "float32" and "avg" work too. */
AM_API am_status am_dtype_parse(const char *name, am_dtype *dtype);
AM_API am_status am_op_parse(const char *name, am_op *op);

#endif
