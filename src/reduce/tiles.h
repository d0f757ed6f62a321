/* Reduces more nodes of the fixed tree than a kernel should read at once, or nodes of several
 * levels. Prefetchers follow only a few streams, so this takes a short tile of the buffers at a
 * time, and of that a few nodes at a time. Their partials wait in the level 1 cache. */
#pragma once

#include "reduce/subtree.h"

/* Neighbours that make up a subtree. */
struct am__nodes {
    const struct am__term *terms; /* or NULL, and then these two hold the inputs of all ranks: */
    const void *const *inputs;
    const double *factors;
    int count;
    bool are_inputs;
};

/* Reduces `count` elements, from the element `first` of the nodes and of `out`, to their partial.
 * With `rounds` they are the whole tree, and `out` gets the result. */
void am__reduce_nodes(const struct am__reduction *reduction, const struct am__nodes *nodes,
                      bool rounds, void *out, size_t first, size_t count);
