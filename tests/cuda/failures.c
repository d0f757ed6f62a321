/* What only the test doubles can bring about. */
#include <cuda.h>
#include <signal.h>
#include <unistd.h>

#include "cuda/fake.h"
#include "cuda/tensors.h"

static void on_one_gpu(struct rank *self)
{
    (void)self;
    setenv("FAKE_GPUS", "1", 1);
}

static void on_own_gpus(struct rank *self)
{
    (void)self;
    setenv("FAKE_GPUS", "4", 1);
}

static const struct {
    const char *gpus, *setting, *mode, *backend;
} choices[] = {
    {"1", "FAKE_NOTHING", NULL, "peer"},
    {"4", "FAKE_NOTHING", NULL, "nccl"},
    {"4", "FAKE_NCCL_REFUSES", NULL, "peer"},
    {"4", "FAKE_NOTHING", "peer", "peer"},
    {"4", "FAKE_NOTHING", "staging", "staging"},
    {"4", "FAKE_NO_PEER_ACCESS", "auto", "nccl"},
    {"2", "FAKE_NO_PEER_ACCESS", NULL, "staging"},
    {"1", "FAKE_NOTHING", "nccl", NULL},
    {"2", "FAKE_PEER_TRAFFIC_IS_LOST", NULL, "staging"},
};

static void set_the_scene(struct rank *self)
{
    setenv("FAKE_GPUS", choices[self->round].gpus, 1);
    setenv(choices[self->round].setting, "1", 1);
    self->options.device_mode = choices[self->round].mode;
}

static void the_best_backend_is_chosen(struct rank *self)
{
    const char *backend = choices[self->round].backend;
    CHECK_STATUS(am_comm_bind(self->comm, test_device->of_rank(self->index)),
                 backend ? AM_OK : AM_ERR_DEVICE);
    if (!backend) {
        CHECK_SAYS(self->comm, "NCCL refuses two ranks on one GPU");
        return;
    }
    CHECK_TEXT(am_comm_backend(self->comm), backend);
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 10000);
    check_spec_on_device(self->comm, &spec);
}

static void block_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        pause();
}

/* A send to a host waits for the stream, with the communicator locked, while a call is handed on.
 */
static void a_death_releases_a_staged_send(struct rank *self)
{
    float on_host[1000];
    am_device device = test_device->of_rank(self->index);
    am_tensor data = {test_device->allocate(device, 4000), AM_F32, 1, .shape = {1000},
                      .device = device};
    am_tensor other = data;
    other.data = test_device->allocate(device, 4000);
    CHECK_OK(am_comm_bind(self->comm, device));
    if (self->index == 1)
        CHECK_CUDA(cudaLaunchHostFunc(NULL, block_for_ever, NULL));
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data)));
    pause_for(0.2 * self->index);
    post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, other, other));
    if (self->index == 1) {
        post(self->comm, CALL(AM_RECV, .out = am_vector(on_host, 1000, AM_F32)));
        pause_for(0.3);
        become_victim_of_signal(self, SIGKILL, 0);
        block_for_ever(NULL);
    }
    am_run(self->comm, CALL(AM_SEND, .in = data, .peer = 1));
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
}

static void one_refusal_sends_all_to_the_next_back_end(struct rank *self)
{
    if (self->index == 1)
        setenv("FAKE_NCCL_REFUSES", "1", 1);
    CHECK_OK(am_comm_bind(self->comm, test_device->of_rank(self->index)));
    CHECK_TEXT(am_comm_backend(self->comm), "peer");
}

/* Round by round, each call that rank 1 makes to CUDA or NCCL fails. Then all hear of it, or go
 * another way; but no wrong result passes, and nobody hangs. */
static void every_status_is_checked(struct rank *self)
{
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 300);
    struct contiguous_case test;
    struct device_copy device_copy;
    contiguous_prepare(&test, self->comm, &spec);
    device_copy_open(&device_copy, self->index, &test.call);
    fake_fail_after(self->index ? self->round : -1);
    am_status status = am_comm_bind(self->comm, device_copy.device);
    if (status == AM_OK)
        status = am_run(self->comm, &device_copy.call);
    fake_fail_after(-1);
    describe("call %d", self->round);
    device_copy_close(&device_copy);
    harness_barrier(self);
    status = status == AM_OK ? am_comm_check(self->comm) : status;
    if (status == AM_OK) {
        contiguous_verify(&test);
        return;
    }
    CHECK_STATUS(status, AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "a made-up failure");
    contiguous_verify_failed(&test);
}

/* Whichever call fails, the stream must not finish while a second one still reduces. */
static void a_failed_pipeline_ends_with_its_stream(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 100000, 1);
    setenv("FAKE_SLOW_REDUCTIONS", "1", 1);
    fake_fail_after(self->index ? self->round : -1);
    am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data));
    fake_fail_after(-1);
    CHECK_CUDA(cudaStreamSynchronize(NULL));
    describe("call %d", self->round);
    CHECK_EQUAL(fake_count("unfinished reductions"), 0);
}

static void the_per_thread_stream_is_refused(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 1, 1);
    CHECK_STATUS(
        am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = cudaStreamPerThread)),
        AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "cudaStreamPerThread");
    check_usable(self->comm);
}

