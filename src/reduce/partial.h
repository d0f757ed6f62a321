/* A reduction whose tree spans hosts: widen each rank's input to a partial (an unrounded node of
 * the tree), merge partials up the fixed tree, and round the root. For 2 or more parts that
 * gives the same bits as am__reduce. Nothing needs alignment. In every function reduction->parts
 * is the number of ranks in the whole tree, and reduction->factors is not read. */
#pragma once

#include "reduce/reduce.h"

enum { AM__WIDEST_PARTIAL = 16, AM__MOST_LEAVES = 8 };

/* The inputs of 1 to AM__MOST_LEAVES ranks that make up a subtree. */
struct am__leaves {
    const void *const *inputs;
    const double *factors; /* AM_SCALED_SUM: one for each */
    int count;
};

/* Bytes in one element of a partial: a power of two, and at least the type's width. */
size_t am__partial_width(const struct am__reduction *reduction);

/* Whether widening and rounding only copy, so that a caller may skip them. */
bool am__partials_are_plain(const struct am__reduction *reduction);

/* `factor` is this rank's, for AM_SCALED_SUM. The buffers do not overlap. */
void am__widen(const struct am__reduction *reduction, double factor, const void *in, void *partial,
               size_t count);

/* Widens and merges in one pass. If partials are plain, `partial` may be one of the inputs. */
void am__widen_leaves(const struct am__reduction *reduction, const struct am__leaves *leaves,
                      void *partial, size_t count);

/* Merges nodes of one level of the tree, pair by pair. `out` may be one of them. A combiner takes
 * at most two. */
void am__merge(const struct am__reduction *reduction, const void *const *nodes, int node_count,
               void *out, size_t count);

/* The buffers do not overlap. */
void am__round_partials(const struct am__reduction *reduction, const void *partial, void *out,
                        size_t count);
