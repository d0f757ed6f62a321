/* Bound communicators, on real GPUs or on the test doubles. */
#include "cuda/tensors.h"
#include "support/oracle.h"

/* The sweeps' views are seldom aligned, so this is what takes the 16-byte loads. */
static void aligned_buffers_have_the_oracles_bits(struct rank *self)
{
    enum { ELEMENTS = 1003, MARGIN = 256 };
    bind_gpu(self);
    char *memory = aligned_alloc(MARGIN, 3 * MARGIN + ELEMENTS * 8 / MARGIN * MARGIN),
         *data = memory + MARGIN;
    char expected[ELEMENTS * 8];
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL; dtype++) {
        for (am_op op = AM_SUM; op <= AM_MAXIMUM; op++) {
            if (!oracle_defined(dtype, op))
                continue;
            struct device_copy device_copy;
            am_tensor vector = am_vector(data, ELEMENTS, dtype);
            describe("%s of %s", am_op_name(op), am_dtype_name(dtype));
            fill_input(data, ELEMENTS, dtype, op, dtype, self->index);
            reduce_inputs(expected, ELEMENTS, dtype, op, dtype, self->size);
            CHECK_OK(am_run(self->comm, device_copy_open(&device_copy, self->index,
                                                         CALL(AM_ALL_REDUCE, op, vector, vector,
                                                              .factor = factor_of(self->index)))));
            device_copy_close(&device_copy);
            CHECK_BYTES(data, expected, am_tensor_bytes(&vector));
        }
    }
    free(memory);
}

/* A GPU converts these with its own instructions, which the test doubles cannot check. */
static void every_narrow_float_has_the_oracles_bits(struct rank *self)
{
    enum { PATTERNS = 1 << 16 };
    static const am_dtype dtypes[] = {AM_F8_E4M3, AM_F8_E5M2, AM_F16, AM_BF16};
    static const am_op ops[] = {AM_SUM, AM_MEAN, AM_PROD, AM_MIN};
    am_device device = bind_gpu(self);
    uint16_t *parts = allocate(4 * PATTERNS * sizeof *parts), *expected = parts + 2 * PATTERNS,
             *got = parts + 3 * PATTERNS;
    char *memory = test_device->allocate(device, PATTERNS * sizeof *parts);
    for (unsigned i = 0; i < PATTERNS; i++) { /* as bytes, these make every pair */
        parts[i] = (uint16_t)i;
        parts[PATTERNS + i] = (uint16_t)(i << 8 | i >> 8);
    }
    for (int turn = 0; turn < COUNT(dtypes) * COUNT(ops); turn++) {
        am_dtype dtype = dtypes[turn / COUNT(ops)];
        am_op op = ops[turn % COUNT(ops)];
        size_t count = PATTERNS * sizeof *parts / am_dtype_size(dtype);
        am_tensor own = am_vector(parts + self->index * PATTERNS, count, dtype),
                  result = am_vector(got, count, dtype), there = am_vector(memory, count, dtype);
        there.device = device;
        describe("%s of %s", am_op_name(op), am_dtype_name(dtype));
        oracle_reduce((const void *[]){parts, parts + PATTERNS}, NULL, 2, expected, count, dtype,
                      op);
        CHECK_OK(am_tensor_copy(&own, &there));
        CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, op, there, there)));
        CHECK_OK(am_tensor_copy(&there, &result));
        CHECK_BYTES(got, expected, PATTERNS * sizeof *got);
    }
    CHECK_CUDA(cudaFree(memory));
    free(parts);
}

