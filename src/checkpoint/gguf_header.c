/* The header of one GGUF file: its version, its tensors, and where their data lies. */
#include "checkpoint/gguf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/magic.h"

#define ALIGNMENT_KEY "general.alignment"

enum {
    DEFAULT_ALIGNMENT = 32,
    TENSOR_BYTES = 24, /* the least that one takes in the header */
    GGML_Q8_1 = 9,
    Q8_1_BLOCK_BYTES = 36,
    PACKAGE_Q8_1_BLOCK_BYTES = 40
};

static am_status read_version(struct am__gguf_input *input)
{
    char magic[4];
    uint32_t version;
    AM__TRY(am__gguf_read(input, magic, sizeof magic));
    AM__CHECK_FORMAT(memcmp(magic, "GGUF", sizeof magic) == 0,
                     "not a GGUF file: it does not begin with \"GGUF\"");
    AM__TRY(am__gguf_read_u32(input, &version));
    if (version == 2 || version == 3)
        return AM_OK;
    uint32_t swapped = __builtin_bswap32(version);
    AM__CHECK_FORMAT(swapped < 1 || swapped > UINT8_MAX,
                     "it is a big-endian GGUF file, and only little-endian ones can be read");
    return am__fail(AM_ERR_FORMAT,
                    "it has GGUF version %" PRIu32 ", and only versions 2 and 3 can be read%s",
                    version, version == 1 ? "; convert the model again" : "");
}

static am_status read_shape(struct am__gguf_input *input, am_tensor *tensor)
{
    uint32_t ndim;
    AM__TRY(am__gguf_read_u32(input, &ndim));
    AM__CHECK_FORMAT(ndim <= AM_MAX_DIMS, "it has %" PRIu32 " dimensions, and the limit is %d",
                     ndim, AM_MAX_DIMS);
    tensor->ndim = (int)ndim;
    for (int dim = tensor->ndim; dim--;) {
        uint64_t length;
        AM__TRY(am__gguf_read_u64(input, &length));
        AM__CHECK_FORMAT(length <= PTRDIFF_MAX, "a dimension has the length %" PRIu64, length);
        tensor->shape[dim] = (size_t)length;
    }
    return AM_OK;
}

static am_status set_type(struct am__stored_tensor *stored, uint32_t number)
{
    stored->ggml_type = number;
    const struct am__ggml_type *type = am__ggml_type(number);
    if (!type) {
        am__set_error("unknown ggml type %" PRIu32, number);
        return am__mark_unsupported(stored);
    }
    snprintf(stored->type_name, sizeof stored->type_name, "%s", type->name);
    stored->tensor.dtype = type->dtype;
    struct am__layout layout;
    if (am__layout_shape(&layout, &stored->tensor, "its shape") != AM_OK)
        return AM_ERR_FORMAT;
    stored->bytes = layout.bytes;
    return AM_OK;
}

/* All after the name. The offset still counts from the start of the data. */
static am_status read_tensor(struct am__gguf_input *input, struct am__stored_tensor *stored)
{
    uint32_t type;
    uint64_t offset;
    AM__TRY(read_shape(input, &stored->tensor));
    AM__TRY(am__gguf_read_u32(input, &type));
    AM__TRY(am__gguf_read_u64(input, &offset));
    AM__CHECK_FORMAT(offset <= input->file_bytes,
                     "truncated or damaged: its offset is %" PRIu64 ", but the file ends at %zu",
                     offset, input->file_bytes);
    stored->offset = (size_t)offset;
    return set_type(stored, type);
}

static am_status read_tensors(struct am__gguf_input *input, uint64_t count, struct am__shard *shard)
{
    AM__TRY(am__gguf_expect(input, count, TENSOR_BYTES, "tensors"));
    AM__TRY(am__gguf_charge(&input->used->tensors, count, "tensors"));
    for (size_t i = 0; i < count; i++) {
        struct am__stored_tensor *stored;
        AM__TRY(am__shard_add_tensor(shard, &stored));
        am_status status = am__gguf_read_name(input, &stored->name);
        AM__TRY(am__in_context(status, "tensor %zu of %" PRIu64, i + 1, count));
        status = read_tensor(input, stored);
        AM__TRY(am__in_context(status, "tensor \"%.200s\"", stored->name));
    }
    return AM_OK;
}

/* The file's size if header and data are both padded to the alignment. */
static size_t padded_size(const struct am__shard *shard, size_t header_bytes, size_t alignment)
{
    size_t data_bytes = 0;
    for (size_t i = 0; i < shard->count; i++)
        data_bytes = am__max(data_bytes, shard->tensors[i].offset + shard->tensors[i].bytes);
    return am__round_up(header_bytes, alignment) + am__round_up(data_bytes, alignment);
}

