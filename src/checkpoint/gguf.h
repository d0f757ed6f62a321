/* A GGUF file, in versions 2 and 3, all little-endian:
 *
 *     "GGUF", u32 version, u64 tensors, u64 keys
 *     for each key:    string, u32 type, value
 *     for each tensor: string, u32 dimensions, u64 lengths (innermost first), u32 type, u64 offset
 *     padding to the alignment, then the data, from whose start the offsets count
 *
 * A string is a u64 length and its bytes. An array is a u32 type, a u64 count and its values. */
#pragma once

#include "checkpoint/gguf_input.h"
#include "checkpoint/shard.h"

/* What the files of one model share while they are read in order. */
struct am__gguf_model {
    struct am__gguf_usage used;
    size_t alignment; /* of its first file; 0 until that is read */
};

/* The context is a struct am__gguf_model. */
am__header_reader am__gguf_read_header;

/* Reads `count` keys with their values, and sorts them. */
am_status am__gguf_read_metadata(struct am__gguf_input *input, uint64_t count,
                                 struct am__metadata *metadata);

/* A key that must hold a count, if it is there. If it is not, *count stays as it was. */
am_status am__gguf_get_count(const struct am__metadata *metadata, const char *key, size_t *count);

struct am__ggml_type {
    const char *name;
    am_dtype dtype;
};

/* NULL for a number that ggml has retired, or had not assigned when the table was written. */
const struct am__ggml_type *am__ggml_type(uint32_t number);

/* What the name of one part of a split model says, as in NAME-00002-of-00003.gguf. */
struct am__gguf_part_name {
    size_t stem;          /* the length of NAME */
    size_t number, count; /* from 1; both 0 for any other name */
};

struct am__gguf_part_name am__gguf_part_name(const char *name);