/* Above the size of a one-shot. Where ranks differ in their views, none can use the pipeline. */
static void long_reductions_have_the_oracles_bits(struct rank *self)
{
    enum { ELEMENTS = 70002 };
    static const am_kind kinds[] = {AM_ALL_REDUCE, AM_REDUCE_SCATTER, AM_REDUCE};
    bind_gpu(self);
    float *memory = allocate((2 * ELEMENTS + 32) * sizeof *memory), *data = memory + 16;
    float *own = allocate(ELEMENTS * sizeof *own), *sums = allocate(ELEMENTS * sizeof *sums);
    fill_input(own, ELEMENTS, AM_F32, AM_SUM, 1, self->index);
    reduce_inputs(sums, ELEMENTS, AM_F32, AM_SUM, 1, self->size);
    for (int turn = 0; turn < 2 * COUNT(kinds); turn++) {
        am_kind kind = kinds[turn / 2];
        size_t stride = 1 + (turn % 2 && self->index == 1);
        size_t length = ELEMENTS / (kind == AM_REDUCE_SCATTER ? (size_t)self->size : 1);
        size_t first = kind == AM_REDUCE_SCATTER ? (size_t)self->index * length : 0;
        am_tensor in = {data, AM_F32, 1, .shape = {ELEMENTS}, .strides = {(ptrdiff_t)stride}},
                  out = in;
        out.data = data + first * stride;
        out.shape[0] = length;
        for (size_t i = 0; i < ELEMENTS; i++)
            data[i * stride] = own[i];
        struct device_copy device_copy;
        describe("%s with stride %zu", am_kind_name(kind), stride);
        CHECK_OK(am_run(self->comm,
                        device_copy_open(&device_copy, self->index, CALL(kind, AM_SUM, in, out))));
        device_copy_close(&device_copy);
        for (size_t i = first; i < first + length && (kind != AM_REDUCE || !self->index); i++)
            CHECK_BYTES(&data[i * stride], &sums[i], sizeof *sums);
    }
    free(memory);
    free(own);
    free(sums);
}

static void calls_may_be_longer_than_the_scratch(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 5 << 20, (float)self->index + 1);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data)));
    check_and_free(data, 3);
}

static void calls_wait_for_no_gpu_and_keep_the_streams_order(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, NULL);
    am_tensor data = filled(device, 1000, 0), later = filled(device, 1000, 1);
    _Atomic bool gate = false;
    cudaStream_t stream = create_stream();
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data))); /* NCCL connects */
    CHECK_CUDA(cudaStreamSynchronize(NULL));
    harness_barrier(self);
    CHECK_CUDA(cudaLaunchHostFunc(stream, hold, &gate));
    CHECK_CUDA(cudaMemcpyAsync(data.data, later.data, 4000, cudaMemcpyDeviceToDevice, stream));
    for (int i = 0; i < 3; i++)
        CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data, .stream = stream)));
    CHECK_TEXT(last_stats(self->comm).link, am_comm_backend(self->comm));
    CHECK_CUDA(cudaMemcpyAsync(later.data, data.data, 4000, cudaMemcpyDeviceToDevice, stream));
    harness_barrier(self);
    gate = true;
    CHECK_CUDA(cudaStreamSynchronize(stream));
    CHECK_CUDA(cudaStreamDestroy(stream));
    check_and_free(later, 27);
    check_and_free(data, 27);
}

/* All send first, around a ring, and take their messages in the other order. */
static void messages_cross_and_match_by_tag(struct rank *self)
{
    am_device device = bind_gpu(self);
    int next = (self->index + 1) % self->size,
        previous = (self->index + self->size - 1) % self->size;
    am_tensor sent[2], received[2];
    am_request *sends[2];
    for (int tag = 0; tag < 2; tag++) {
        sent[tag] = filled(device, 5000, (float)(10 * self->index + tag));
        received[tag] = filled(device, 5000, -1);
    }
    for (int tag = 0; tag < 2; tag++)
        sends[tag] = post(self->comm, CALL(AM_SEND, .in = sent[tag], .peer = next, .tag = tag));
    for (int tag = 1; tag >= 0; tag--) {
        am_stats stats = {0};
        CHECK_OK(am_run(self->comm, CALL(AM_RECV, .out = received[tag], .peer = AM_ANY_SOURCE,
                                         .tag = tag, .stats = &stats)));
        CHECK_EQUAL(stats.peer, previous);
        CHECK(strcmp(stats.link, "nccl") != 0 &&
              strcmp(stats.link, "peer") != 0); /* as it was posted */
    }
    CHECK_OK(am_wait_all(sends, 2));

    float on_host[5000];
    sends[0] = post(self->comm, CALL(AM_SEND, .in = sent[1], .peer = next));
    CHECK_OK(am_recv(self->comm, on_host, 5000, AM_F32, previous, 0));
    CHECK_OK(am_wait(sends[0]));
    CHECK(on_host[4999] == (float)(10 * previous + 1));
    for (int tag = 0; tag < 2; tag++) {
        check_and_free(received[tag], (float)(10 * previous + tag));
        check_and_free(sent[tag], (float)(10 * self->index + tag));
    }
}

