/* Devices that have only a driver. The sweeps of coll/ run on this one too, as device/tensors and
 * device/ragged. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/device.h"
#include "support/job.h"

enum { LONG = 700001 }; /* floats: several staging buffers */

static am_tensor on_device(int rank, size_t count, am_dtype dtype)
{
    am_device device = test_device->of_rank(rank);
    am_tensor tensor =
        am_vector(test_device->allocate(device, count * am_dtype_size(dtype)), count, dtype);
    tensor.device = device;
    return tensor;
}

static void release(const am_tensor *tensor)
{
    test_device->release(tensor->device, tensor->data, 0);
}

static void long_calls_mix_devices_and_hosts(struct rank *self)
{
    CHECK_OK(am_comm_bind(self->comm, test_device->of_rank(self->index)));
    CHECK_TEXT(am_comm_backend(self->comm), "staging");
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec spec = plain_spec(kind, SLOW_BUILD ? LONG / 8 : LONG);
        check_spec_on_device(self->comm, &spec);
    }
    CHECK_STATUS(am_comm_bind(self->comm, (am_device){0}), AM_ERR_ARGUMENT);
}

/* No rank may succeed with what a failed copy left behind. */
static void a_failing_device_is_named(struct rank *self)
{
    am_kind kind = self->round % 2 ? AM_ALL_GATHER : AM_ALL_REDUCE;
    struct call_spec spec = plain_spec(kind, self->round < 2 ? 3 : 100000);
    struct contiguous_case test;
    struct device_copy device_copy;
    contiguous_prepare(&test, self->comm, &spec);
    device_copy_open(&device_copy, self->index, &test.call);
    if (self->index == 1)
        hidden_device_fail_after(self->round < 2 ? 0 : self->round / 2 - 1);
    CHECK_STATUS(am_run(self->comm, &device_copy.call), AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "on rank 1, hidden device 1: it is on fire");
    device_copy_close(&device_copy);
    contiguous_verify_failed(&test);
}

static void a_failing_sender_sends_nothing(struct rank *self)
{
    am_tensor data = on_device(self->index, self->round ? LONG : 3, AM_F32);
    hidden_device_fail_after(self->index ? 0 : -1);
    CHECK_STATUS(am_run(self->comm, CALL(self->index ? AM_SEND : AM_RECV, .in = data, .out = data,
                                         .peer = !self->index)),
                 AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "on fire");
    release(&data);
}

/* The receive has every other float of its buffer, and the message ends within a row. */
static void a_shorter_message_leaves_the_rest_alone(struct rank *self)
{
    size_t count = self->round ? LONG / 8 : 7, columns = 5, rows = count / columns + 3;
    size_t floats = 2 * rows * columns;
    float *values = allocate(floats * sizeof *values);
    for (size_t i = 0; i < floats; i++)
        values[i] = self->index ? (float)i : -1;
    am_tensor there = on_device(self->index, floats, AM_F32);
    am_tensor host = am_vector(values, floats, AM_F32), in = there;
    CHECK_OK(am_tensor_copy(&host, &there));
    in.shape[0] = count;
    am_tensor out = am_matrix(there.data, rows, columns, AM_F32);
    out.device = there.device;
    out.strides[0] = 2 * (ptrdiff_t)columns;
    out.strides[1] = 2;
    CHECK_OK(am_run(self->comm, CALL(self->index ? AM_SEND : AM_RECV, .in = in, .out = out,
                                     .peer = !self->index, .up_to = true)));
    CHECK_OK(am_tensor_copy(&there, &host));
    for (size_t i = 0; i < floats && self->index == 0; i++)
        CHECK_EQUAL(values[i], i % 2 || i / 2 >= count ? -1 : (long long)i / 2);
    release(&there);
    free(values);
}

static am_comm *_Atomic owner;
static _Atomic bool owner_returned;

static void abort_and_outlast_the_owner(void)
{
    if (!atomic_load(&owner_returned))
        am_comm_abort(atomic_load(&owner), "enough");
    for (double start = now(); !atomic_load(&owner_returned); pause_for(0.001))
        CHECK_BELOW(now() - start, 20);
}

/* Rank 0's input is host memory that a thread could read in place. Rank 1's device stalls. */
static void a_stalled_device_holds_up_no_other_thread(struct rank *self)
{
    am_tensor in = am_vector(allocate(sizeof(float) * LONG), LONG, AM_F32);
    am_tensor out = self->index ? on_device(1, LONG, AM_F32) : in;
    am_kind kind = self->round ? AM_ALL_REDUCE : self->index ? AM_RECV : AM_SEND;
    if (self->index == 0) {
        atomic_store(&owner, self->comm);
        atomic_store(&owner_returned, false);
    }
    harness_barrier(self);
    hidden_device_on_fence(self->index ? abort_and_outlast_the_owner : NULL);
    CHECK_STATUS(am_run(self->comm, CALL(kind, AM_SUM, in, out, .peer = !self->index)),
                 AM_ERR_ABORTED);
    atomic_store(&owner_returned, true);
    harness_barrier(self);
    if (self->index)
        release(&out);
    free(in.data);
}

struct arrival {
    am_tensor data;
    const int32_t *expected;
    size_t reports;
};

