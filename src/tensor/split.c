#include "tensor/split.h"

#include "util/error.h"

static const am_split balanced;

static am_status check_counts(const am_split *split, size_t length, int parts)
{
    size_t sum = 0;
    for (int i = 0; i < parts; i++) {
        if (split->granule && split->counts[i] % split->granule)
            return am__fail(AM_ERR_ARGUMENT,
                            "count %d of the split, %zu, is not whole granules of %zu", i,
                            split->counts[i], split->granule);
        if (__builtin_add_overflow(sum, split->counts[i], &sum))
            return am__fail(AM_ERR_ARGUMENT, "the split's counts add up to more than %zu", length);
    }
    AM__CHECK_ARG(sum == length, "the split's counts add up to %zu, not %zu", sum, length);
    return AM_OK;
}

static uint64_t sum_of(const uint32_t *weights, int parts)
{
    uint64_t sum = 0;
    for (int i = 0; i < parts; i++)
        sum += weights[i];
    return sum;
}

am_status am__check_split(const am_split *split, size_t length, int parts)
{
    AM__CHECK_ARG(parts >= 1, "a split needs at least 1 part, not %d", parts);
    if (!split)
        return AM_OK;
    if (split->counts && split->weights)
        return am__fail(AM_ERR_ARGUMENT, "a split takes counts or weights, not both");
    if (split->granule && length % split->granule)
        return am__fail(AM_ERR_ARGUMENT, "a length of %zu is not whole granules of %zu", length,
                        split->granule);
    if (split->weights && sum_of(split->weights, parts) == 0)
        return am__fail(AM_ERR_ARGUMENT, "the split's weights are all zero");
    return split->counts ? check_counts(split, length, parts) : AM_OK;
}

void am__split_iterator_init(struct am__split_iterator *shares, const am_split *split,
                             size_t length, int parts)
{
    split = split ? split : &balanced;
    size_t granules = split->granule ? length / split->granule : length;
    *shares = (struct am__split_iterator){
        .split = split,
        .granule = am__max(split->granule, 1),
        .granules = granules,
        .each = granules / (size_t)parts,
        .longer = granules % (size_t)parts,
        .all_weights = split->weights ? sum_of(split->weights, parts) : 0,
    };
}

am_range am__split_next(struct am__split_iterator *shares)
{
    int index = shares->index++;
    am_range range = {shares->start, 0};
    if (shares->split->counts) {
        range.length = shares->split->counts[index];
    } else if (shares->split->weights) {
        shares->weight += shares->split->weights[index];
        __uint128_t end = (__uint128_t)shares->granules * shares->weight / shares->all_weights;
        range.length = (size_t)end * shares->granule - range.start;
    } else {
        range.length = (shares->each + ((size_t)index < shares->longer)) * shares->granule;
    }
    shares->start += range.length;
    return range;
}

am_status am_split_range(const am_split *split, size_t length, int parts, int index,
                         am_range *range)
{
    AM__TRY(am__check_split(split, length, parts));
    AM__CHECK_ARG(index >= 0 && index < parts, "there is no share %d of %d", index, parts);
    AM__CHECK_ARG(range, "range is NULL");

    struct am__split_iterator shares;
    am__split_iterator_init(&shares, split, length, parts);
    if (!shares.split->counts && !shares.split->weights) {
        size_t earlier = (size_t)index;
        shares.start = (earlier * shares.each + am__min(earlier, shares.longer)) * shares.granule;
        shares.index = index;
    }
    while (shares.index <= index)
        *range = am__split_next(&shares);
    return AM_OK;
}
