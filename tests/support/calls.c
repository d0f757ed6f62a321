#include "support/calls.h"

#include "support/clock.h"
#include "support/placement.h"

am_request *post(am_comm *comm, const am_call *call)
{
    am_request *request = NULL;
    CHECK_OK(am_post(comm, call, &request));
    CHECK(request);
    return request;
}

am_request *post_int(am_comm *comm, am_kind kind, int32_t *value, int peer, int tag)
{
    am_tensor tensor = am_vector(value, 1, AM_I32);
    return post(comm, CALL(kind, .in = tensor, .out = tensor, .peer = peer, .tag = tag));
}

am_status test_until_finished(am_request *request)
{
    for (;; pause_for(50e-6)) {
        bool finished = false;
        am_status status = am_test(request, &finished);
        if (finished)
            return status;
        CHECK_OK(status);
    }
}

am_comm *split(am_comm *comm, int color, int key)
{
    am_comm *group = NULL;
    CHECK_OK(am_comm_split(comm, color, key, &group));
    CHECK(group);
    return group;
}

void *alloc_shared(am_comm *comm, size_t bytes)
{
    void *memory = NULL;
    CHECK_OK(am_alloc(comm, bytes, &memory));
    CHECK(memory);
    return memory;
}

am_stats last_stats(const am_comm *comm)
{
    am_stats stats = {.struct_size = sizeof stats};
    CHECK_OK(am_last_stats(comm, &stats));
    return stats;
}

void check_usable(am_comm *comm)
{
    int32_t sum = am_rank(comm) + 1, size = am_size(comm);
    CHECK_OK(am_all_reduce(comm, &sum, &sum, 1, AM_I32, AM_SUM));
    CHECK_EQUAL(sum, size * (size + 1) / 2);
}

void check_stuck(am_comm *comm, am_status status)
{
    int32_t value = 0;
    int next = (am_rank(comm) + 1) % am_size(comm);
    /* On one host a failure shows at once; to another, word of it must travel. */
    for (double end = now() + 1; spans_hosts() && am_comm_check(comm) == AM_OK && now() < end;)
        pause_for(1e-3);
    CHECK_STATUS(am_comm_check(comm), status);
    CHECK_STATUS(am_barrier(comm), status);
    CHECK_STATUS(am_all_reduce(comm, &value, &value, 1, AM_I32, AM_SUM), status);
    CHECK_STATUS(am_send(comm, &value, 1, AM_I32, next, 0), status);
    CHECK_STATUS(am_recv(comm, &value, 1, AM_I32, next, 0), status);
}

void check_all_pairs(am_comm *comm)
{
    int32_t rank = am_rank(comm), size = am_size(comm), heard;
    for (int ahead = 1; ahead < size; ahead++) {
        int behind = (rank - ahead + size) % size;
        am_request *send = post(
            comm, CALL(AM_SEND, .in = am_vector(&rank, 1, AM_I32), .peer = (rank + ahead) % size));
        CHECK_OK(am_recv(comm, &heard, 1, AM_I32, behind, 0));
        CHECK_OK(am_wait(send));
        CHECK_EQUAL(heard, behind);
    }
    check_usable(comm);
}

void check_failed_ranks(am_comm *comm, uint64_t expected)
{
    int ranks[64], count = am_comm_failed_ranks(comm, ranks, COUNT(ranks));
    uint64_t failed = 0;
    for (int i = 0; i < count; i++) {
        CHECK(i == 0 || ranks[i - 1] < ranks[i]);
        failed |= UINT64_C(1) << ranks[i];
    }
    CHECK_EQUAL(failed, expected);
}

am_comm *shrink_without(am_comm *comm, uint64_t lost, double timeout)
{
    int former[64], size = 0;
    am_comm *shrunk = NULL;
    CHECK_OK(am_comm_shrink(comm, timeout, &shrunk, former));
    for (int rank = 0; rank < am_size(comm); rank++) {
        if (lost >> rank & 1)
            continue;
        CHECK_EQUAL(former[size], rank);
        if (rank == am_rank(comm))
            CHECK_EQUAL(am_rank(shrunk), size);
        size++;
    }
    CHECK_EQUAL(am_size(shrunk), size);
    return shrunk;
}
