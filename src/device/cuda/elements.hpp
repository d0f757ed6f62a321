// What each type and operation does to one element, by the rules of docs/reductions.md: how it
// becomes a leaf of the tree, how two nodes combine, and how the root becomes a result. This builds
// for the GPU and for the host alike, and needs IEEE arithmetic with subnormals and no contraction.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstring>
#include <type_traits>

#include "allmesh/dtype.h"

#define EVERYWHERE __host__ __device__ __forceinline__

template <class To, class From> EVERYWHERE To bits_as(From from)
{
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

template <class Number, class BitsType, BitsType one_nan> struct Float {
    using Bits = BitsType;
    using Wide = std::conditional_t<sizeof(Bits) == 8, double, float>;

    static EVERYWHERE Wide leaf(Bits bits, double factor)
    {
        return Wide(bits_as<Number>(bits)) * Wide(factor);
    }

    static EVERYWHERE Wide combine(am_op op, Wide a, Wide b)
    {
        if (op != AM_MIN && op != AM_MAX && op < AM_MINIMUM)
            return op == AM_PROD ? a * b : a + b;
        if (std::isnan(a) || std::isnan(b))
            return std::isnan(a) == (op >= AM_MINIMUM) ? a : b;
        bool is_less = a < b || (a == b && std::signbit(a));
        return is_less == (op == AM_MIN || op == AM_MINIMUM) ? a : b;
    }

    // The constructors of 8-bit floats would saturate.
    static EVERYWHERE Bits result(Wide root, int divisor, double factor)
    {
        root = divisor * factor != 1 ? root / Wide(divisor * factor) : root;
        Bits bits;
        if constexpr (sizeof(Bits) == 1)
            bits = __nv_cvt_float_to_fp8(
                root, __NV_NOSAT, std::is_same_v<Number, __nv_fp8_e4m3> ? __NV_E4M3 : __NV_E5M2);
        else
            bits = bits_as<Bits>(Number(root));
        return std::isnan(leaf(bits, 1)) ? one_nan : bits;
    }
};

// Nodes are wide enough for a mean's sum.
template <class Number, class BitsType = Number> struct Integer {
    using Bits = BitsType;
    using Wide = std::conditional_t<sizeof(Bits) == 8, __int128,
                                    std::conditional_t<sizeof(Bits) == 4, int64_t, int32_t>>;

    static EVERYWHERE Wide leaf(Bits bits, double)
    {
        return Number(bits);
    }

    static EVERYWHERE Wide combine(am_op op, Wide a, Wide b)
    {
        return op == AM_SUM || op == AM_MEAN                   ? a + b
               : op == AM_PROD                                 ? Number(uint64_t(a) * uint64_t(b))
               : op == AM_AND                                  ? a & b
               : op == AM_OR                                   ? a | b
               : op == AM_XOR                                  ? a ^ b
               : (a < b) == (op == AM_MIN || op == AM_MINIMUM) ? a
                                                               : b;
    }

    static EVERYWHERE Bits result(Wide root, int divisor, double)
    {
        return Number(divisor > 1 ? root / divisor : root);
    }
};

template <class... Types> struct List {
};

// In the order of am_dtype, from AM_F16 on.
using AllRules =
    List<Float<__half, uint16_t, 0x7E00>, Float<__nv_bfloat16, uint16_t, 0x7FC0>,
         Float<float, uint32_t, 0x7FC00000>, Float<double, uint64_t, 0x7FF8000000000000>,
         Float<__nv_fp8_e4m3, uint8_t, 0x7F>, Float<__nv_fp8_e5m2, uint8_t, 0x7E>, Integer<int8_t>,
         Integer<int16_t>, Integer<int32_t>, Integer<int64_t>, Integer<uint8_t>, Integer<uint16_t>,
         Integer<uint32_t>, Integer<uint64_t>, Integer<bool, uint8_t>>;
