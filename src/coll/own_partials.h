/* In a reduction by subtrees (forest.h), reduces this rank's own leaves to the partials of the
 * subtrees that it holds, whatever their strides, type and device. */
#pragma once

#include "reduce/subtree.h"
#include "tensor/layout.h"

struct am__collective;

/* It only grows. */
struct am__own_partials {
    int count;              /* of this call's subtrees */
    struct am__term *terms; /* one for each leaf */
    size_t room;
    char *tiles; /* for leaves that cannot be read where they lie */
};

void am__own_partials_release(struct am__own_partials *own);
am_status am__own_partials_start(struct am__collective *call);

/* Makes the partials of `count` elements from the byte `offset` of `part`, which is the input or a
 * slice of it. They lie one after another. False if a device or the operation has failed. */
bool am__make_partials(struct am__collective *call, const struct am__layout *part, size_t offset,
                       size_t count, char *partials);

/* The same, but gives their address, which for a single leaf may be the input's own; or NULL. */
const char *am__find_partials(struct am__collective *call, const struct am__layout *part,
                              size_t offset, size_t count, char *buffer);
