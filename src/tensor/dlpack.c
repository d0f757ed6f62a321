#include "allmesh/dlpack.h"

#include <inttypes.h>

#include "tensor/layout.h"

/* Codes that came after DLPack 0.6. */
enum { DL_BOOL = 6, DL_F8_E4M3FN = 10, DL_F8_E5M2 = 12 };

static const uint8_t codes[] = {
    [AM_F16] = kDLFloat, [AM_BF16] = kDLBfloat,       [AM_F32] = kDLFloat,
    [AM_F64] = kDLFloat, [AM_F8_E4M3] = DL_F8_E4M3FN, [AM_F8_E5M2] = DL_F8_E5M2,
    [AM_I8] = kDLInt,    [AM_I16] = kDLInt,           [AM_I32] = kDLInt,
    [AM_I64] = kDLInt,   [AM_U8] = kDLUInt,           [AM_U16] = kDLUInt,
    [AM_U32] = kDLUInt,  [AM_U64] = kDLUInt,          [AM_BOOL] = DL_BOOL,
};

static am_status import_type(DLDataType type, am_dtype *dtype)
{
    unsigned bits = (unsigned)type.bits * type.lanes;
    if (!bits || bits % 8)
        return am__fail(AM_ERR_UNSUPPORTED, "DLPack elements of %u bits are not whole bytes", bits);
    *dtype = AM_OPAQUE(bits / 8);
    for (am_dtype known = AM_F16; known <= AM_BOOL && type.lanes == 1; known++)
        if (codes[known] == type.code && am__width(known) == bits / 8)
            *dtype = known;
    return AM_OK;
}

static am_status import_device(DLDevice device, am_device *place)
{
    if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
        *place = (am_device){AM_DEVICE_CPU, 0};
    else if (device.device_type == kDLCUDA)
        *place = (am_device){AM_DEVICE_CUDA, device.device_id};
    else
        return am__fail(AM_ERR_UNSUPPORTED, "DLPack device type %d is neither the CPU nor CUDA",
                        (int)device.device_type);
    return AM_OK;
}

am_status am_tensor_from_dlpack(const DLTensor *dlpack, am_tensor *tensor)
{
    AM__CHECK_ARG(dlpack && tensor, "%s is NULL", dlpack ? "the result" : "the DLTensor");
    AM__CHECK_ARG(dlpack->ndim >= 0 && dlpack->ndim <= AM_MAX_DIMS,
                  "the DLTensor has %d dimensions; 0 to %d are allowed", dlpack->ndim, AM_MAX_DIMS);
    if (dlpack->ndim && !dlpack->shape)
        return am__fail(AM_ERR_ARGUMENT, "the DLTensor's shape is NULL");
    am_tensor view = {.data = dlpack->data ? (char *)dlpack->data + dlpack->byte_offset : NULL,
                      .ndim = dlpack->ndim,
                      .repeated = dlpack->strides && dlpack->ndim};
    AM__TRY(import_type(dlpack->dtype, &view.dtype));
    AM__TRY(import_device(dlpack->device, &view.device));
    for (int d = 0; d < view.ndim; d++) {
        AM__CHECK_ARG(dlpack->shape[d] >= 0, "the DLTensor has a length of %" PRId64,
                      dlpack->shape[d]);
        view.shape[d] = (size_t)dlpack->shape[d];
        view.strides[d] = dlpack->strides ? dlpack->strides[d] : 0;
        view.repeated &= view.strides[d] == 0;
    }
    struct am__layout layout;
    AM__TRY(am__layout_shape(&layout, &view, "the DLTensor"));
    *tensor = view;
    return AM_OK;
}

am_status am_tensor_to_dlpack(const am_tensor *tensor, am_dlpack *dlpack)
{
    struct am__layout layout;
    AM__TRY(am__layout_shape(&layout, tensor, "the tensor"));
    AM__CHECK_ARG(dlpack, "the result is NULL");
    if (!am__is_numeric(tensor->dtype))
        return am__fail(AM_ERR_UNSUPPORTED, "DLPack has no %s type", am_dtype_name(tensor->dtype));
    bool on_cpu = tensor->device.kind == AM_DEVICE_CPU;
    if (!on_cpu && tensor->device.kind != AM_DEVICE_CUDA)
        return am__fail(AM_ERR_UNSUPPORTED, "DLPack has no device of kind %d", tensor->device.kind);
    *dlpack =
        (am_dlpack){.tensor = {
                        .data = tensor->data,
                        .device = {on_cpu ? kDLCPU : kDLCUDA, on_cpu ? 0 : tensor->device.index},
                        .ndim = tensor->ndim,
                        .dtype = {codes[tensor->dtype], (uint8_t)(8 * layout.width), 1},
                        .shape = dlpack->shape,
                        .strides = dlpack->strides,
                    }};
    for (int d = 0; d < layout.ndim; d++) {
        dlpack->shape[d] = (int64_t)layout.shape[d];
        dlpack->strides[d] = layout.strides[d] / (ptrdiff_t)layout.width;
    }
    return AM_OK;
}
