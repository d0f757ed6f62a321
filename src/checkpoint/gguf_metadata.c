/* The keys and values of a GGUF header. An array of strings becomes one block of text and a table
 * of offsets, so a vocabulary costs no allocation for each token. */
#include "checkpoint/gguf.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_DEPTH = 16,
    /* The least that each takes in a file. */
    STRING_BYTES = 8,
    ARRAY_BYTES = 12,
    ENTRY_BYTES = 13
};

static const char limited_values[] = "keys and nested arrays";

/* By their number in the file. */
static const struct {
    am_metadata_kind kind;
    am_dtype dtype;
} value_types[] = {
    {AM_METADATA_INTEGER, AM_U8},  {AM_METADATA_INTEGER, AM_I8},  {AM_METADATA_INTEGER, AM_U16},
    {AM_METADATA_INTEGER, AM_I16}, {AM_METADATA_INTEGER, AM_U32}, {AM_METADATA_INTEGER, AM_I32},
    {AM_METADATA_FLOAT, AM_F32},   {AM_METADATA_BOOL, AM_BOOL},   {AM_METADATA_STRING, 0},
    {AM_METADATA_ARRAY, 0},        {AM_METADATA_INTEGER, AM_U64}, {AM_METADATA_INTEGER, AM_I64},
    {AM_METADATA_FLOAT, AM_F64},
};

static am_status read_type(struct am__gguf_input *input, am_metadata_kind *kind, am_dtype *dtype)
{
    uint32_t number;
    AM__TRY(am__gguf_read_u32(input, &number));
    AM__CHECK_FORMAT(number < AM__COUNT(value_types), "no type of value has the number %" PRIu32,
                     number);
    *kind = value_types[number].kind;
    *dtype = value_types[number].dtype;
    return AM_OK;
}

static am_status read_numbers(struct am__gguf_input *input, uint64_t count, struct am__value *value)
{
    size_t width = am__width(value->dtype);
    AM__TRY(am__gguf_expect(input, count, width, "numbers"));
    AM__CHECK_ALLOC(value->bytes = malloc(am__max(count * width, 1)));
    AM__TRY(am__gguf_read(input, value->bytes, count * width));
    for (size_t i = 0; value->dtype == AM_BOOL && i < count; i++)
        value->bytes[i] = (char)(value->bytes[i] != 0); /* C's bool allows no other byte */
    return AM_OK;
}

/* Appends a string and a zero byte to the `*used` bytes of a block that has `*room`. */
static am_status append_string(struct am__gguf_input *input, char **block, size_t *used,
                               size_t *room)
{
    size_t length;
    AM__TRY(am__gguf_read_length(input, &length));
    if (length >= *room - *used) {
        *room = am__max(*used + length, 2 * *room) + 1;
        AM__ASSUME(*room > 0);
        char *larger = realloc(*block, *room);
        AM__CHECK_ALLOC(larger);
        *block = larger;
    }
    char *text = *block + *used;
    text[length] = '\0';
    *used += length + 1;
    return am__gguf_read(input, text, length);
}

static am_status read_string(struct am__gguf_input *input, struct am__value *value)
{
    size_t used = 0, room = 0;
    AM__TRY(append_string(input, &value->bytes, &used, &room));
    value->length = used - 1;
    return AM_OK;
}

static am_status read_strings(struct am__gguf_input *input, uint64_t count, struct am__value *array)
{
    AM__TRY(am__gguf_expect(input, count, STRING_BYTES, "strings"));
    AM__CHECK_ALLOC(array->starts = calloc(count + 1, sizeof *array->starts));
    for (size_t i = 0, used = 0, room = 0; i < count; i++) {
        am_status status = append_string(input, &array->bytes, &used, &room);
        AM__TRY(am__in_context(status, "element %zu", i));
        array->starts[i + 1] = (uint32_t)used; /* less than the limit on a header */
    }
    return AM_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH at most */
static am_status read_array(struct am__gguf_input *input, int depth, struct am__value *array)
{
    AM__CHECK_FORMAT(depth <= MAX_DEPTH, "its arrays are nested more than %d deep", MAX_DEPTH);
    uint64_t count;
    AM__TRY(read_type(input, &array->element_kind, &array->dtype));
    AM__TRY(am__gguf_read_u64(input, &count));
    array->kind = AM_METADATA_ARRAY;
    array->length = (size_t)count;
    if (array->dtype)
        return read_numbers(input, count, array);
    if (array->element_kind == AM_METADATA_STRING)
        return read_strings(input, count, array);
    AM__TRY(am__gguf_expect(input, count, ARRAY_BYTES, "arrays"));
    AM__TRY(am__gguf_charge(&input->used->values, count, limited_values));
    AM__CHECK_ALLOC(array->arrays = calloc(am__max(count, 1), sizeof *array->arrays));
    for (size_t i = 0; i < count; i++)
        AM__TRY(read_array(input, depth + 1, &array->arrays[i]));
    return AM_OK;
}

static am_status read_value(struct am__gguf_input *input, struct am__value *value)
{
    AM__TRY(read_type(input, &value->kind, &value->dtype));
    if (value->dtype)
        return read_numbers(input, 1, value);
    return value->kind == AM_METADATA_STRING ? read_string(input, value)
                                             : read_array(input, 1, value);
}

am_status am__gguf_read_metadata(struct am__gguf_input *input, uint64_t count,
                                 struct am__metadata *metadata)
{
    AM__TRY(am__gguf_expect(input, count, ENTRY_BYTES, "keys"));
    AM__TRY(am__gguf_charge(&input->used->values, count, limited_values));
    for (size_t i = 0; i < count; i++) {
        struct am__metadata_entry *entry;
        AM__TRY(am__metadata_add(metadata, &entry));
        am_status status = am__gguf_read_name(input, &entry->key);
        AM__TRY(am__in_context(status, "key %zu of %" PRIu64, i + 1, count));
        status = read_value(input, &entry->value);
        AM__TRY(am__in_context(status, "key \"%.200s\"", entry->key));
    }
    const char *repeated = am__metadata_sort(metadata);
    AM__CHECK_FORMAT(!repeated, "it lists the key \"%.200s\" twice", repeated);
    return AM_OK;
}

am_status am__gguf_get_count(const struct am__metadata *metadata, const char *key, size_t *count)
{
    am_metadata value;
    if (!am__metadata_find(metadata, key, &value))
        return AM_OK;
    AM__CHECK_FORMAT(value.kind == AM_METADATA_INTEGER && value.integer >= 0 &&
                         value.integer <= UINT32_MAX,
                     "%s is not a count of 32 bits", key);
    *count = (size_t)value.integer;
    return AM_OK;
}
