/* Cutting a tensor into shards along one dimension, and merging shards into a tensor. */
#include "tensor/split.h"
#include "tensor/view.h"

am_status am_tensor_byte_ranges(const am_tensor *whole, int dim, am_range range,
                                am_byte_ranges *ranges)
{
    am_tensor slice;
    struct am__layout layout;
    AM__TRY(am_tensor_slice(whole, dim, range, &slice));
    AM__TRY(am__layout_shape(&layout, whole, "the tensor"));
    AM__TRY(am__range_in_blocks(whole, dim, &range));
    AM__CHECK_ARG(ranges, "the result is NULL");
    AM__CHECK_ARG(layout.dense, "the tensor is not row-major");
    size_t count = 1, step = layout.width;
    for (int d = 0; d < layout.ndim; d++) {
        count *= d < dim ? layout.shape[d] : 1;
        step *= d > dim ? layout.shape[d] : 1;
    }
    *ranges =
        (am_byte_ranges){count, range.start * step, range.length * step, layout.shape[dim] * step};
    return AM_OK;
}

/* Checks that the shards, one after another along `dim`, make up the whole. */
static am_status check_shards(const am_tensor *whole, const struct am__layout *layout, int dim,
                              const am_tensor *shards, int parts, bool written)
{
    AM__TRY(am__check_dim(whole, dim, "the tensor"));
    AM__TRY(am__check_split(NULL, 0, parts));
    AM__CHECK_ARG(shards, "shards is NULL");
    size_t start = 0;
    for (int i = 0; i < parts; start += shards[i++].shape[dim]) {
        am_tensor slice;
        struct am__layout shard, part;
        am_status status = written ? am__layout_output(&shard, &shards[i], "it")
                                   : am__layout_input(&shard, &shards[i], "it");
        if (status == AM_OK)
            status = am_tensor_slice(whole, dim, (am_range){start, shards[i].shape[dim]}, &slice);
        if (status == AM_OK)
            status = am__check_shape("it", &shards[i], &slice);
        if (status == AM_OK)
            status = am__layout_shape(&part, &slice, "its share");
        if (status == AM_OK && am__overlap(&shard, layout) && !am__same_place(&shard, &part))
            status = am__fail(AM_ERR_ARGUMENT, "it overlaps the tensor, and is not its own share");
        AM__TRY(am__in_context(status, "shard %d", i));
    }
    AM__CHECK_ARG(start == whole->shape[dim],
                  "the shards' lengths along dim %d add up to %zu, not %zu", dim, start,
                  whole->shape[dim]);
    return AM_OK;
}

/* For checked shards, of which one that overlaps the whole is its own share and stays as it is. */
static am_status check_apart(const struct am__layout *whole, const am_tensor *shards, int parts)
{
    for (int i = 1; i < parts; i++) {
        struct am__layout one, other;
        AM__TRY(am__layout_shape(&one, &shards[i], "a shard"));
        if (am__overlap(&one, whole))
            continue;
        for (int earlier = 0; earlier < i; earlier++) {
            AM__TRY(am__layout_shape(&other, &shards[earlier], "a shard"));
            AM__CHECK_ARG(!am__overlap(&one, &other), "shard %d overlaps shard %d", i, earlier);
        }
    }
    return AM_OK;
}

static am_status copy_shards(const am_tensor *whole, int dim, const am_tensor *shards, int parts,
                             bool to_shards)
{
    size_t start = 0;
    for (int i = 0; i < parts; start += shards[i++].shape[dim]) {
        am_tensor slice;
        struct am__layout shard, part;
        AM__TRY(am_tensor_slice(whole, dim, (am_range){start, shards[i].shape[dim]}, &slice));
        AM__TRY(am__layout_shape(&shard, &shards[i], "a shard"));
        AM__TRY(am__layout_shape(&part, &slice, "its share"));
        AM__TRY(to_shards ? am__layout_copy(&shard, &part) : am__layout_copy(&part, &shard));
    }
    return AM_OK;
}

am_status am_tensor_partition(const am_tensor *whole, int dim, const am_split *split, int parts,
                              const am_tensor *shards)
{
    struct am__layout layout;
    AM__TRY(am__layout_input(&layout, whole, "the tensor"));
    AM__TRY(check_shards(whole, &layout, dim, shards, parts, true));
    AM__TRY(am__check_split(split, whole->shape[dim], parts));
    struct am__split_iterator shares;
    am__split_iterator_init(&shares, split, whole->shape[dim], parts);
    for (int i = 0; i < parts; i++) {
        size_t length = am__split_next(&shares).length;
        AM__CHECK_ARG(shards[i].shape[dim] == length,
                      "shard %d has a length of %zu, but its share is %zu", i, shards[i].shape[dim],
                      length);
    }
    AM__TRY(check_apart(&layout, shards, parts));
    return copy_shards(whole, dim, shards, parts, true);
}

am_status am_tensor_merge(const am_tensor *shards, int parts, int dim, const am_tensor *whole)
{
    struct am__layout layout;
    AM__TRY(am__layout_output(&layout, whole, "the tensor"));
    AM__TRY(check_shards(whole, &layout, dim, shards, parts, false));
    return copy_shards(whole, dim, shards, parts, false);
}
