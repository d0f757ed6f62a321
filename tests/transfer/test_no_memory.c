/* Operations that are made of several calls, with each allocation of one rank failing in turn. An
 * operation fails on all ranks or on none, unless the communicator has failed too. */
#include <errno.h>
#include <string.h>

#include "support/calls.h"
#include "support/contiguous_case.h"
#include "support/job.h"

enum { COUNT_OF_VALUES = 60, MOST_ALLOCATIONS = 1000 };

/* Test doubles for the allocator, which the linker's --wrap puts in. */
static _Thread_local int countdown;

static bool is_refused(void)
{
    if (!countdown || --countdown)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, parameters, arguments)               \
    type __real_##name parameters, __wrap_##name parameters;  \
    type __wrap_##name parameters                             \
    {                                                         \
        return is_refused() ? NULL : __real_##name arguments; \
    }
typedef void *memory;
typedef char *string;
WRAP(memory, malloc, (size_t bytes), (bytes))
WRAP(memory, calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(memory, realloc, (void *old, size_t bytes), (old, bytes))
WRAP(string, strdup, (const char *text), (text))

/* Each operation checks its result if it succeeds. */

static am_status make_place(am_comm *comm)
{
    const am_place *place;
    am_status status =
        am_place_init(comm, &(am_mesh){sizeof(am_mesh), .pp = am_size(comm)}, &place);
    CHECK(status != AM_OK || am_rank(place->pp) == am_rank(comm));
    am_place_destroy(place);
    return status;
}

static void fill(int32_t values[COUNT_OF_VALUES], bool is_root)
{
    for (int i = 0; i < COUNT_OF_VALUES; i++)
        values[i] = is_root ? i : -1;
}

static am_status check_filled(const int32_t *values, int first, int count, am_status status)
{
    for (int i = 0; i < count && status == AM_OK; i++)
        CHECK_EQUAL(values[i], first + i);
    return status;
}

static am_status reshard(am_comm *comm)
{
    int32_t in[COUNT_OF_VALUES], out[COUNT_OF_VALUES];
    size_t counts[MOST_RANKS] = {COUNT_OF_VALUES};
    int share = COUNT_OF_VALUES / am_size(comm);
    fill(in, true);
    am_tensor before = am_vector(in, counts[am_rank(comm)], AM_I32),
              after = am_vector(out, (size_t)share, AM_I32);
    am_status status = am_reshard(comm, &before, (am_placement){AM_SHARDED, .split.counts = counts},
                                  &after, (am_placement){.kind = AM_SHARDED});
    return check_filled(out, am_rank(comm) * share, share, status);
}

static am_status broadcast_range(am_comm *comm)
{
    int32_t values[COUNT_OF_VALUES];
    fill(values, am_rank(comm) == 0);
    am_tensor vector = am_vector(values, COUNT_OF_VALUES, AM_I32);
    return check_filled(values + 5, 5, 9,
                        am_broadcast_range(comm, &vector, (am_range){5, 9}, 0, NULL));
}

static am_status read_chunk(void *chunk, am_range bytes, void *values)
{
    memcpy(chunk, (char *)values + bytes.start, bytes.length);
    return AM_OK;
}

static am_status write_chunk(const void *chunk, am_range bytes, void *values)
{
    memcpy((char *)values + bytes.start, chunk, bytes.length);
    return AM_OK;
}

/* The last rank has all already, so that chunks are relayed. */
static am_status broadcast_chunked(am_comm *comm)
{
    int32_t values[COUNT_OF_VALUES];
    fill(values, am_rank(comm) == 0 || am_rank(comm) == am_size(comm) - 1);
    am_transfer transfer = {sizeof transfer,  .count = COUNT_OF_VALUES, .dtype = AM_I32,
                            .verify = true,   .read = read_chunk,       .write = write_chunk,
                            .context = values};
    CHECK_OK(am_plan_init(COUNT_OF_VALUES, sizeof *values, 100, &transfer.plan));
    return check_filled(values, 0, COUNT_OF_VALUES, am_broadcast_chunked(comm, &transfer));
}

/* Whatever became of the previous taking, this one has only its own layer. */
static am_status take_trace(am_comm *comm)
{
    int postponed = countdown;
    countdown = 0;
    CHECK_OK(am_layer_begin(comm, "layer", 0, 0));
    CHECK_OK(am_layer_end(comm, 0));
    countdown = postponed;
    am_trace *trace;
    am_status status = am_trace_take(comm, &trace);
    CHECK(status == AM_OK ? am_trace_get_summary(trace)->layers == 1 : !trace);
    am_trace_destroy(trace);
    return status;
}

/* Gives whether the allocation of that number, from 1, was reached. */
static bool fail_allocation(struct rank *self, am_status (*operation)(am_comm *), int victim,
                            int number)
{
    am_comm *comm = split(self->comm, 0, 0);
    CHECK_OK(am_barrier(self->comm));
    countdown = self->index == victim ? number : 0;
    am_status status = operation(comm);
    int32_t counts[] = {self->index == victim && !countdown, status != AM_OK};
    countdown = 0;
    CHECK(status != AM_ERR_TIMEOUT);
    CHECK_OK(am_all_reduce(self->comm, counts, counts, 2, AM_I32, AM_SUM));
    if (am_barrier(comm) == AM_OK) {
        CHECK(counts[1] == 0 || counts[1] == self->size);
        CHECK_OK(operation(comm));
    }
    CHECK_OK(am_barrier(self->comm));
    am_comm_destroy(comm);
    return counts[0];
}

static void every_allocation_fails_in_turn(struct rank *self)
{
    am_status (*const operations[])(am_comm *) = {make_place, reshard, broadcast_range,
                                                  broadcast_chunked, take_trace};
    int failures = 0;
    if (operations[self->round] == take_trace)
        CHECK_OK(am_trace_start(self->comm, 0));
    for (int victim = 0; victim < 2; victim++) {
        for (int number = 1;; number++, failures++) {
            describe("operation %d, allocation %d of rank %d", self->round, number, victim);
            CHECK_BELOW(number, MOST_ALLOCATIONS);
            if (!fail_allocation(self, operations[self->round], victim, number))
                break;
        }
    }
    CHECK(failures > 0 || operations[self->round] == reshard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(every_allocation_fails_in_turn, .sizes = {3}, .rounds = 5),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
