// What one thread of each kernel does. It takes every `threads`-th group of up to 16 bytes.
#pragma once

#include <initializer_list>

#include "device/cuda/elements.hpp"
#include "device/cuda/kernels.h"

// Constant indices keep arrays in registers.
#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

enum { GROUP_BYTES = 16, PAIR_LEVELS = 6 };

static_assert(MOST_PARTS == 2 << PAIR_LEVELS, "the tree's stack holds a subtree of each size");

template <class Element, int count = GROUP_BYTES / sizeof(Element)> struct Lanes {
    Element at[count];
};

EVERYWHERE bool is_whole(const char *place, size_t bytes)
{
    return bytes >= GROUP_BYTES && reinterpret_cast<uintptr_t>(place) % GROUP_BYTES == 0;
}

EVERYWHERE uint4 load(const char *place, size_t bytes)
{
    if (is_whole(place, bytes))
        return *reinterpret_cast<const uint4 *>(place);
    Lanes<char> group;
    UNROLLED
    for (size_t i = 0; i < GROUP_BYTES; i++)
        group.at[i] = i < bytes ? place[i] : char(0);
    return bits_as<uint4>(group);
}

EVERYWHERE void store(char *place, size_t bytes, uint4 group)
{
    if (is_whole(place, bytes)) {
        *reinterpret_cast<uint4 *>(place) = group;
        return;
    }
    UNROLLED
    for (size_t i = 0; i < GROUP_BYTES; i++)
        if (i < bytes)
            place[i] = bits_as<Lanes<char>>(group).at[i];
}

template <class Rules> struct Tree {
    using Group = Lanes<typename Rules::Bits>;
    static constexpr int count = GROUP_BYTES / sizeof(typename Rules::Bits);
    using Node = Lanes<typename Rules::Wide, count>;

    const reduction &args;
    double mean_factor; // or 1

    EVERYWHERE Node leaf(uint4 group, int part) const
    {
        double factor = args.op == AM_SCALED_SUM ? args.factors[part] : mean_factor;
        Node node;
        UNROLLED
        for (int i = 0; i < count; i++)
            node.at[i] = Rules::leaf(bits_as<Group>(group).at[i], factor);
        return node;
    }

    EVERYWHERE Node join(Node left, const Node &right) const
    {
        UNROLLED
        for (int i = 0; i < count; i++)
            left.at[i] = Rules::combine(args.op, left.at[i], right.at[i]);
        return left;
    }

    // Pairs are counted in binary: a carry joins two subtrees, and the last pair takes up the rest.
    EVERYWHERE uint4 reduce(size_t offset, size_t bytes) const
    {
        Node waiting[PAIR_LEVELS] = {}, root = {};
        for (int pair = 0; 2 * pair < args.parts; pair++) {
            bool has_two = 2 * pair + 1 < args.parts, is_last = 2 * pair + 2 >= args.parts,
                 climbs = true;
            uint4 left = load(args.inputs[2 * pair] + offset, bytes),
                  right = has_two ? load(args.inputs[2 * pair + 1] + offset, bytes) : left;
            root = leaf(left, 2 * pair);
            if (has_two)
                root = join(root, leaf(right, 2 * pair + 1));
            UNROLLED
            for (int level = 0; level < PAIR_LEVELS; level++) {
                if (climbs && pair >> level & 1) {
                    root = join(waiting[level], root);
                } else if (climbs && !is_last) {
                    waiting[level] = root;
                    climbs = false;
                }
            }
        }
        Group result;
        UNROLLED
        for (int i = 0; i < count; i++)
            result.at[i] =
                Rules::result(root.at[i], args.op == AM_MEAN ? args.parts : 1, mean_factor);
        return bits_as<uint4>(result);
    }
};

// Of two parts or more, or a scaled sum.
template <class Rules>
EVERYWHERE void run_thread(const reduction &args, size_t thread, size_t threads)
{
    Tree<Rules> tree = {args, 1};
    while (args.op == AM_MEAN && args.parts * tree.mean_factor > 1)
        tree.mean_factor /= 2;
    for (size_t at = thread * GROUP_BYTES; at < args.bytes; at += threads * GROUP_BYTES)
        store(args.out + at, args.bytes - at, tree.reduce(at, args.bytes - at));
}

EVERYWHERE char *locate(const am__view &view, size_t offset)
{
    if (view.ndim == 0)
        return view.base + offset;
    char *place = view.base + offset % view.run;
    offset /= view.run;
    for (int d = 0; d < view.ndim; offset /= view.shape[d++])
        place += ptrdiff_t(offset % view.shape[d]) * view.strides[d];
    return place;
}

template <class Unit> EVERYWHERE void run_thread(const copy &args, size_t thread, size_t threads)
{
    for (size_t at = thread * sizeof(Unit); at < args.bytes; at += threads * sizeof(Unit))
        *reinterpret_cast<Unit *>(locate(args.to, args.to_offset + at)) =
            *reinterpret_cast<const Unit *>(locate(args.from, args.from_offset + at));
}

using Units = List<uint8_t, uint16_t, uint32_t, uint64_t, uint4>;

// The index of the widest unit that never straddles runs, and is always aligned.
inline int unit_of(const copy &args)
{
    size_t all = args.to_offset | args.from_offset | args.bytes | GROUP_BYTES;
    for (const am__view *view : {&args.to, &args.from}) {
        all |= reinterpret_cast<uintptr_t>(view->base) | (view->ndim ? view->run : 0);
        for (int d = 0; d < view->ndim; d++)
            all |= size_t(view->strides[d]);
    }
    return __builtin_ctzl(all);
}
