/* ggml's tensor types by number, with the elements and the bytes of a quantised block. */
#include "checkpoint/gguf.h"

static const struct am__ggml_type types[] = {
    [0] = {"F32", AM_F32},
    [1] = {"F16", AM_F16},
    [2] = {"Q4_0", AM_PACKED(32, 18)},
    [3] = {"Q4_1", AM_PACKED(32, 20)},
    [6] = {"Q5_0", AM_PACKED(32, 22)},
    [7] = {"Q5_1", AM_PACKED(32, 24)},
    [8] = {"Q8_0", AM_PACKED(32, 34)},
    [9] = {"Q8_1", AM_PACKED(32, 36)},
    [10] = {"Q2_K", AM_PACKED(256, 84)},
    [11] = {"Q3_K", AM_PACKED(256, 110)},
    [12] = {"Q4_K", AM_PACKED(256, 144)},
    [13] = {"Q5_K", AM_PACKED(256, 176)},
    [14] = {"Q6_K", AM_PACKED(256, 210)},
    [15] = {"Q8_K", AM_PACKED(256, 292)},
    [16] = {"IQ2_XXS", AM_PACKED(256, 66)},
    [17] = {"IQ2_XS", AM_PACKED(256, 74)},
    [18] = {"IQ3_XXS", AM_PACKED(256, 98)},
    [19] = {"IQ1_S", AM_PACKED(256, 50)},
    [20] = {"IQ4_NL", AM_PACKED(32, 18)},
    [21] = {"IQ3_S", AM_PACKED(256, 110)},
    [22] = {"IQ2_S", AM_PACKED(256, 82)},
    [23] = {"IQ4_XS", AM_PACKED(256, 136)},
    [24] = {"I8", AM_I8},
    [25] = {"I16", AM_I16},
    [26] = {"I32", AM_I32},
    [27] = {"I64", AM_I64},
    [28] = {"F64", AM_F64},
    [29] = {"IQ1_M", AM_PACKED(256, 56)},
    [30] = {"BF16", AM_BF16},
    [34] = {"TQ1_0", AM_PACKED(256, 54)},
    [35] = {"TQ2_0", AM_PACKED(256, 66)},
    [39] = {"MXFP4", AM_PACKED(32, 17)},
    [40] = {"NVFP4", AM_PACKED(64, 36)},
    [41] = {"Q1_0", AM_PACKED(128, 18)},
};

const struct am__ggml_type *am__ggml_type(uint32_t number)
{
    return number < AM__COUNT(types) && types[number].name ? &types[number] : NULL;
}
