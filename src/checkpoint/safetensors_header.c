/* The JSON header: {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}. */
#include "checkpoint/safetensors.h"

#include <string.h>

static const struct {
    const char *name;
    am_dtype dtype;
} dtypes[] = {
    {"F16", AM_F16},
    {"BF16", AM_BF16},
    {"F32", AM_F32},
    {"F64", AM_F64},
    {"F8_E4M3", AM_F8_E4M3},
    {"F8_E5M2", AM_F8_E5M2},
    {"I8", AM_I8},
    {"I16", AM_I16},
    {"I32", AM_I32},
    {"I64", AM_I64},
    {"U8", AM_U8},
    {"U16", AM_U16},
    {"U32", AM_U32},
    {"U64", AM_U64},
    {"BOOL", AM_BOOL},
    {"C64", AM_OPAQUE(8)},
    {"F8_E8M0", AM_OPAQUE(1)},
    {"F8_E4M3FNUZ", AM_OPAQUE(1)},
    {"F8_E5M2FNUZ", AM_OPAQUE(1)},
    {"F6_E2M3", AM_PACKED(4, 3)},
    {"F6_E3M2", AM_PACKED(4, 3)},
    {"F4", AM_PACKED(2, 1)},
};

static bool get_size(const json_t *array, size_t index, size_t *size)
{
    const json_t *number = json_array_get(array, index);
    *size = (size_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

static am_status parse_dtype(const json_t *entry, struct am__stored_tensor *stored)
{
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    AM__CHECK_FORMAT(name, "\"dtype\" is missing or not a string");
    snprintf(stored->type_name, sizeof stored->type_name, "%s", name);
    for (size_t i = 0; i < AM__COUNT(dtypes); i++) {
        stored->tensor.dtype = dtypes[i].dtype;
        if (strcmp(name, dtypes[i].name) == 0)
            return AM_OK;
    }
    return am__fail(AM_ERR_UNSUPPORTED, "unknown dtype \"%.32s\"", name);
}

static am_status parse_shape(const json_t *entry, am_tensor *tensor)
{
    const json_t *shape = json_object_get(entry, "shape");
    AM__CHECK_FORMAT(json_is_array(shape), "\"shape\" is missing or not an array");
    if (json_array_size(shape) > AM_MAX_DIMS)
        return am__fail(AM_ERR_UNSUPPORTED, "it has %zu dimensions, and the limit is %d",
                        json_array_size(shape), AM_MAX_DIMS);
    tensor->ndim = (int)json_array_size(shape);
    for (int dim = 0; dim < tensor->ndim; dim++)
        if (!get_size(shape, (size_t)dim, &tensor->shape[dim]))
            return am__fail(AM_ERR_FORMAT, "dimension %d of \"shape\" is not a count", dim);
    return AM_OK;
}

static am_status parse_offsets(const json_t *entry, struct am__stored_tensor *stored)
{
    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t end;
    if (json_array_size(offsets) != 2 || !get_size(offsets, 0, &stored->offset) ||
        !get_size(offsets, 1, &end) || end < stored->offset)
        return am__fail(AM_ERR_FORMAT, "\"data_offsets\" is not a pair of ascending offsets");
    stored->bytes = end - stored->offset;
    return AM_OK;
}

/* The format lets a block of a packed type run on from one row into the next. */
static am_status check_blocks(const am_tensor *tensor)
{
    size_t block = am_dtype_block(tensor->dtype);
    if (tensor->ndim > 1 && tensor->shape[tensor->ndim - 1] % block)
        return am__fail(AM_ERR_UNSUPPORTED, "its rows are not whole blocks of %zu", block);
    return AM_OK;
}

static am_status check_bytes(const struct am__stored_tensor *stored)
{
    struct am__layout layout;
    if (am__layout_shape(&layout, &stored->tensor, "its shape") != AM_OK)
        return AM_ERR_FORMAT;
    if (layout.bytes == stored->bytes)
        return AM_OK;
    struct am__text shape = {0};
    am__append_tensor(&shape, &stored->tensor);
    return am__fail(AM_ERR_FORMAT, "%s takes %zu bytes, but \"data_offsets\" span %zu", shape.chars,
                    layout.bytes, stored->bytes);
}

static am_status parse_entry(const json_t *entry, struct am__stored_tensor *stored)
{
    AM__TRY(parse_offsets(entry, stored));
    AM__TRY(parse_dtype(entry, stored));
    AM__TRY(parse_shape(entry, &stored->tensor));
    AM__TRY(check_blocks(&stored->tensor));
    return check_bytes(stored);
}

static am_status parse_tensor(struct am__json text, struct am__stored_tensor *stored)
{
    json_t *entry;
    AM__TRY(am__json_decode(text, &entry));
    am_status status = parse_entry(entry, stored);
    json_decref(entry);
    return status == AM_ERR_UNSUPPORTED ? am__mark_unsupported(stored) : status;
}

static am_status add_member(const char *name, struct am__json text, void *context)
{
    struct am__shard *shard = context;
    if (strcmp(name, "__metadata__") == 0)
        return am__safetensors_parse_metadata(&shard->metadata, text);
    struct am__stored_tensor *stored;
    AM__TRY(am__shard_add_tensor(shard, &stored));
    stored->name = strdup(name);
    am_status status = stored->name ? parse_tensor(text, stored)
                                    : am__fail(AM_ERR_MEMORY, "no memory for its name");
    return am__in_context(status, "tensor \"%.200s\"", name);
}

/* The format demands that the tensors cover the data exactly, with no holes. */
static am_status check_coverage(struct am__shard *shard, size_t start)
{
    AM__TRY(am__shard_check_extents(shard));
    size_t covered = start, end = (size_t)shard->as_opened.st_size;
    for (size_t i = 0; i < shard->count; i++) {
        const struct am__stored_tensor *next = &shard->tensors[i];
        AM__CHECK_FORMAT(next->offset == covered,
                         "no tensor owns the %zu bytes before tensor \"%.200s\"",
                         next->offset - covered, next->name);
        covered += next->bytes;
    }
    AM__CHECK_FORMAT(covered == end, "no tensor owns the last %zu bytes", end - covered);
    return AM_OK;
}

am_status am__safetensors_parse_header(struct am__shard *shard, int file, size_t offset,
                                       size_t length)
{
    AM__TRY(am__json_read_object(file, offset, length, "a header", add_member, shard));
    am__metadata_sort(&shard->metadata);
    for (size_t i = 0; i < shard->count; i++)
        shard->tensors[i].offset += offset + length;
    AM__TRY(check_coverage(shard, offset + length));
    return am__sort_by_name(shard->tensors, shard->count);
}
