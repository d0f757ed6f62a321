/* Deaths and deadlines while NCCL's kernels wait, on real GPUs or on the test doubles. */
#include <signal.h>

#include "cuda/tensors.h"

static _Atomic bool gate;

/* Rank 1's GPU does not get to the call. The others' must be freed, with no further call made.
 * NCCL's abort on rank 1 waits for its stream, which must not keep it from destroying. */
static void stall(struct rank *self, bool dies, bool replays)
{
    am_tensor data = filled(bind_gpu(self), 1000, 1);
    need_backend(self, "nccl");
    cudaStream_t stream = create_stream();
    am_call call = *CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream);
    CHECK_OK(am_run(self->comm, &call)); /* NCCL connects */
    CHECK_CUDA(cudaStreamSynchronize(stream));
    harness_barrier(self);
    call.timeout = dies ? AM_FOREVER : 0.3;
    if (self->index == 1)
        CHECK_CUDA(cudaLaunchHostFunc(stream, hold, &gate));
    if (replays)
        begin_capture(stream);
    CHECK_OK(am_run(self->comm, &call));
    cudaGraphExec_t graph = replays ? end_capture(stream) : NULL;
    if (replays)
        CHECK_CUDA(cudaGraphLaunch(graph, stream));
    harness_barrier(self);
    if (self->index == 1 && dies) {
        become_victim_of_signal(self, SIGKILL, 0);
        hold(&gate);
    }
    if (self->index != 1) {
        CHECK_CUDA(cudaStreamSynchronize(stream));
        CHECK_STATUS(am_comm_check(self->comm), dies ? AM_ERR_DEAD : AM_ERR_TIMEOUT);
        CHECK_SAYS(self->comm, "%s", dies ? "rank 1" : "waited 0.3 s for the devices");
    }
    if (replays)
        CHECK_CUDA(cudaGraphExecDestroy(graph));
    harness_barrier(self);
    leave(self);
    gate = true;
}

static void a_death_frees_the_streams(struct rank *self)
{
    stall(self, true, self->round);
}

static void a_deadline_frees_the_streams(struct rank *self)
{
    stall(self, false, self->round);
}

static void a_timeout_does_not_count_the_time_before_its_call(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 1000, 1);
    need_backend(self, NULL);
    cudaStream_t stream = create_stream();
    am_call call = *CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream, .timeout = 60);
    CHECK_CUDA(cudaLaunchHostFunc(stream, hold, &gate));
    CHECK_OK(am_run(self->comm, &call));
    pause_for(1.6);
    call.timeout = 1;
    CHECK_OK(am_run(self->comm, &call));
    pause_for(0.1);
    gate = true;
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_OK(am_comm_check(self->comm));
    check_and_free(data, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(a_death_frees_the_streams, .sizes = {2}, .rounds = 2),
        ON_PROCESSES(a_deadline_frees_the_streams, .sizes = {2}, .rounds = 2),
        ON_PROCESSES(a_timeout_does_not_count_the_time_before_its_call, .sizes = {1}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