/* Each rank but the first receives and passes on, between collectives. */
static void blocking_messages_stay_on_the_gpus(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, NULL);
    am_tensor data = filled(device, 5000, (float)self->index + 1), sum = filled(device, 10, 1);
    for (int turn = 0; turn < 3; turn++) {
        if (self->index)
            CHECK_OK(am_run(self->comm, CALL(AM_RECV, .out = data, .peer = AM_ANY_SOURCE)));
        if (self->index + 1 < self->size)
            CHECK_OK(am_run(self->comm, CALL(AM_SEND, .in = data, .peer = self->index + 1)));
        CHECK_TEXT(last_stats(self->comm).link, am_comm_backend(self->comm));
        CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, sum, sum)));
    }
    check_and_free(data, 1);
    check_and_free(sum, 27);
}

static void a_message_may_pass_a_posted_collective(struct rank *self)
{
    am_device device = bind_gpu(self);
    am_tensor data = filled(device, 5000, (float)self->index + 1), sum = filled(device, 10, 1);
    if (self->index)
        CHECK_OK(am_run(self->comm, CALL(AM_RECV, .out = data)));
    am_request *request = post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, sum, sum));
    if (!self->index)
        CHECK_OK(am_run(self->comm, CALL(AM_SEND, .in = data, .peer = 1)));
    CHECK_OK(am_wait(request));
    check_and_free(data, 1);
    check_and_free(sum, 2);
}

/* Rank 0 posts on both before either is checked, and the checks may end in any order. */
static void communicators_of_a_gpu_keep_one_order(struct rank *self)
{
    am_comm *comms[2] = {self->comm};
    CHECK_OK(am_comm_split(self->comm, 0, 0, &comms[1]));
    am_device device = bind_gpu(self);
    CHECK_OK(am_comm_bind(comms[1], device));
    am_tensor data[2] = {filled(device, 100, 1), filled(device, 200, 3)};
    for (int turn = 0; turn < 20; turn++) {
        am_request *requests[2];
        pause_for(1e-3 * self->index);
        for (int i = 0; i < 2; i++)
            requests[i] = post(comms[i], CALL(AM_ALL_REDUCE, AM_SUM, data[i], data[i]));
        CHECK_OK(am_wait_all(requests, 2));
    }
    check_and_free(data[0], 1 << 20);
    check_and_free(data[1], 3 << 20);
    am_comm_destroy(comms[1]);
}

static void count_callback(void *calls, am_status status, const char *error)
{
    (void)error;
    CHECK_OK(status);
    ++*(_Atomic int *)calls;
}

/* The message is as long as the receive's capacity, shorter, or empty. */
static void the_other_forms_of_messages_work_on_the_gpu(struct rank *self)
{
    enum { CAPACITY = 5000 };
    static const size_t counts[] = {CAPACITY, 1234, 0};
    am_device device = bind_gpu(self);
    int next = (self->index + 1) % self->size,
        previous = (self->index + self->size - 1) % self->size;
    am_tensor sent = filled(device, CAPACITY, (float)self->index);
    _Atomic int callbacks = 0;
    for (int i = 0; i < COUNT(counts); i++) {
        am_tensor room = filled(device, CAPACITY, -1), sum = filled(device, 10, 1);
        am_envelope envelope;
        am_call send = *CALL(AM_SEND, .in = sent, .peer = next, .tag = i);
        am_call calls[] = {*CALL(AM_RECV, .out = room, .peer = previous, .tag = AM_ANY_TAG,
                                 .envelope = &envelope, .up_to = true),
                           *CALL(AM_SEND, .in = sent, .peer = AM_NULL_PEER),
                           *CALL(AM_ALL_REDUCE, AM_SUM, sum, sum)};
        am_request *request = post(self->comm, calls);
        CHECK_OK(am_cancel(request));
        CHECK_STATUS(am_wait(request), AM_ERR_CANCELLED);
        harness_barrier(self);

        send.in.shape[0] = counts[i];
        request = post(self->comm, &send);
        CHECK_OK(am_on_finish(request, count_callback, &callbacks));
        am_request_release(request);
        if (i != 1)
            CHECK_OK(am_probe(self->comm, previous, i, NULL, &calls->message));
        CHECK_OK(am_run_batch(self->comm, calls, COUNT(calls)));
        CHECK(envelope.peer == previous && envelope.tag == i && envelope.count == counts[i]);
        float values[CAPACITY] = {0};
        am_tensor host = am_vector(values, CAPACITY, AM_F32);
        CHECK_OK(am_tensor_copy(&room, &host));
        for (size_t at = 0; at < CAPACITY; at++)
            CHECK(values[at] == (at < counts[i] ? (float)previous : -1));
        CHECK_CUDA(cudaFree(room.data));
        check_and_free(sum, (float)self->size);
        /* Staging may have no progress thread, and then the send advances only in a call. */
        for (bool found; atomic_load(&callbacks) <= i; pause_for(1e-4))
            CHECK_OK(am_try_probe(self->comm, previous, AM_ANY_TAG, &found, NULL, NULL));
    }
    check_and_free(sent, (float)self->index);
}

