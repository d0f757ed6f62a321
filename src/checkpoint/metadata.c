#include "checkpoint/metadata.h"

#include <string.h>

#include "checkpoint/grow.h"
#include "tensor/dtype.h"
#include "util/sized.h"

am_status am__metadata_add(struct am__metadata *metadata, struct am__metadata_entry **entry)
{
    *entry = am__grow(metadata->entries, metadata->count, sizeof **entry);
    if (!*entry)
        return am__fail(AM_ERR_MEMORY, "no memory for %zu keys", metadata->count + 1);
    metadata->entries = *entry;
    *entry += metadata->count;
    **entry = (struct am__metadata_entry){.order = metadata->count++};
    return AM_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth */
static void free_value(struct am__value *value)
{
    for (size_t i = 0; value->arrays && i < value->length; i++)
        free_value(&value->arrays[i]);
    free(value->arrays);
    free(value->starts);
    free(value->bytes);
}

static void free_entry(struct am__metadata_entry *entry)
{
    free(entry->key);
    free_value(&entry->value);
}

void am__metadata_free(struct am__metadata *metadata)
{
    for (size_t i = 0; i < metadata->count; i++)
        free_entry(&metadata->entries[i]);
    free(metadata->entries);
    free(metadata->incomplete);
    *metadata = (struct am__metadata){0};
}

static int by_key(const void *left, const void *right)
{
    const struct am__metadata_entry *a = left, *b = right;
    return strcmp(a->key, b->key);
}

static int by_key_latest_first(const void *left, const void *right)
{
    const struct am__metadata_entry *a = left, *b = right;
    int order = by_key(a, b);
    return order ? order : (a->order < b->order) - (a->order > b->order);
}

const char *am__metadata_sort(struct am__metadata *metadata)
{
    if (!metadata->count)
        return NULL;
    qsort(metadata->entries, metadata->count, sizeof *metadata->entries, by_key_latest_first);
    const char *repeated = NULL;
    struct am__metadata_entry *kept = metadata->entries;
    for (size_t i = 1; i < metadata->count; i++) {
        if (by_key(kept, &metadata->entries[i]) == 0) {
            repeated = kept->key;
            free_entry(&metadata->entries[i]);
        } else {
            *++kept = metadata->entries[i];
        }
    }
    metadata->count = (size_t)(kept - metadata->entries) + 1;
    return repeated;
}

/* `at` is aligned for the type. */
static int64_t integer_at(const void *at, am_dtype dtype)
{
    switch (dtype) {
    case AM_I8:
        return *(const int8_t *)at;
    case AM_I16:
        return *(const int16_t *)at;
    case AM_I32:
        return *(const int32_t *)at;
    case AM_U8:
    case AM_BOOL:
        return *(const uint8_t *)at;
    case AM_U16:
        return *(const uint16_t *)at;
    case AM_U32:
        return *(const uint32_t *)at;
    default:
        return *(const int64_t *)at;
    }
}

static am_metadata describe_number(am_metadata_kind kind, am_dtype dtype, const void *at)
{
    am_metadata value = {.kind = kind, .dtype = dtype};
    if (kind == AM_METADATA_FLOAT)
        value.number = dtype == AM_F32 ? (double)*(const float *)at : *(const double *)at;
    else
        value.integer = integer_at(at, dtype);
    if (kind == AM_METADATA_INTEGER)
        value.number = dtype == AM_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
    return value;
}

static am_metadata describe(const struct am__value *value)
{
    if (value->kind == AM_METADATA_ARRAY)
        return (am_metadata){.kind = value->kind,
                             .element_kind = value->element_kind,
                             .dtype = value->dtype,
                             .length = value->length,
                             .data = value->dtype ? value->bytes : NULL,
                             .handle = value};
    if (value->dtype)
        return describe_number(value->kind, value->dtype, value->bytes);
    return (am_metadata){.kind = value->kind, .text = value->bytes, .length = value->length};
}

static am_metadata describe_element(const struct am__value *array, size_t index)
{
    if (array->element_kind == AM_METADATA_ARRAY)
        return describe(&array->arrays[index]);
    if (array->dtype)
        return describe_number(array->element_kind, array->dtype,
                               array->bytes + index * am__width(array->dtype));
    return (am_metadata){.kind = AM_METADATA_STRING,
                         .text = array->bytes + array->starts[index],
                         .length = array->starts[index + 1] - array->starts[index] - 1};
}

bool am__metadata_find(const struct am__metadata *metadata, const char *key, am_metadata *value)
{
    if (!metadata->count)
        return false;
    struct am__metadata_entry wanted = {.key = (char *)key};
    const struct am__metadata_entry *entry =
        bsearch(&wanted, metadata->entries, metadata->count, sizeof wanted, by_key);
    if (entry)
        *value = describe(&entry->value);
    return entry;
}

am_status am_metadata_element(const am_metadata *array, size_t index, am_metadata *element)
{
    AM__CHECK_ARG(array && element, "am_metadata_element: %s is NULL", array ? "element" : "array");
    const struct am__value *stored = array->handle;
    AM__CHECK_ARG(stored, "am_metadata_element: the value is not an array");
    AM__CHECK_ARG(index < stored->length, "am_metadata_element: no element %zu in an array of %zu",
                  index, stored->length);
    am_metadata found = describe_element(stored, index);
    am__write_sized(element, &found, sizeof found, AM__SIZE_THROUGH(am_metadata, handle));
    return AM_OK;
}
