/* Times an f32 sum over parts beside a local reduction followed by an all-reduce, on the ranks of
 * `allmesh run`. The two alternate, and every rank rewrites its parts before each call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/clock.h"

enum { ROUNDS = 21, MOST_HELD = 4, TIMED_ALONE = 32 << 10, LONGEST = 64 << 20 };

static am_comm *comm;
static char *parts, *sum;

static void reduce(bool over_parts, const void *const *inputs, int held, size_t count)
{
    am_range own = {(size_t)(held * am_rank(comm)), (size_t)held};
    if (over_parts) {
        CHECK_OK(am_all_reduce_parts(comm, inputs, own, held * am_size(comm), sum, count, AM_F32,
                                     AM_SUM));
        return;
    }
    CHECK_OK(am_reduce_local(inputs, held, sum, count, AM_F32, AM_SUM));
    CHECK_OK(am_all_reduce(comm, sum, sum, count, AM_F32, AM_SUM));
}

/* Of the slowest rank, for each call. */
static double microseconds(bool over_parts, int held, size_t bytes)
{
    const void *inputs[MOST_HELD];
    for (int i = 0; i < held; i++)
        inputs[i] = parts + i * bytes;
    int calls = 1 + (int)((2 << 20) / (bytes + 1024));
    bool together = bytes < TIMED_ALONE;
    double seconds = 0;
    for (int batch = 0; batch < (together ? 1 : calls); batch++) {
        memset(parts, batch, held * bytes);
        CHECK_OK(am_barrier(comm));
        double start = now();
        for (int call = 0; call < (together ? calls : 1); call++) {
            if (together)
                memset(parts, 48 + call % 8, held * bytes);
            reduce(over_parts, inputs, held, bytes / sizeof(float));
        }
        seconds += now() - start;
    }
    CHECK_OK(am_all_reduce(comm, &seconds, &seconds, 1, AM_F64, AM_MAX));
    return 1e6 * seconds / calls;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

static void print_row(size_t bytes)
{
    char row[256];
    int length = snprintf(row, sizeof row, "| %zu |", bytes);
    for (int held = 1; held <= MOST_HELD; held *= 2) {
        double times[ROUNDS], ratios[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            double both[2];
            for (int turn = round; turn < round + 2; turn++)
                both[turn % 2] = microseconds(turn % 2, held, bytes);
            times[round] = both[1];
            ratios[round] = both[0] / both[1];
        }
        length += snprintf(row + length, sizeof row - (size_t)length, " %.3g | %.2f |",
                           median(times), median(ratios));
    }
    if (am_rank(comm) == 0)
        puts(row);
}

int main(void)
{
    static const size_t sizes[] = {8,     200,       1 << 10, 3 << 10, 16 << 10,
                                   40000, 256 << 10, 1500000, 4 << 20, LONGEST};
    check_as_rank(-1, &comm, NULL, 0);
    CHECK_OK(am_comm_init(NULL, &comm));
    parts = allocate((size_t)MOST_HELD * LONGEST);
    sum = allocate(LONGEST);
    if (am_rank(comm) == 0)
        puts("| bytes | 1 part a rank, us | gain | 2 parts, us | gain | 4 parts, us | gain "
             "|\n|--:|--:|--:|--:|--:|--:|--:|");
    for (int i = 0; i < COUNT(sizes); i++)
        print_row(sizes[i]);
    am_comm_destroy(comm);
    free(parts);
    free(sum);
    return 0;
}
