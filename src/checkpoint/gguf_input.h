/* Reads a GGUF header from front to back through a buffer, since nothing tells its length. Every
 * count is checked against the rest of the file before memory is taken for it. */
#pragma once

#include "util/error.h"

/* What the headers of a model's files have taken so far. The limits apply to the sums, so that
 * splitting a model does not multiply them. */
struct am__gguf_usage {
    size_t bytes, values, tensors;
};

struct am__gguf_input {
    int file;
    size_t file_bytes;
    size_t position;                 /* of the next byte, in the file */
    size_t buffer_start, buffer_end; /* the part of the file that the buffer holds */
    struct am__gguf_usage *used;
    char buffer[64 << 10];
};

/* Fails unless `count` items of `item_bytes` can follow. `what` names them, in the plural. */
am_status am__gguf_expect(const struct am__gguf_input *input, uint64_t count, size_t item_bytes,
                          const char *what);

/* Adds `count` to a sum of the usage's values or tensors, if that stays within the limit. */
am_status am__gguf_charge(size_t *sum, uint64_t count, const char *what);

am_status am__gguf_read(struct am__gguf_input *input, void *to, size_t bytes);
am_status am__gguf_read_u32(struct am__gguf_input *input, uint32_t *number);
am_status am__gguf_read_u64(struct am__gguf_input *input, uint64_t *number);

/* The length that begins a string, once it is known that the string can follow. */
am_status am__gguf_read_length(struct am__gguf_input *input, size_t *length);

/* A key or a tensor's name. The caller frees it, on failure too. */
am_status am__gguf_read_name(struct am__gguf_input *input, char **name);
