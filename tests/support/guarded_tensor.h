/* A view with seeded strides in a region of noise. The region is compared whole with a model of
 * it, so a changed gap, guard or input fails a test as a wrong result does. */
#pragma once

#include "support/array.h"
#include "support/contiguous_case.h"

struct guarded_tensor {
    am_tensor view;
    char *region;
    char *expected;
    size_t bytes;
    bool on_heap;
};

/* Unaligned, and row-major or any mix of transposed, stepped, padded and reversed. It takes its
 * region from the front of the arena if it fits there, and otherwise from the heap. */
struct guarded_tensor random_guarded_tensor(struct rng *rng, struct shape shape,
                                            struct arena *arena);
/* The same, but always row-major. */
struct guarded_tensor random_dense_tensor(struct rng *rng, struct shape shape, struct arena *arena);

/* Part of a view, worked out without the library. The range is in blocks. */
am_tensor narrow(am_tensor view, int dim, am_range range);

/* These free the array. The view is `guarded->view`, or a part of it. */
void guarded_fill(struct guarded_tensor *guarded, am_tensor view, struct array array);
void guarded_expect(struct guarded_tensor *guarded, am_tensor view, struct array array);

/* After a failure: the view may hold anything. */
void guarded_ignore_view(struct guarded_tensor *guarded);

/* Frees the tensor. One that is all zero passes. */
void guarded_verify(struct guarded_tensor *guarded);