static void an_old_gpu_makes_all_stage(struct rank *self)
{
    if (self->index == 1)
        setenv("FAKE_OLD_GPU", "1", 1);
    am_tensor data = filled(bind_gpu(self), 100, 1);
    CHECK_TEXT(am_comm_backend(self->comm), "staging");
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data)));
    check_and_free(data, 2);
}

static void peer_access_stays_on_one_host(struct rank *self)
{
    CHECK_STATUS(am_comm_bind(self->comm, test_device->of_rank(self->index)), AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "peer access needs all ranks on one host");
}

static void a_refused_bind_leaves_no_listener(struct rank *self)
{
    bind_gpu(self);
    CHECK_TEXT(am_comm_backend(self->comm), "peer");
    CHECK_EQUAL(fake_count("listeners"), 0);
}

static void a_deadline_frees_a_call_inside_nccl(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 100, 1);
    setenv("FAKE_NCCL_HANGS", "1", 1);
    CHECK_STATUS(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .timeout = 0.3)),
                 AM_ERR_TIMEOUT);
    CHECK_SAYS(self->comm, "waited 0.3 s for the devices");
}

static void a_destroy_does_not_wait_for_a_late_rank(struct rank *self)
{
    bind_gpu(self);
    if (self->index == 0)
        leave(self);
    harness_barrier(self);
    CHECK_EQUAL(fake_count("ncclCommInitRank"), 1);
}

/* In these calls, some ranks have nothing to send or to receive. */
static void nccl_may_be_told_not_to_block(struct rank *self)
{
    setenv("NCCL_COMM_BLOCKING", "0", 1);
    am_tensor data = filled(bind_gpu(self), 1, 1), none = data;
    none.shape[0] = 0;
    CHECK_OK(am_run(self->comm, CALL(AM_REDUCE, AM_SUM, data, data)));
    CHECK_OK(am_run(self->comm, CALL(AM_REDUCE_SCATTER, AM_SUM, data, self->index ? none : data)));
    CHECK_OK(am_run(self->comm, CALL(AM_BROADCAST, .in = none, .out = none)));
    CHECK(fake_count("threads") > 0);
    check_and_free(data, self->index ? 1 : 5);
}

static void calls_make_no_context_on_another_gpu(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 100, 1);
    CHECK_EQUAL(cuCtxSetCurrent(NULL), CUDA_SUCCESS);
    CHECK_OK(am_wait(post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data))));
    leave(self);
    CHECK_EQUAL(fake_count("contexts"), 1);
}

static void ranks_of_a_group_that_share_gpus_avoid_nccl(struct rank *self)
{
    am_device devices[4];
    am_group *group;
    for (int rank = 0; rank < 4; rank++)
        devices[rank] = test_device->of_rank(self->index + rank % 2);
    am_mesh mesh = {.tp = 2, .pp = 2, .devices = devices};
    CHECK_OK(am_group_create(&(am_group_config){.mesh = &mesh}, &group));
    CHECK_EQUAL(fake_count("ncclCommInitRank"), 0);
    am_group_destroy(group);
}

static void no_gpu_is_a_clear_error(struct rank *self)
{
    setenv("FAKE_GPUS", "0", 1);
    CHECK_STATUS(am_comm_bind(self->comm, (am_device){AM_DEVICE_CUDA, 0}), AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "no CUDA-capable device is detected");
    check_usable(self->comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(the_best_backend_is_chosen, .sizes = {3}, .rounds = COUNT(choices),
                .options.chunk_bytes = 4096, .configure = set_the_scene),
        ON_PROCESSES(every_status_is_checked, .sizes = {2}, .rounds = 60,
                     .options.chunk_bytes = 4096, .configure = on_one_gpu),
        ON_PROCESSES(every_status_is_checked, .sizes = {2}, .rounds = 60,
                     .options.chunk_bytes = 4096, .configure = on_own_gpus),
        ON_PROCESSES(a_failed_pipeline_ends_with_its_stream, .sizes = {2}, .rounds = 24,
                     .options.chunk_bytes = 1 << 17, .configure = on_own_gpus),
        ON_PROCESSES(a_death_releases_a_staged_send, .rounds = 2, .sizes = {2},
                     .configure = on_own_gpus),
        ON_PROCESSES(one_refusal_sends_all_to_the_next_back_end, .sizes = {3},
                     .configure = on_own_gpus),
        ON_THREADS(the_per_thread_stream_is_refused, .sizes = {2}, .configure = on_one_gpu),
        ON_PROCESSES(an_old_gpu_makes_all_stage, .sizes = {2}, .configure = on_own_gpus),
        ON_HOSTS(peer_access_stays_on_one_host, "01", .options.device_mode = "peer"),
        ON_PROCESSES(a_refused_bind_leaves_no_listener, .sizes = {2}, .configure = on_one_gpu),
        ON_PROCESSES(a_deadline_frees_a_call_inside_nccl, .sizes = {2}, .configure = on_own_gpus),
        ON_PROCESSES(a_destroy_does_not_wait_for_a_late_rank, .sizes = {2},
                     .configure = on_own_gpus),
        ON_PROCESSES(nccl_may_be_told_not_to_block, .sizes = {3}, .configure = on_own_gpus),
        ON_PROCESSES(calls_make_no_context_on_another_gpu, .sizes = {2}, .configure = on_own_gpus),
        ON_PROCESSES(ranks_of_a_group_that_share_gpus_avoid_nccl, .sizes = {1},
                     .configure = on_own_gpus),
        ON_PROCESSES(no_gpu_is_a_clear_error, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
