/* The pairwise tree, in one pass over memory.
 *
 * For each short stretch of the buffers, the parts are read two at a time. Finished subtrees wait
 * on a stack and merge like the carries of a binary counter; what is left at the end merges from
 * the right. That is the tree of pairing neighbours level by level and carrying an odd one up. */
#pragma once

#include "reduce/kernels.h"
#include "reduce/load_store.h"
#include "reduce/rules.h"
#include "reduce/widen_round.h"

enum {
    NODE_PIECES = 4, /* enough to hide an addition's latency, few enough to stay in registers */
    MAX_DEPTH = 16
};

struct source {
    const void *const *inputs;
    const double *factors;
    int parts;
    int ranks; /* in the whole tree, of which the parts may be a subtree */
};

/* The bytes that go through the tree together: `vectors` of `bytes` each, from offset `at`. */
struct stretch {
    size_t at;
    int vectors;
    size_t bytes;
    bool as_partials; /* its nodes keep the elements' order */
};

AM__ALWAYS_INLINE void read_leaf(struct rule rule, struct source source, int part,
                                 struct stretch stretch, vec *node)
{
    const char *from = (const char *)source.inputs[part] + stretch.at;
    double factor = rule.op == AM_SCALED_SUM ? source.factors[part]
                    : rule.op == AM_MEAN     ? mean_factor(source.ranks)
                                             : 1;
    if (stretch.as_partials) {
        UNROLLED
        for (int i = 0; i < stretch.vectors * pieces(rule); i++)
            node[i] =
                widen_piece(rule, from + i / pieces(rule) * VECTOR_BYTES, i % pieces(rule), factor);
        return;
    }
    /* On x86, f16's pieces are halves; in blocks, loading them one by one saves a shuffle. */
    if (VECTOR_BYTES > 16 && rule.dtype == AM_F16 && pieces(rule) == 2 && stretch.vectors > 1) {
        UNROLLED
        for (int i = 0; i < 2 * stretch.vectors; i++)
            node[i] = to_leaf(rule, load_half(from + i * VECTOR_BYTES / 2), 0, factor);
        return;
    }
    UNROLLED
    for (int i = 0; i < stretch.vectors; i++) {
        vec packed = load(from + i * VECTOR_BYTES, stretch.bytes, rule.width);
        UNROLLED
        for (int piece = 0; piece < pieces(rule); piece++)
            *node++ = to_leaf(rule, packed, piece, factor);
    }
}

/* Every operation commutes, so it does not matter which subtree is on the left. */
AM__ALWAYS_INLINE void merge(struct rule rule, struct stretch stretch, const vec *other, vec *node)
{
    UNROLLED
    for (int i = 0; i < stretch.vectors * pieces(rule); i++)
        node[i] = combine(rule, other[i], node[i]);
}

/* Or the odd one at the end. */
AM__ALWAYS_INLINE void read_pair(struct rule rule, struct source source, int first,
                                 struct stretch stretch, vec *node)
{
    read_leaf(rule, source, first, stretch, node);
    if (AM__LIKELY(first + 1 < source.parts)) {
        vec second[NODE_PIECES];
        read_leaf(rule, source, first + 1, stretch, second);
        merge(rule, stretch, second, node);
    }
}

AM__ALWAYS_INLINE void read_tree(struct rule rule, struct source source, struct stretch stretch,
                                 vec *node)
{
    vec stack[MAX_DEPTH * NODE_PIECES], *top = stack;
    int size = stretch.vectors * pieces(rule);
    for (int part = 0;; part += 2) {
        read_pair(rule, source, part, stretch, node);
        if (part + 2 >= source.parts)
            break;
        for (int carries = part / 2; carries & 1; carries >>= 1)
            merge(rule, stretch, top -= size, node);
        UNROLLED
        for (int i = 0; i < size; i++)
            *top++ = node[i];
    }
    while (top != stack)
        merge(rule, stretch, top -= size, node);
}

AM__ALWAYS_INLINE void write_root(struct rule rule, int parts, struct stretch stretch, vec *root,
                                  char *out)
{
    UNROLLED
    for (int i = 0; i < stretch.vectors; i++)
        store(out + stretch.at + i * VECTOR_BYTES, stretch.bytes, rule.width,
              from_root(rule, root + i * pieces(rule), parts));
}

/* With no loop and no stack, this needs no stack frame either. */
AM__ALWAYS_INLINE void reduce_tiny_pair(struct rule rule, struct source source, char *out,
                                        size_t from, size_t to)
{
    vec root[NODE_PIECES];
    struct stretch stretch = {from, 1, to - from, false};
    if (stretch.bytes > AM__TINY_BYTES)
        __builtin_unreachable();
    source.parts = source.ranks = 2;
    read_pair(rule, source, 0, stretch, root);
    write_root(rule, 2, stretch, root, out);
}

AM__ALWAYS_INLINE void reduce_any(struct rule rule, struct source source, char *out, size_t from,
                                  size_t to)
{
    vec root[NODE_PIECES];
    for (size_t at = from; at < to; at += VECTOR_BYTES) {
        struct stretch stretch = {at, 1, am__min(to - at, VECTOR_BYTES), false};
        read_tree(rule, source, stretch, root);
        write_root(rule, source.parts, stretch, root, out);
    }
}

AM__ALWAYS_INLINE void reduce_blocks(struct rule rule, struct source source, char *out, size_t from,
                                     size_t to)
{
    vec root[NODE_PIECES];
    struct stretch stretch = {from, NODE_PIECES / pieces(rule), VECTOR_BYTES, false};
    if (source.parts != 2) {
        for (; stretch.at < to; stretch.at += stretch.vectors * stretch.bytes) {
            read_tree(rule, source, stretch, root);
            write_root(rule, source.parts, stretch, root, out);
        }
        return;
    }
    /* Copies, which a store to `out` cannot change, stay in registers. */
    const void *inputs[] = {source.inputs[0], source.inputs[1]};
    bool scaled = rule.op == AM_SCALED_SUM;
    double factors[] = {scaled ? source.factors[0] : 1, scaled ? source.factors[1] : 1};
    for (; stretch.at < to; stretch.at += stretch.vectors * stretch.bytes) {
        read_pair(rule, (struct source){inputs, factors, 2, 2}, 0, stretch, root);
        write_root(rule, 2, stretch, root, out);
    }
}

AM__ALWAYS_INLINE void reduce_to_partials(struct rule rule, struct source source, char *partial,
                                          size_t bytes)
{
    vec root[NODE_PIECES];
    int vectors = (int)am__min(NODE_PIECES / pieces(rule), AM__CONVERSION_BYTES / VECTOR_BYTES);
    struct stretch stretch = {0, vectors, VECTOR_BYTES, true};
    for (; stretch.at < bytes; stretch.at += stretch.vectors * stretch.bytes) {
        read_tree(rule, source, stretch, root);
        UNROLLED
        for (int i = 0; i < vectors * pieces(rule); i++, partial += VECTOR_BYTES)
            store(partial, VECTOR_BYTES, rule.width, root[i]);
    }
}
