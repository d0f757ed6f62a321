/* Builds a GGUF file in memory, field by field, for files that no real writer would make. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "support/check.h"

enum { GGUF_U8 = 0, GGUF_U32 = 4, GGUF_F32 = 6, GGUF_BOOL, GGUF_STRING, GGUF_ARRAY, GGUF_U64 };
enum { GGML_F32 = 0, GGML_Q4_0 = 2, GGML_Q8_1 = 9, GGML_I8 = 24 };

struct gguf {
    size_t size;
    uint8_t bytes[2048];
};

static inline void put_bytes(struct gguf *file, const void *bytes, size_t count)
{
    CHECK(count <= sizeof file->bytes - file->size);
    memcpy(file->bytes + file->size, bytes, count);
    file->size += count;
}

static inline void put_u32(struct gguf *file, uint32_t number)
{
    put_bytes(file, &number, sizeof number);
}

static inline void put_u64(struct gguf *file, uint64_t number)
{
    put_bytes(file, &number, sizeof number);
}

static inline void put_string(struct gguf *file, const char *text)
{
    put_u64(file, strlen(text));
    put_bytes(file, text, strlen(text));
}

static inline struct gguf begin_gguf(uint64_t tensors, uint64_t keys)
{
    struct gguf file = {8, "GGUF\3"};
    put_u64(&file, tensors);
    put_u64(&file, keys);
    return file;
}

static inline void put_key(struct gguf *file, const char *key, uint32_t type)
{
    put_string(file, key);
    put_u32(file, type);
}

static inline void put_count(struct gguf *file, const char *key, uint32_t count)
{
    put_key(file, key, GGUF_U32);
    put_u32(file, count);
}

static inline void put_array(struct gguf *file, uint32_t type, uint64_t count)
{
    put_u32(file, type);
    put_u64(file, count);
}

static inline void put_matrix(struct gguf *file, const char *name, uint64_t rows, uint64_t columns,
                              uint32_t type, uint64_t offset)
{
    put_string(file, name);
    put_u32(file, 2);
    put_u64(file, columns);
    put_u64(file, rows);
    put_u32(file, type);
    put_u64(file, offset);
}

/* Pads the header to the default alignment, and adds data whose byte i is i. */
static inline void put_data(struct gguf *file, size_t bytes)
{
    file->size = (file->size + 31) / 32 * 32;
    for (size_t i = 0; i < bytes; i++)
        put_bytes(file, &(uint8_t){(uint8_t)i}, 1);
}

/* One part of a split model, with one tensor of 32 bytes. */
static inline struct gguf build_part(uint32_t index, uint32_t count, uint32_t tensors,
                                     const char *tensor)
{
    struct gguf file = begin_gguf(1, 3);
    put_count(&file, "split.no", index);
    put_count(&file, "split.count", count);
    put_count(&file, "split.tensors.count", tensors);
    put_matrix(&file, tensor, 2, 4, GGML_F32, 0);
    put_data(&file, 32);
    return file;
}

/* A sound file with most of what the format has, and no padding at its end. */
static inline struct gguf build_sample(void)
{
    struct gguf file = begin_gguf(2, 4);
    put_count(&file, "general.alignment", 32);
    put_key(&file, "name", GGUF_STRING);
    put_string(&file, "sample");
    put_key(&file, "tokens", GGUF_ARRAY);
    put_array(&file, GGUF_STRING, 2);
    put_string(&file, "a");
    put_string(&file, "the");
    put_key(&file, "nested", GGUF_ARRAY);
    put_array(&file, GGUF_ARRAY, 1);
    put_array(&file, GGUF_BOOL, 4);
    put_bytes(&file, "\0\1\2\xFF", 4);
    put_matrix(&file, "a", 2, 3, GGML_F32, 0);
    put_matrix(&file, "b", 2, 32, GGML_Q4_0, 32);
    put_data(&file, 32 + 36);
    return file;
}

static inline void save_gguf(const char *path, const struct gguf *file)
{
    remove(path); /* ext4 flushes a file that is truncated and written again */
    FILE *stream = fopen(path, "wb");
    CHECK(stream);
    CHECK_EQUAL(fwrite(file->bytes, 1, file->size, stream), file->size);
    fclose(stream);
}

/* A file whose key "tokens" is an array of that many strings, each its own index in decimal. */
static inline void save_vocabulary(const char *path, size_t tokens)
{
    struct gguf file = begin_gguf(0, 1);
    put_key(&file, "tokens", GGUF_ARRAY);
    put_array(&file, GGUF_STRING, tokens);
    save_gguf(path, &file);
    FILE *stream = fopen(path, "ab");
    CHECK(stream);
    for (size_t i = 0; i < tokens; i++) {
        char token[24];
        uint64_t length = (uint64_t)snprintf(token, sizeof token, "%zu", i);
        fwrite(&length, sizeof length, 1, stream);
        fwrite(token, 1, length, stream);
    }
    fclose(stream);
}