static void have_no_eager_budget(struct rank *self)
{
    (void)self;
    CHECK(setenv("ALLMESH_EAGER_BUDGET", "0", 1) == 0);
}

static void a_mismatch_never_reaches_the_gpu(struct rank *self)
{
    float on_host[4] = {0};
    am_tensor data = filled(bind_gpu(self), 4, 1), passed = data;
    need_backend(self, NULL);
    if (self->index == 1)
        passed = self->round
                     ? am_vector(on_host, 4, AM_F32)
                     : (am_tensor){data.data, AM_I32, 1, .shape = {4}, .device = data.device};
    CHECK_STATUS(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, passed, passed)), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 1 passed %s",
               self->round ? "tensors outside its bound device" : "4 x i32");
    check_and_free(data, 1);
}

static void statistics_say_who_reduced(struct rank *self)
{
    am_device device = bind_gpu(self);
    need_backend(self, "nccl");
    am_tensor data = filled(device, 3000, 1), share = filled(device, 1000, 0);
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data)));
    CHECK_TEXT(last_stats(self->comm).algorithm, "nccl's own");
    CHECK_OK(am_run(self->comm, CALL(AM_REDUCE, AM_SUM, data, data, .root = 1)));
    CHECK_OK(am_run(self->comm, CALL(AM_REDUCE_SCATTER, AM_SUM, data, share)));
    am_tensor stepped = {data.data,       AM_F32, 2, .shape = {1500, 2}, .strides = {1, 1500},
                         .device = device};
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, stepped, stepped)));
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SCALED_SUM, data, data, .factor = 1)));
    CHECK_TEXT(last_stats(self->comm).algorithm, "two-shot");
    check_and_free(share, 15);
    check_and_free(data, 45);
}

static bool is_mode_set(void)
{
    return getenv("ALLMESH_DEVICE_MODE");
}

static am_status use_place(const am_place *place, void *unused)
{
    (void)unused;
    am_tensor data = filled(place->device, 100, (float)place->rank);
    CHECK_OK(am_run(place->tp, CALL(AM_ALL_REDUCE, AM_SUM, data, data)));
    CHECK_OK(am_run(place->pp, CALL(place->stage.first ? AM_SEND : AM_RECV, .in = data, .out = data,
                                    .peer = place->stage.first)));
    check_and_free(data, 1);
    return AM_OK;
}

