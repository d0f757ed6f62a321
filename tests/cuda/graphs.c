/* Calls that are captured in CUDA graphs, on real GPUs or on the test doubles. */
#include "cuda/tensors.h"
#include "support/oracle.h"

/* A one-shot, a pipeline and a posted call, in one graph. Each replay has new inputs. */
static void replays_have_the_oracles_bits(struct rank *self)
{
    static const size_t counts[] = {1000, 150001, 3};
    am_device device = bind_gpu(self);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream();
    am_tensor data[COUNT(counts)];
    for (int i = 0; i < COUNT(counts); i++) {
        data[i] = filled(device, counts[i], 0);
        data[i].dtype = AM_BF16;
    }
    begin_capture(stream);
    am_request *request =
        post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data[2], data[2], .stream = stream));
    for (int i = 0; i < 2; i++)
        CHECK_OK(
            am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data[i], data[i], .stream = stream)));
    CHECK_OK(am_wait(request));
    pause_for(0.05); /* the watcher must not spoil it */
    cudaGraphExec_t graph = end_capture(stream);

    uint16_t *values = allocate(2 * counts[1] * sizeof *values), *expected = values + counts[1];
    for (uint64_t seed = 0; seed < 3; seed++) {
        for (int i = 0; i < COUNT(counts); i++) {
            am_tensor host = am_vector(values, counts[i], AM_BF16);
            fill_input(values, counts[i], AM_BF16, AM_SUM, seed, self->index);
            CHECK_OK(am_tensor_copy(&host, &data[i]));
        }
        CHECK_CUDA(cudaGraphLaunch(graph, stream));
        CHECK_CUDA(cudaStreamSynchronize(stream));
        for (int i = 0; i < COUNT(counts); i++) {
            am_tensor host = am_vector(values, counts[i], AM_BF16);
            reduce_inputs(expected, counts[i], AM_BF16, AM_SUM, seed, self->size);
            CHECK_OK(am_tensor_copy(&data[i], &host));
            CHECK_BYTES(values, expected, counts[i] * sizeof *values);
        }
    }
    CHECK_CUDA(cudaGraphExecDestroy(graph));
    free(values);
}

static void check_open(void *gate)
{
    if (!*(_Atomic bool *)gate)
        abort();
}

/* They share the scratch memory, so the later call must wait although its stream is free. */
static void a_call_waits_for_a_replay_on_another_stream(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream(), other = create_stream();
    am_tensor data = filled(device, 1000, (float)self->index + 1);
    _Atomic bool gate = false;
    CHECK_OK(am_run(self->comm,
                    CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = other))); /* NCCL connects */
    begin_capture(stream);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_PROD, data, data, .stream = stream)));
    if (self->size == 2)
        CHECK_OK(am_run(self->comm, CALL(self->index ? AM_RECV : AM_SEND, .in = data, .out = data,
                                         .peer = !self->index, .stream = stream)));
    cudaGraphExec_t graph = end_capture(stream);
    CHECK_CUDA(cudaStreamSynchronize(other));
    harness_barrier(self);
    CHECK_CUDA(cudaLaunchHostFunc(stream, hold, &gate));
    CHECK_CUDA(cudaGraphLaunch(graph, stream));
    CHECK_OK(am_run(self->comm,
                    CALL(AM_ALL_REDUCE, AM_SCALED_SUM, data, data, .factor = 5, .stream = other)));
    CHECK_CUDA(cudaLaunchHostFunc(other, check_open, &gate));
    pause_for(0.05);
    gate = true;
    CHECK_CUDA(cudaStreamSynchronize(other));
    CHECK_CUDA(cudaGraphExecDestroy(graph));
    check_and_free(data, self->size == 2 ? 90 : 5);
}

/* The library does not see a replay, so the posted call must be with NCCL before it. */
static void a_replay_does_not_pass_a_posted_call(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream();
    am_tensor replayed = filled(device, 100, 1), posted = filled(device, 100, 100);
    begin_capture(stream);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, replayed, replayed, .stream = stream)));
    cudaGraphExec_t graph = end_capture(stream);
    pause_for(0.05 * self->index);
    am_request *request =
        post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, posted, posted, .stream = stream));
    pause_for(0.05 * self->index);
    CHECK_CUDA(cudaGraphLaunch(graph, stream));
    CHECK_OK(am_wait(request));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_CUDA(cudaGraphExecDestroy(graph));
    check_and_free(replayed, 2);
    check_and_free(posted, 200);
}

/* The receive is staged, and its sender replays only once it has been received. */
static void a_receive_on_its_own_stream_passes_a_replay(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream();
    am_tensor data = filled(device, 100, 1), message = filled(device, 1 << 20, (float)self->index);
    begin_capture(stream);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream)));
    cudaGraphExec_t graph = end_capture(stream);
    am_request *request =
        post(self->comm, CALL(self->index ? AM_SEND : AM_RECV, .in = message, .out = message,
                              .peer = !self->index, .stream = create_stream()));
    if (self->index == 0)
        CHECK_CUDA(cudaGraphLaunch(graph, stream));
    CHECK_OK(am_wait(request));
    if (self->index == 1)
        CHECK_CUDA(cudaGraphLaunch(graph, stream));
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_CUDA(cudaGraphExecDestroy(graph));
    check_and_free(data, 2);
    check_and_free(message, 1);
}

static void a_spoilt_capture_fails_only_the_call(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 4, 1);
    cudaStream_t stream = create_stream();
    cudaGraph_t graph;
    begin_capture(stream);
    CHECK(cudaStreamSynchronize(stream) != cudaSuccess);
    CHECK_STATUS(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream)),
                 AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "capture has been invalidated");
    CHECK_EQUAL(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
    check_usable(self->comm);
    check_and_free(data, 1);
}

static void ranks_are_compared_at_capture(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 4, 1);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream();
    bool captures = self->index || self->round;
    data.shape[0] -= self->index && self->round;
    if (captures)
        begin_capture(stream);
    CHECK_STATUS(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream)),
                 AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 1 passed %s",
               self->round ? "3 x f32" : "tensors on its bound device, to be captured");
    if (captures)
        CHECK_CUDA(cudaGraphExecDestroy(end_capture(stream)));
}

static void other_backends_refuse_and_spoil_nothing(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 4, 1);
    cudaStream_t stream = create_stream();
    begin_capture(stream);
    CHECK_STATUS(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream)),
                 AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "being captured");
    CHECK_CUDA(cudaGraphExecDestroy(end_capture(stream)));
    check_usable(self->comm);
    check_and_free(data, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(replays_have_the_oracles_bits, .sizes = {2}, .options.chunk_bytes = 32768),
        ON_PROCESSES(replays_have_the_oracles_bits, .sizes = {3}),
        ON_PROCESSES(a_call_waits_for_a_replay_on_another_stream, .sizes = {1, 2}),
        ON_PROCESSES(a_replay_does_not_pass_a_posted_call, .sizes = {2}),
        ON_PROCESSES(a_receive_on_its_own_stream_passes_a_replay, .sizes = {2}),
        ON_PROCESSES(a_spoilt_capture_fails_only_the_call, .sizes = {2}),
        ON_PROCESSES(ranks_are_compared_at_capture, .sizes = {2}, .rounds = 2),
        ON_PROCESSES(other_backends_refuse_and_spoil_nothing, .sizes = {2},
                     .options.device_mode = "staging"),
        ON_PROCESSES(other_backends_refuse_and_spoil_nothing, .sizes = {2},
                     .options.device_mode = "peer,staging"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
