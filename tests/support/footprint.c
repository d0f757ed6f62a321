#include "support/footprint.h"

#include <stdlib.h>
#include <string.h>

#include "support/calls.h"
#include "support/check.h"
#include "support/usage.h"

enum { ROUNDS = 9 }; /* so that every slot of a collective's ring has been used */
enum { FLOATS = 256, MOST_ALL_TO_ALL_RANKS = 64 };

struct footprint footprint_at_start(void)
{
    return (struct footprint){.private = (double)private_bytes(),
                              .page_tables = (double)page_table_bytes()};
}

static void run_collectives(am_comm *comm, int *pieces)
{
    float values[FLOATS] = {0};
    int rank = am_rank(comm), size = am_size(comm);
    CHECK_OK(am_barrier(comm));
    CHECK_OK(am_all_reduce(comm, values, values, 2, AM_F32, AM_SUM));
    CHECK_OK(am_all_reduce(comm, values, values, FLOATS, AM_F32, AM_SUM));
    CHECK_OK(am_broadcast(comm, values, FLOATS, AM_F32, 0));
    CHECK_OK(am_all_gather(comm, &rank, pieces, 1, AM_I32));
    CHECK_EQUAL(pieces[size - 1], size - 1);
    /* With more ranks, these are not small: they have a piece for each pair. */
    if (size <= MOST_ALL_TO_ALL_RANKS) {
        CHECK_OK(am_all_to_all(comm, pieces, pieces, 1, AM_I32));
        CHECK_OK(am_reduce_scatter(comm, pieces, &rank, 1, AM_I32, AM_SUM));
    }
}

static void greet_neighbours(am_comm *comm)
{
    int rank = am_rank(comm), size = am_size(comm), next = (rank + 1) % size,
        previous = (rank + size - 1) % size, from_next = -1, from_previous = -1;
    am_request *any = post(comm, CALL(AM_RECV, .out = am_vector(&from_previous, 1, AM_I32),
                                      .peer = AM_ANY_SOURCE, .tag = 1));
    CHECK_OK(am_send(comm, &rank, 1, AM_I32, previous, 0));
    CHECK_OK(am_recv(comm, &from_next, 1, AM_I32, next, 0));
    CHECK_OK(am_send(comm, &rank, 1, AM_I32, next, 1));
    CHECK_OK(am_wait(any));
    CHECK(from_next == next && from_previous == previous);
}

static bool is_first_on_host(const am_comm *comm)
{
    for (int rank = 0; rank < am_rank(comm); rank++)
        if (strcmp(am_comm_link(comm, rank), "memory") == 0)
            return false;
    return true;
}

struct footprint footprint_after_small_calls(am_comm *comm, const struct footprint *start)
{
    int *pieces = allocate((size_t)am_size(comm) * sizeof *pieces);
    for (int round = 0; round < ROUNDS; round++) {
        run_collectives(comm, pieces);
        greet_neighbours(comm);
    }
    free(pieces);
    CHECK_OK(am_barrier(comm));
    double sums[3] = {is_first_on_host(comm) ? (double)shared_file_bytes() : 0,
                      start ? (double)private_bytes() - start->private : 0,
                      start ? (double)page_table_bytes() - start->page_tables : 0};
    CHECK_OK(am_all_reduce(comm, sums, sums, COUNT(sums), AM_F64, AM_SUM));
    return (struct footprint){sums[0], sums[1], sums[2]};
}
