/* What calls ask of CUDA and NCCL, as the test doubles count it. */
#include "cuda/fake.h"
#include "cuda/tensors.h"

/* All of them by the caller's thread. */
static long launches_of(struct rank *self, const am_call *call)
{
    long all = fake_count("launches"), own = fake_count("own launches");
    CHECK_OK(am_run(self->comm, call));
    CHECK_EQUAL(fake_count("own launches") - own, fake_count("launches") - all);
    return fake_count("launches") - all;
}

static void a_small_all_reduce_is_two_launches(struct rank *self)
{
    static const size_t counts[] = {1, 1001, (256 << 10) / sizeof(float)};
    am_device device = bind_gpu(self);
    long events = fake_count("events");
    for (int i = 0; i < COUNT(counts); i++) {
        am_tensor data = filled(device, counts[i], 1), sum = filled(device, counts[i], 0);
        CHECK_EQUAL(launches_of(self, CALL(AM_ALL_REDUCE, AM_SUM, data, sum)), 2);
        CHECK_EQUAL(launches_of(self, CALL(AM_ALL_REDUCE, AM_SUM, data, data)), 2);
        CHECK_TEXT(last_stats(self->comm).algorithm, "one-shot");
        check_and_free(sum, (float)self->size);
        check_and_free(data, (float)self->size);
    }
    CHECK_EQUAL(fake_count("ncclAllGather"), self->options.device_mode ? 0 : 2 * COUNT(counts));
    CHECK_EQUAL(fake_count("ncclSend") + fake_count("ncclRecv") + fake_count("threads"), 0);
    CHECK_EQUAL(fake_count("events"), events);
}

/* Longer than the scratch's slots. Sends and receives would take gigabytes of NCCL's. */
static void moves_and_inexact_sums_are_one_call_of_nccl(struct rank *self)
{
    enum { SHARE = 9 << 18 };
    am_tensor data = filled(bind_gpu(self), 2 * (size_t)SHARE, 1), share = data;
    share.shape[0] = SHARE;
    share.data = (float *)data.data + (size_t)self->index * SHARE;
    CHECK_EQUAL(launches_of(self, CALL(AM_REDUCE_SCATTER, AM_SUM, data, share)), 1);
    CHECK_EQUAL(launches_of(self, CALL(AM_ALL_GATHER, .in = share, .out = data)), 1);
    CHECK_EQUAL(launches_of(self, CALL(AM_ALL_REDUCE, AM_SUM, data, data)), 1);
    CHECK_EQUAL(launches_of(self, CALL(AM_BROADCAST, .in = data, .out = data)), 1);
    CHECK_EQUAL(fake_count("ncclSend") + fake_count("ncclRecv"), 0);
    check_and_free(data, 4);
}

static void posted_calls_reuse_their_events(struct rank *self)
{
    am_tensor data = filled(bind_gpu(self), 100, 1);
    long events = fake_count("events");
    for (int i = 0; i < 10; i++)
        CHECK_OK(am_wait(post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, data, data))));
    CHECK_EQUAL(fake_count("events"), events + 1);
    check_and_free(data, 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(a_small_all_reduce_is_two_launches, .sizes = {2, 8}),
        ON_PROCESSES(a_small_all_reduce_is_two_launches, .sizes = {3},
                     .options.device_mode = "peer"),
        ON_PROCESSES(moves_and_inexact_sums_are_one_call_of_nccl, .sizes = {2},
                     .options.device_mode = "inexact"),
        ON_PROCESSES(posted_calls_reuse_their_events, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
