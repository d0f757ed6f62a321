/* For reductions that merge partial results on their way up the fixed tree, as those between hosts
 * do: turning the input into partials (see reduce/partial.h), and storing the result. */
#pragma once

#include "coll/collective.h"
#include "reduce/partial.h"

static inline struct am__reduction am__reduction_of(const struct am__coll_args *args)
{
    return (struct am__reduction){
        args->agreed.dtype, args->op, args->tells_run ? args->extended.leaves.total : args->size,
        .combiner = am__is_combined(args->op) ? (struct am__combiner *)&args->combiner : NULL};
}

static inline size_t am__input_elements(const struct am__coll_args *args)
{
    return args->in.bytes / args->in.width;
}

/* Vectors are cut at multiples of this many elements, unless a piece has no room for so many. */
enum { AM__GRAIN = 16 };

static inline size_t am__round_to_grain(size_t elements)
{
    return elements < AM__GRAIN ? elements : elements / AM__GRAIN * AM__GRAIN;
}

/* Widens `count` elements of the input, from `first` on. */
void am__widen_input(struct am__collective *call, size_t first, size_t count, char *partials);

/* Given a range of the whole result, writes this rank's part of it, if any, to the output. */
void am__store_result(struct am__collective *call, size_t offset, size_t bytes, const char *result);

/* Fills a range of the output with the operation's identity. A custom one has none. */
void am__store_identity(struct am__collective *call, size_t offset, size_t bytes);
