// What one thread of each kernel does. It takes every `threads`-th group of up to 16 bytes.
#pragma once

#include <initializer_list>

#include "device/cuda/elements.hpp"
#include "device/cuda/kernels.h"

enum { GROUP_BYTES = 16, PAIR_LEVELS = 7 };

static_assert(MOST_PARTS == 2 << (PAIR_LEVELS - 1),
              "the tree's stack holds a subtree of each size");

template <class Element, int count> struct Lanes {
    Element at[count];
};

template <class Bits> using Group = Lanes<Bits, GROUP_BYTES / sizeof(Bits)>;

EVERYWHERE bool is_whole(const char *place, size_t bytes)
{
    return bytes == GROUP_BYTES && reinterpret_cast<uintptr_t>(place) % GROUP_BYTES == 0;
}

// Constant indices keep the group in registers on the slow way too.
template <class Bits> EVERYWHERE Group<Bits> load(const char *place, size_t bytes)
{
    if (is_whole(place, bytes))
        return bits_as<Group<Bits>>(*reinterpret_cast<const uint4 *>(place));
    uint64_t low = 0, high = 0;
    for (size_t i = 0; i < bytes; i++) {
        uint64_t shifted = uint64_t(uint8_t(place[i])) << i % 8 * 8;
        low |= i < 8 ? shifted : 0;
        high |= i < 8 ? 0 : shifted;
    }
    return bits_as<Group<Bits>>(Group<uint64_t>{{low, high}});
}

template <class Bits> EVERYWHERE void store(char *place, size_t bytes, Group<Bits> group)
{
    if (is_whole(place, bytes)) {
        *reinterpret_cast<uint4 *>(place) = bits_as<uint4>(group);
        return;
    }
    auto halves = bits_as<Group<uint64_t>>(group);
    uint64_t low = halves.at[0], high = halves.at[1];
    for (size_t i = 0; i < bytes; i++)
        place[i] = char((i < 8 ? low : high) >> i % 8 * 8);
}

