/* Reading a tensor, or a slice of it, and no other byte of the file. */
#include "checkpoint/checkpoint.h"

#include <stdlib.h>

#include "reduce/converted_view.h"

/* The most in one read, and so the scratch of an output that is strided or converted. */
enum { CHUNK_BYTES = 256 << 10 };

/* Where a slice lies in its file: equal runs, one for each index of the dimensions before it. */
struct runs {
    size_t first;
    size_t length;
    size_t pitch;
};

static am_status narrow_runs(const struct am__stored_tensor *stored, int dim, am_range range,
                             struct runs *runs)
{
    struct am__layout whole;
    AM__TRY(am__layout_shape(&whole, &stored->tensor, "the tensor"));
    AM__TRY(am__range_in_blocks(&stored->tensor, dim, &range));
    size_t step = (size_t)whole.strides[dim];
    if (range.length < whole.shape[dim])
        *runs = (struct runs){.first = stored->offset + range.start * step,
                              .length = range.length * step,
                              .pitch = whole.shape[dim] * step};
    return AM_OK;
}

static am_status read_runs(int file, struct runs runs, const struct am__layout *layout)
{
    struct am__view out;
    am__view_of(&out, layout);
    char *scratch = NULL;
    if (out.ndim > 0 && !(scratch = malloc(CHUNK_BYTES)))
        return am__fail(AM_ERR_MEMORY, "no memory for %d bytes of scratch", CHUNK_BYTES);
    am_status status = AM_OK;
    for (size_t done = 0, bytes; done < out.bytes && status == AM_OK; done += bytes) {
        size_t within = done % runs.length;
        size_t offset = runs.first + done / runs.length * runs.pitch + within;
        bytes = am__min(runs.length - within, CHUNK_BYTES);
        char *in_place = am__view_piece(&out, done, bytes);
        status = am__read_at(file, in_place ? in_place : scratch, bytes, offset);
        if (status == AM_OK && !in_place)
            am__view_write(&out, done, bytes, scratch);
    }
    free(scratch);
    return status;
}

/* With no range, the whole tensor. */
static am_status read_stored(int folder, const struct am__stored_tensor *stored, int dim,
                             const am_range *range, const am_tensor *out)
{
    am_tensor wanted = stored->tensor;
    struct runs runs = {stored->offset, stored->bytes, stored->bytes};
    if (range) {
        AM__TRY(am_tensor_slice(&stored->tensor, dim, *range, &wanted));
        AM__TRY(narrow_runs(stored, dim, *range, &runs));
    }
    struct am__layout layout;
    AM__TRY(am__layout_output(&layout, out, "out"));
    bool converts = am__converts(out->dtype, wanted.dtype);
    if (converts)
        wanted.dtype = out->dtype;
    AM__TRY(am__check_shape("out", out, &wanted));
    struct am__conversion conversion;
    if (converts) /* from here on, `out` seems to have the file's type */
        AM__TRY(am__convert_layout(&layout, &conversion, out->dtype, stored->tensor.dtype));
    int file;
    AM__TRY(am__shard_reopen(stored->shard, folder, &file));
    am_status status = read_runs(file, runs, &layout);
    am__close_file(file);
    return status;
}

static am_status read_named(const am_checkpoint *checkpoint, const char *name, int dim,
                            const am_range *range, const am_tensor *out)
{
    const struct am__stored_tensor *stored;
    AM__TRY(am__checkpoint_find(checkpoint, name, &stored));
    am_status status = read_stored(checkpoint->folder, stored, dim, range, out);
    return am__in_context(status, "%.300s%s: tensor \"%.200s\"", checkpoint->prefix,
                          stored->shard->name, name);
}

am_status am_checkpoint_read(const am_checkpoint *checkpoint, const char *name,
                             const am_tensor *out)
{
    return read_named(checkpoint, name, 0, NULL, out);
}

am_status am_checkpoint_read_slice(const am_checkpoint *checkpoint, const char *name, int dim,
                                   am_range range, const am_tensor *out)
{
    return read_named(checkpoint, name, dim, &range, out);
}
