/* For the tests of bound communicators: float vectors on a GPU, streams and graphs. */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/gpu.h"
#include "support/job.h"

static inline am_device bind_gpu(struct rank *self)
{
    am_device device = test_device->of_rank(self->index);
    CHECK_OK(am_comm_bind(self->comm, device));
    return device;
}

static inline void need_backend(const struct rank *self, const char *name)
{
    const char *backend = am_comm_backend(self->comm);
    if (name ? strcmp(backend, name) != 0 : strcmp(backend, "staging") == 0)
        skip_because("these GPUs have another backend");
}

static inline am_tensor filled(am_device device, size_t count, float value)
{
    am_tensor there = am_vector(test_device->allocate(device, count * sizeof value), count, AM_F32);
    am_tensor host = {&value, AM_F32, 1, .repeated = true, .shape = {count}};
    there.device = device;
    CHECK_OK(am_tensor_copy(&host, &there));
    return there;
}

static inline void check_and_free(am_tensor there, float expected)
{
    float *values = allocate(there.shape[0] * sizeof *values);
    am_tensor host = am_vector(values, there.shape[0], AM_F32);
    CHECK_OK(am_tensor_copy(&there, &host));
    for (size_t i = 0; i < there.shape[0]; i++)
        CHECK(values[i] == expected);
    free(values);
    CHECK_CUDA(cudaFree(there.data));
}

/* For cudaLaunchHostFunc. */
static inline void hold(void *gate)
{
    while (!atomic_load((_Atomic bool *)gate))
        pause_for(1e-3);
}

static inline cudaStream_t create_stream(void)
{
    cudaStream_t stream;
    CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static inline void begin_capture(cudaStream_t stream)
{
    CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

static inline cudaGraphExec_t end_capture(cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&instance, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    return instance;
}