static void a_group_takes_a_gpu_for_each_rank(struct rank *self)
{
    am_device devices[4];
    am_tensor data[4];
    am_device_info info;
    am_group *group;
    struct cudaDeviceProp properties;
    for (int rank = 0; rank < 4; rank++)
        data[rank] = filled(devices[rank] = test_device->of_rank(rank), 100, (float)rank);
    am_mesh mesh = {.tp = 2, .pp = 2, .devices = devices};
    CHECK_OK(am_mesh_device(&mesh, 3, &info));
    CHECK_CUDA(cudaGetDeviceProperties(&properties, devices[3].index));
    CHECK_TEXT(info.name, properties.name);
    CHECK(info.memory_bytes == properties.totalGlobalMem &&
          info.compute_units == properties.multiProcessorCount);

    CHECK_OK(am_group_create(&(am_group_config){.mesh = &mesh, .workers = true}, &group));
    CHECK(devices[3].index || is_mode_set() || strcmp(am_group_backend(group), "peer") == 0);
    CHECK_OK(am_group_run(group, use_place, NULL));
    CHECK_OK(am_group_call(group, AM_AXIS_ALL, CALL(AM_ALL_REDUCE, AM_SUM), data, NULL));
    am_group_destroy(group);
    for (int rank = 0; rank < 4; rank++)
        check_and_free(data[rank], 6);

    devices[2].index = 1000;
    CHECK_STATUS(am_group_create(&(am_group_config){.mesh = &mesh}, &group), AM_ERR_DEVICE);
    CHECK_SAYS(NULL, "CUDA device 1000: there is no such device");
    CHECK_STATUS(am_comm_bind(self->comm, devices[2]), AM_ERR_DEVICE);
}

static void a_place_binds_its_groups(struct rank *self)
{
    am_device devices[4];
    const am_place *place;
    for (int rank = 0; rank < 4; rank++)
        devices[(self->index + 1 + rank) % 4] = test_device->of_rank((self->index + 1 + rank) % 4);
    CHECK_OK(am_place_init(self->comm, &(am_mesh){.tp = 2, .pp = 2, .devices = devices}, &place));
    CHECK_OK(use_place(place, NULL));
    CHECK(devices[1].index || is_mode_set() || strcmp(am_comm_backend(place->tp), "staging") != 0);
    am_place_destroy(place);
}

/* Rank 0 waits in vain for the others to destroy theirs too. */
static void messages_go_on_after_a_rank_has_left(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 100, (float)self->index);
    if (self->index == 0)
        leave(self);
    harness_barrier(self);
    if (self->index)
        CHECK_OK(am_run(self->comm, CALL(self->index == 1 ? AM_SEND : AM_RECV, .in = data,
                                         .out = data, .peer = 3 - self->index)));
    check_and_free(data, self->index ? 1 : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_THREADS(aligned_buffers_have_the_oracles_bits, .sizes = {1, 2, 4, 7}),
        ON_PROCESSES(aligned_buffers_have_the_oracles_bits, .sizes = {2, 3}),
        ON_PROCESSES(every_narrow_float_has_the_oracles_bits, .sizes = {2}),
        ON_BOTH(long_reductions_have_the_oracles_bits, .sizes = {3}, .options.chunk_bytes = 16384),
        ON_THREADS(long_reductions_have_the_oracles_bits, .sizes = {2}),
        ON_BOTH(calls_may_be_longer_than_the_scratch, .sizes = {2}),
        ON_BOTH(calls_wait_for_no_gpu_and_keep_the_streams_order, .sizes = {3}),
        ON_BOTH(messages_cross_and_match_by_tag, .sizes = {2, 3}),
        ON_BOTH(blocking_messages_stay_on_the_gpus, .sizes = {3}, .options.chunk_bytes = 4096),
        ON_PROCESSES(messages_go_on_after_a_rank_has_left, .sizes = {3}),
        ON_BOTH(a_message_may_pass_a_posted_collective, .sizes = {2}),
        ON_BOTH(communicators_of_a_gpu_keep_one_order, .sizes = {2}),
        ON_THREADS(the_other_forms_of_messages_work_on_the_gpu, .sizes = {3}),
        ON_PROCESSES(the_other_forms_of_messages_work_on_the_gpu, .sizes = {2},
                     .configure = have_no_eager_budget),
        ON_BOTH(a_mismatch_never_reaches_the_gpu, .sizes = {3}, .rounds = 2),
        ON_THREADS(a_mismatch_never_reaches_the_gpu, .sizes = {2},
                   .options.device_mode = "check-later"),
        ON_BOTH(statistics_say_who_reduced, .sizes = {3},
                .options = {.device_mode = "inexact", .chunk_bytes = 1024}),
        ON_THREADS(a_group_takes_a_gpu_for_each_rank, .sizes = {1}),
        ON_PROCESSES(a_place_binds_its_groups, .sizes = {4}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
