// What each type and operation does to one element, by the rules of docs/reductions.md. This builds
// for the GPU and for the host alike, and needs IEEE arithmetic with subnormals and no contraction.
#pragma once

#include <cstring>
#include <type_traits>

#include "allmesh/dtype.h"

#ifdef __CUDACC__
#define EVERYWHERE __host__ __device__ __forceinline__
#else
#define EVERYWHERE inline
#endif
#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

template <class To, class From> EVERYWHERE To bits_as(From from)
{
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// A float of `Bits`, whose arithmetic is done in `Wide`. Magnitudes above `top` are NaNs.
template <class BitsType, class WideType, int mantissa, int bias, uint64_t top, uint64_t nan,
          bool has_infinity = true>
struct Float {
    using Bits = BitsType;
    using Wide = WideType;
    static constexpr bool is_float = true;
    static constexpr Bits sign = Bits(1) << (8 * sizeof(Bits) - 1), one_nan = nan;
    static constexpr int shift = 23 - mantissa;

    static EVERYWHERE bool is_nan(Bits bits)
    {
        return Bits(bits & ~sign) > top;
    }

    static EVERYWHERE Wide widen(Bits bits)
    {
        if constexpr (sizeof(Bits) == sizeof(Wide)) {
            return bits_as<Wide>(bits);
        } else if constexpr (bias == 127) {
            return bits_as<float>(uint32_t(bits) << shift);
        } else {
            // Scaling mends the exponent's bias, of subnormals too.
            uint32_t magnitude = Bits(bits & ~sign);
            float value =
                bits_as<float>(magnitude << shift) * bits_as<float>(uint32_t(254 - bias) << 23);
            uint32_t wide = magnitude > top                    ? 0x7FC00000
                            : has_infinity && magnitude == top ? 0x7F800000
                                                               : bits_as<uint32_t>(value);
            return bits_as<float>(wide | (bits & sign ? 0x80000000 : 0));
        }
    }

    static EVERYWHERE Bits round_to_bits(Wide value)
    {
        if constexpr (sizeof(Bits) == sizeof(Wide)) {
            Bits bits = bits_as<Bits>(value);
            return is_nan(bits) ? one_nan : bits;
        } else {
            uint32_t wide = bits_as<uint32_t>(value), magnitude = wide & 0x7FFFFFFF;
            uint32_t rounded =
                (magnitude + (1u << (shift - 1)) - 1 + (magnitude >> shift & 1)) >> shift;
            rounded -= (127 - bias) << mantissa;
            if (bias != 127 && magnitude < uint32_t(128 - bias) << 23) {
                // Adding a number whose last place is the subnormals' rounds to nearest even.
                uint32_t anchor = uint32_t(128 - bias + shift) << 23;
                rounded =
                    bits_as<uint32_t>(bits_as<float>(magnitude) + bits_as<float>(anchor)) - anchor;
            }
            if (magnitude > 0x7F800000 || (!has_infinity && rounded > top))
                return one_nan;
            return Bits((rounded > top ? top : rounded) | (wide >> 31 ? sign : 0));
        }
    }

    // Orders as unsigned integers do, with -0 below +0.
    static EVERYWHERE Bits rank_of(Bits bits)
    {
        return bits & sign ? Bits(~bits) : Bits(bits | sign);
    }

    static EVERYWHERE Bits extreme(am_op op, Bits a, Bits b)
    {
        if (is_nan(a) || is_nan(b))
            return op >= AM_MINIMUM ? one_nan : !is_nan(a) ? a : !is_nan(b) ? b : one_nan;
        return (rank_of(a) < rank_of(b)) == (op == AM_MIN || op == AM_MINIMUM) ? a : b;
    }
};

using F16 = Float<uint16_t, float, 10, 15, 0x7C00, 0x7E00>;
using BF16 = Float<uint16_t, float, 7, 127, 0x7F80, 0x7FC0>;
using F32 = Float<uint32_t, float, 23, 127, 0x7F800000, 0x7FC00000>;
using F64 = Float<uint64_t, double, 52, 1023, 0x7FF0000000000000, 0x7FF8000000000000>;
using E4M3 = Float<uint8_t, float, 3, 7, 0x7E, 0x7F, false>;
using E5M2 = Float<uint8_t, float, 2, 15, 0x7C, 0x7E>;

template <class Number, bool is_truth = false> struct Integer {
    using Bits = std::make_unsigned_t<Number>;
    using Sum = std::conditional_t<sizeof(Number) == 8, __int128,
                                   std::conditional_t<sizeof(Number) == 4, int64_t, int32_t>>;
    static constexpr bool is_float = false;

    static EVERYWHERE Sum widen(Bits bits)
    {
        return Number(bits);
    }

    static EVERYWHERE Bits combine(am_op op, Bits a, Bits b)
    {
        if constexpr (is_truth)
            return op == AM_XOR                                                      ? !a != !b
                   : op == AM_SUM || op == AM_MAX || op == AM_MAXIMUM || op == AM_OR ? a || b
                                                                                     : a && b;
        switch (op) {
        case AM_SUM:
            return Bits(a + b);
        case AM_PROD:
            return Bits(uint64_t(a) * b);
        case AM_AND:
            return a & b;
        case AM_OR:
            return a | b;
        case AM_XOR:
            return a ^ b;
        default:
            return (Number(a) < Number(b)) == (op == AM_MIN || op == AM_MINIMUM) ? a : b;
        }
    }
};

// Calls `visit` with a value of the type's rules, and gives what that does.
template <class Visitor> auto with_rules(am_dtype dtype, Visitor visit)
{
    switch (dtype) {
    case AM_F16:
        return visit(F16());
    case AM_BF16:
        return visit(BF16());
    case AM_F32:
        return visit(F32());
    case AM_F64:
        return visit(F64());
    case AM_F8_E4M3:
        return visit(E4M3());
    case AM_F8_E5M2:
        return visit(E5M2());
    case AM_I8:
        return visit(Integer<int8_t>());
    case AM_I16:
        return visit(Integer<int16_t>());
    case AM_I32:
        return visit(Integer<int32_t>());
    case AM_I64:
        return visit(Integer<int64_t>());
    case AM_U8:
        return visit(Integer<uint8_t>());
    case AM_U16:
        return visit(Integer<uint16_t>());
    case AM_U32:
        return visit(Integer<uint32_t>());
    case AM_U64:
        return visit(Integer<uint64_t>());
    default:
        return visit(Integer<uint8_t, true>());
    }
}