static am_status check_arrival(const am_progress *progress, void *context)
{
    struct arrival *arrival = context;
    int32_t held[10];
    am_tensor host = am_vector(held, 10, AM_I32);
    CHECK_OK(am_tensor_copy(&arrival->data, &host));
    CHECK_BYTES(held, arrival->expected, progress->elements * sizeof *held);
    arrival->reports++;
    return AM_OK;
}

static void weights_are_reported_once_on_the_device(struct rank *self)
{
    const int32_t weights[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    int32_t held[10] = {0};
    struct arrival arrival = {on_device(self->index, 10, AM_I32), weights, 0};
    am_tensor source = am_vector(weights, 10, AM_I32), host = am_vector(held, 10, AM_I32);
    if (self->index == 0)
        CHECK_OK(am_tensor_copy(&source, &arrival.data));
    CHECK_OK(am_broadcast_range(self->comm, &arrival.data, (am_range){3, 3}, 0, NULL));
    CHECK_OK(am_tensor_copy(&arrival.data, &host));
    CHECK(held[3] == 4 && held[5] == 6 && held[6] == (self->index ? 0 : 7));

    am_stats stats = {0};
    am_transfer transfer = {sizeof transfer,
                            arrival.data.data,
                            10,
                            AM_I32,
                            .device = arrival.data.device,
                            .plan = {10, 4, 3},
                            .verify = true,
                            .on_progress = check_arrival,
                            .context = &arrival,
                            .stats = &stats};
    CHECK_OK(am_broadcast_chunked(self->comm, &transfer));
    CHECK_EQUAL(arrival.reports, 5);
    CHECK_EQUAL(stats.bytes_received, self->index ? 7 * sizeof *weights : 0);
    release(&arrival.data);
}

static void only_device_ranks_have_device_counters(struct rank *self)
{
    am_trace *trace;
    struct call_spec spec = plain_spec(AM_BROADCAST, 25);
    CHECK_OK(am_trace_start(self->comm, 0));
    CHECK_OK(am_layer_begin(self->comm, "layer", 0, 0));
    check_spec_on_device(self->comm, &spec);
    CHECK_OK(am_layer_end(self->comm, 0));
    CHECK_OK(am_trace_take(self->comm, &trace));
    const am_trace_row *row = am_trace_get_row(trace, 0, 1);
    CHECK_EQUAL(row->device_counter_count, 3);
    CHECK_TEXT(row->device_counters[2].name, "staged_bytes");
    CHECK_EQUAL(row->device_counters[2].value, 100);
    CHECK(!am_trace_get_row(trace, 0, 2)->device_counters);
    am_trace_destroy(trace);
}

static void a_group_may_sit_on_several_kinds(void **state)
{
    (void)state;
    am_device devices[] = {test_device->of_rank(0), test_device->of_rank(1),
                           test_device->of_rank(2)};
    am_mesh mesh = {.tp = 3, .devices = devices};
    am_group *group;
    am_device_info info;
    CHECK_OK(am_group_create(&(am_group_config){.mesh = &mesh}, &group));
    CHECK_TEXT(am_group_backend(group), "staging");
    CHECK_OK(am_mesh_device(&mesh, 0, &info));
    CHECK(strcmp(info.name, "hidden") == 0 && info.compute_units == 7);
    am_group_destroy(group);
}

static void what_is_not_there_is_refused(void **state)
{
    (void)state;
    am_device_info info;
    am_comm *comm;
    CHECK_STATUS(am_device_describe((am_device){test_device->of_rank(0).kind, 64}, &info),
                 AM_ERR_DEVICE);
    CHECK_SAYS(NULL, "hidden device 64: there are only 64");
    CHECK_STATUS(am_device_describe((am_device){AM_DEVICE_KINDS - 1, 0}, &info), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_driver_register(&(am_driver){.name = "idle"}, &info.device.kind),
                 AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_init(&(am_options){.size = 1, .device_mode = "fast"}, &comm),
                 AM_ERR_ARGUMENT);
    CHECK_OK(am_comm_init(&(am_options){.size = 1, .device_mode = " NCCL, Inexact\r\n"}, &comm));
    CHECK_STATUS(am_comm_bind(comm, test_device->of_rank(0)), AM_ERR_DEVICE);
    CHECK_SAYS(comm, "all on CUDA");
    am_comm_destroy(comm);
}

int main(void)
{
    hidden_device_register();
    const struct CMUnitTest tests[] = {
        ON_BOTH(long_calls_mix_devices_and_hosts, .sizes = {3}),
        ON_BOTH(a_failing_device_is_named, .sizes = {3}, .rounds = 6, .options.chunk_bytes = 4096),
        ON_BOTH(a_failing_sender_sends_nothing, .sizes = {2}, .rounds = 2),
        ON_BOTH(a_shorter_message_leaves_the_rest_alone, .sizes = {2}, .rounds = 2),
        ON_THREADS(a_stalled_device_holds_up_no_other_thread, .sizes = {2}, .rounds = 2,
                   .options.chunk_bytes = 4096),
        ON_BOTH(weights_are_reported_once_on_the_device, .sizes = {2}),
        ON_THREADS(only_device_ranks_have_device_counters, .sizes = {3}),
        cmocka_unit_test(a_group_may_sit_on_several_kinds),
        cmocka_unit_test(what_is_not_there_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