template <class Rules> struct Reducer {
    using Bits = typename Rules::Bits;
    static constexpr int count = GROUP_BYTES / sizeof(Bits);

    const reduction &args;
    size_t offset, bytes;

    EVERYWHERE Group<Bits> part(int index) const
    {
        return load<Bits>(args.inputs[index] + offset, bytes);
    }

    // For operations whose order does not matter.
    EVERYWHERE Group<Bits> fold() const
    {
        Group<Bits> result = part(0);
        for (int index = 1; index < args.parts; index++) {
            Group<Bits> next = part(index);
            UNROLLED
            for (int i = 0; i < count; i++) {
                if constexpr (Rules::is_float)
                    result.at[i] = Rules::extreme(args.op, result.at[i], next.at[i]);
                else
                    result.at[i] = Rules::combine(args.op, result.at[i], next.at[i]);
            }
        }
        return result;
    }

    EVERYWHERE Group<Bits> mean_of_integers() const
    {
        Lanes<typename Rules::Sum, count> sums = {};
        for (int index = 0; index < args.parts; index++) {
            Group<Bits> next = part(index);
            UNROLLED
            for (int i = 0; i < count; i++)
                sums.at[i] += Rules::widen(next.at[i]);
        }
        Group<Bits> result;
        UNROLLED
        for (int i = 0; i < count; i++)
            result.at[i] = Bits(sums.at[i] / args.parts);
        return result;
    }

    EVERYWHERE int power_of_two() const
    {
        int power = 1;
        while (power < args.parts)
            power *= 2;
        return power;
    }

    template <class Wide>
    EVERYWHERE Lanes<Wide, count> leaf(Group<Bits> group, int index, Wide share) const
    {
        bool scales = args.op == AM_MEAN || args.op == AM_SCALED_SUM;
        Wide factor = args.op == AM_SCALED_SUM ? Wide(args.factors[index]) : share;
        Lanes<Wide, count> wide;
        UNROLLED
        for (int i = 0; i < count; i++)
            wide.at[i] = scales ? Rules::widen(group.at[i]) * factor : Rules::widen(group.at[i]);
        return wide;
    }

    template <class Values> EVERYWHERE Values join(Values left, const Values &right) const
    {
        UNROLLED
        for (int i = 0; i < count; i++)
            left.at[i] = args.op == AM_PROD ? left.at[i] * right.at[i] : left.at[i] + right.at[i];
        return left;
    }

    // Pairs are counted in binary: a carry joins two subtrees, and the last pair takes up the rest.
    EVERYWHERE Group<Bits> tree() const
    {
        using Wide = typename Rules::Wide;
        Wide share = Wide(1) / Wide(power_of_two());
        Lanes<Wide, count> waiting[PAIR_LEVELS - 1] = {}, root = {};
        for (int pair = 0; 2 * pair < args.parts; pair++) {
            bool has_two = 2 * pair + 1 < args.parts, is_last = 2 * pair + 2 >= args.parts,
                 climbs = true;
            Group<Bits> left = part(2 * pair), right = has_two ? part(2 * pair + 1) : left;
            root = leaf(left, 2 * pair, share);
            if (has_two)
                root = join(root, leaf(right, 2 * pair + 1, share));
            UNROLLED
            for (int level = 0; level < PAIR_LEVELS - 1; level++) {
                if (climbs && pair >> level & 1) {
                    root = join(waiting[level], root);
                } else if (climbs && !is_last) {
                    waiting[level] = root;
                    climbs = false;
                }
            }
        }
        Wide divisor = Wide(args.parts) * share;
        Group<Bits> result;
        UNROLLED
        for (int i = 0; i < count; i++)
            result.at[i] = Rules::round_to_bits(
                args.op == AM_MEAN && divisor != 1 ? root.at[i] / divisor : root.at[i]);
        return result;
    }

    EVERYWHERE Group<Bits> reduce() const
    {
        if constexpr (Rules::is_float)
            return args.op == AM_MIN || args.op == AM_MAX || args.op >= AM_MINIMUM ? fold()
                                                                                   : tree();
        else
            return args.op == AM_MEAN ? mean_of_integers() : fold();
    }
};

// Of two parts or more, or a scaled sum.
template <class Rules>
EVERYWHERE void reduce_in_thread(const reduction &args, size_t thread, size_t threads)
{
    for (size_t offset = thread * GROUP_BYTES; offset < args.bytes;
         offset += threads * GROUP_BYTES) {
        size_t bytes =
            args.bytes - offset < GROUP_BYTES ? args.bytes - offset : size_t(GROUP_BYTES);
        store<typename Rules::Bits>(args.out + offset, bytes,
                                    Reducer<Rules>{args, offset, bytes}.reduce());
    }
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

template <class Unit>
EVERYWHERE void copy_in_thread(const copy &args, size_t thread, size_t threads)
{
    for (size_t at = thread * sizeof(Unit); at < args.bytes; at += threads * sizeof(Unit))
        *reinterpret_cast<Unit *>(locate(args.to, args.to_offset + at)) =
            *reinterpret_cast<const Unit *>(locate(args.from, args.from_offset + at));
}

// Calls `visit` with the widest unit that never straddles runs, and is always aligned.
template <class Visitor> auto with_unit(const copy &args, Visitor visit)
{
    size_t all = args.to_offset | args.from_offset | args.bytes;
    for (const am__view *view : {&args.to, &args.from}) {
        all |= reinterpret_cast<uintptr_t>(view->base) | (view->ndim ? view->run : 0);
        for (int d = 0; d < view->ndim; d++)
            all |= size_t(view->strides[d]);
    }
    return all % 2    ? visit(uint8_t())
           : all % 4  ? visit(uint16_t())
           : all % 8  ? visit(uint32_t())
           : all % 16 ? visit(uint64_t())
                      : visit(uint4());
}
