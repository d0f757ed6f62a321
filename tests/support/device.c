#include "support/device.h"

#include <stdlib.h>

enum { MARGIN = 32, ALIGNMENT = 256 };

const struct test_device *test_device;

/* With `joins`, or if they overlap, it shares the range of the tensor before it. */
static void take_in(struct device_copy *device_copy, const am_tensor *tensor, bool joins)
{
    size_t bytes = am_tensor_bytes(tensor);
    if (!bytes)
        return;
    ptrdiff_t low = 0, high = 0, width = (ptrdiff_t)am_dtype_size(tensor->dtype);
    for (int d = 0; d < tensor->ndim; d++) {
        size_t length =
            tensor->shape[d] / (d == tensor->ndim - 1 ? am_dtype_block(tensor->dtype) : 1);
        *(tensor->strides[d] < 0 ? &low : &high) +=
            tensor->strides[d] * ((ptrdiff_t)length - 1) * width;
    }
    char *start = (char *)tensor->data + low - MARGIN;
    char *end = (char *)tensor->data + (low || high ? high + width : (ptrdiff_t)bytes) + MARGIN;
    char *first = device_copy->ranges[0].host,
         *first_end = device_copy->count ? first + device_copy->ranges[0].bytes : NULL;
    if (device_copy->count && (joins || (start < first_end && first < end))) {
        start = start < first ? start : first;
        end = end > first_end ? end : first_end;
        device_copy->count = 0;
    }
    device_copy->ranges[device_copy->count].host = start;
    device_copy->ranges[device_copy->count++].bytes = (size_t)(end - start);
}

static void copy_range(const struct device_copy *device_copy, int i, bool to_device)
{
    am_tensor host = am_vector(device_copy->ranges[i].host, device_copy->ranges[i].bytes, AM_U8),
              there = host;
    there.data = device_copy->ranges[i].memory + device_copy->ranges[i].skew;
    there.device = device_copy->device;
    CHECK_OK(to_device ? am_tensor_copy(&host, &there) : am_tensor_copy(&there, &host));
}

static void point_at_device(const struct device_copy *device_copy, am_tensor *tensor)
{
    char *data = tensor->data;
    tensor->device = tensor->dtype ? device_copy->device : tensor->device;
    for (int i = 0; i < device_copy->count; i++)
        if ((uintptr_t)data - (uintptr_t)device_copy->ranges[i].host < device_copy->ranges[i].bytes)
            tensor->data = device_copy->ranges[i].memory + device_copy->ranges[i].skew +
                           (data - device_copy->ranges[i].host);
}

static void point_parts_at_device(struct device_copy *device_copy)
{
    am_parts *parts = &device_copy->parts;
    *parts = *device_copy->call.parts;
    device_copy->part_data = allocate(parts->held.length * sizeof(void *));
    for (size_t i = 0; i < parts->held.length; i++) {
        am_tensor part = {.data = (void *)parts->data[i]};
        point_at_device(device_copy, &part);
        device_copy->part_data[i] = part.data;
    }
    parts->data = device_copy->part_data;
    device_copy->call.parts = parts;
}

const am_call *device_copy_open(struct device_copy *device_copy, int rank, const am_call *call)
{
    *device_copy = (struct device_copy){.call = *call};
    if (!test_device || (device_copy->device = test_device->of_rank(rank)).kind == AM_DEVICE_CPU)
        return &device_copy->call;
    am_tensor input = call->in;
    size_t inputs = call->parts ? call->parts->held.length : 1;
    for (size_t i = 0; i < inputs; i++) {
        input.data = call->parts ? (void *)call->parts->data[i] : input.data;
        take_in(device_copy, &input, true);
    }
    take_in(device_copy, &call->out, false);
    for (int i = 0; i < device_copy->count; i++) {
        device_copy->ranges[i].skew = (uintptr_t)device_copy->ranges[i].host % ALIGNMENT;
        device_copy->ranges[i].memory = test_device->allocate(
            device_copy->device, device_copy->ranges[i].skew + device_copy->ranges[i].bytes);
        copy_range(device_copy, i, true);
    }
    point_at_device(device_copy, &device_copy->call.in);
    point_at_device(device_copy, &device_copy->call.out);
    if (call->parts)
        point_parts_at_device(device_copy);
    return &device_copy->call;
}

void device_copy_close(struct device_copy *device_copy)
{
    free(device_copy->part_data);
    for (int i = 0; i < device_copy->count; i++) {
        copy_range(device_copy, i, false);
        test_device->release(device_copy->device, device_copy->ranges[i].memory,
                             device_copy->ranges[i].skew + device_copy->ranges[i].bytes);
    }
}

void check_spec_on_device(am_comm *comm, const struct call_spec *spec)
{
    struct contiguous_case test;
    struct device_copy device_copy;
    contiguous_prepare(&test, comm, spec);
    CHECK_OK(am_run(comm, device_copy_open(&device_copy, am_rank(comm), &test.call)));
    device_copy_close(&device_copy);
    contiguous_verify(&test);
}