/* For a later part of a split model that states no alignment, when the first states its own. By
 * the format it has the default, but the gguf package pads it like the first. Where that moves the
 * data, the file's size tells which holds: it cannot fit both. */
static am_status infer_alignment(const struct am__shard *shard, size_t header_bytes, size_t first,
                                 size_t *alignment)
{
    size_t size = (size_t)shard->as_opened.st_size;
    if (am__round_up(header_bytes, first) == am__round_up(header_bytes, DEFAULT_ALIGNMENT))
        *alignment = am__min(first, DEFAULT_ALIGNMENT);
    else if (size == padded_size(shard, header_bytes, first))
        *alignment = first;
    else
        AM__CHECK_FORMAT(!shard->count || size == padded_size(shard, header_bytes, *alignment),
                         "truncated or damaged: it has no " ALIGNMENT_KEY
                         ", and its size fits neither the first part's %zu nor the default",
                         first);
    return AM_OK;
}

static am_status find_alignment(const struct am__shard *shard, size_t header_bytes,
                                struct am__gguf_model *model, size_t *alignment)
{
    *alignment = DEFAULT_ALIGNMENT;
    am_metadata stated;
    if (model->alignment && !am__metadata_find(&shard->metadata, ALIGNMENT_KEY, &stated))
        return infer_alignment(shard, header_bytes, model->alignment, alignment);
    AM__TRY(am__gguf_get_count(&shard->metadata, ALIGNMENT_KEY, alignment));
    AM__CHECK_FORMAT(*alignment && !(*alignment & (*alignment - 1)),
                     ALIGNMENT_KEY " is %zu, which is not a power of two", *alignment);
    if (!model->alignment)
        model->alignment = *alignment;
    return AM_OK;
}

/* Uses the `room` from a tensor's start to the next one's where its type leaves its size open. */
static am_status fit_to_room(struct am__stored_tensor *stored, size_t room, size_t alignment)
{
    if (stored->unsupported)
        stored->bytes = room;
    if (stored->ggml_type != GGML_Q8_1 || room <= am__round_up(stored->bytes, alignment))
        return AM_OK;
    /* The gguf package gives this type larger blocks than ggml does. */
    size_t larger = stored->bytes / Q8_1_BLOCK_BYTES * PACKAGE_Q8_1_BLOCK_BYTES;
    if (larger == 0 || room < larger)
        return AM_OK;
    stored->bytes = larger;
    am__set_error("it has room for Q8_1 blocks of 40 bytes, and ggml's have 36");
    return am__mark_unsupported(stored);
}

static am_status place_tensors(struct am__shard *shard, size_t header_bytes, size_t alignment)
{
    for (size_t i = 0; i < shard->count; i++) {
        struct am__stored_tensor *stored = &shard->tensors[i];
        AM__CHECK_FORMAT(stored->offset % alignment == 0,
                         "tensor \"%.200s\": its offset %zu is not a multiple of the alignment %zu",
                         stored->name, stored->offset, alignment);
        stored->offset += am__round_up(header_bytes, alignment);
    }
    AM__TRY(am__shard_check_extents(shard));
    for (size_t i = shard->count, end = (size_t)shard->as_opened.st_size; i--;) {
        struct am__stored_tensor *stored = &shard->tensors[i];
        AM__TRY(fit_to_room(stored, end - stored->offset, alignment));
        end = stored->offset;
    }
    return am__sort_by_name(shard->tensors, shard->count);
}

static am_status parse(struct am__gguf_input *input, struct am__gguf_model *model,
                       struct am__shard *shard)
{
    uint64_t tensors, keys;
    size_t alignment;
    AM__TRY(read_version(input));
    AM__TRY(am__gguf_read_u64(input, &tensors));
    AM__TRY(am__gguf_read_u64(input, &keys));
    AM__TRY(am__gguf_read_metadata(input, keys, &shard->metadata));
    AM__TRY(read_tensors(input, tensors, shard));
    AM__TRY(find_alignment(shard, input->position, model, &alignment));
    return place_tensors(shard, input->position, alignment);
}

am_status am__gguf_read_header(struct am__shard *shard, int file, void *context)
{
    struct am__gguf_model *model = context;
    struct am__magic magic;
    AM__TRY(am__read_magic(file, &shard->as_opened, &magic));
    if (!am__magic_is(&magic, "GGUF"))
        AM__TRY(am__check_not_foreign(&magic, "GGUF"));
    struct am__gguf_input *input = calloc(1, sizeof *input);
    AM__CHECK_ALLOC(input);
    input->file = file;
    input->file_bytes = (size_t)shard->as_opened.st_size;
    input->used = &model->used;
    am_status status = parse(input, model, shard);
    free(input);
    return status;
}
