/* Prints the table of docs/parallel.md. A measurement, which ctest does not run. One thread drives
 * both ranks of a group, so that the other cores are free for its parallel-for. */
#include <math.h>
#include <stdio.h>

#include "support/calls.h"
#include "support/clock.h"

enum { RANKS = 2, MOST_BYTES = 64 << 20, BYTES_PER_TURN = 256 << 20, TURNS = 5 };
enum way { WITHOUT, SPREAD, SERIAL, WAYS };

static float ins[RANKS][MOST_BYTES / sizeof(float)], outs[RANKS][MOST_BYTES / sizeof(float)];

static void openmp_for(int count, am_piece_function *piece, void *work, void *is_serial)
{
#pragma omp parallel for if (!is_serial)
    for (int index = 0; index < count; index++)
        piece(index, work);
}

static am_group *make_group(enum way way, int threads, bool always_copy)
{
    am_options options = {sizeof options, .always_copy = always_copy};
    if (way != WITHOUT) {
        options.parallel_threads = threads;
        options.parallel_for = openmp_for;
        options.parallel_context = way == SERIAL ? ins : NULL;
    }
    am_mesh mesh = {sizeof mesh, .tp = RANKS};
    am_group *group;
    CHECK_OK(am_group_create(
        &(am_group_config){sizeof(am_group_config), .mesh = &mesh, .options = &options}, &group));
    return group;
}

/* The best call, in microseconds. */
static double time_call(am_group *group, am_kind kind, size_t bytes)
{
    am_tensor in[RANKS], out[RANKS];
    size_t count = bytes / sizeof(float);
    for (int rank = 0; rank < RANKS; rank++) {
        in[rank] = am_vector(ins[rank], kind == AM_ALL_GATHER ? count / RANKS : count, AM_F32);
        out[rank] = am_vector(outs[rank], count, AM_F32);
    }
    const am_call *call = CALL(kind, .op = kind == AM_ALL_REDUCE ? AM_SUM : 0);
    double best = INFINITY;
    for (size_t done = 0; done < BYTES_PER_TURN; done += bytes) {
        double start = now();
        CHECK_OK(am_group_call(group, AM_AXIS_TP, call, in, out));
        best = fmin(best, (now() - start) * 1e6);
    }
    return best;
}

static void print_rows(am_kind kind, int threads, bool always_copy)
{
    am_group *groups[WAYS];
    for (enum way way = WITHOUT; way < WAYS; way++)
        groups[way] = make_group(way, threads, always_copy);
    for (size_t bytes = 256 << 10; bytes <= MOST_BYTES; bytes *= 16) {
        double best[WAYS] = {INFINITY, INFINITY, INFINITY};
        for (int turn = 0; turn < TURNS * WAYS; turn++)
            best[turn % WAYS] =
                fmin(best[turn % WAYS], time_call(groups[turn % WAYS], kind, bytes));
        printf("| %s | %s | %zu | %.0f | %.2f | %.2f |\n", am_kind_name(kind),
               always_copy ? "slots" : "zero copy", bytes >> 10, best[WITHOUT],
               best[WITHOUT] / best[SPREAD], best[WITHOUT] / best[SERIAL]);
    }
    for (enum way way = WITHOUT; way < WAYS; way++)
        am_group_destroy(groups[way]);
}

int main(void)
{
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    threads++;
    for (int rank = 0; rank < RANKS; rank++)
        for (size_t i = 0; i < MOST_BYTES / sizeof(float); i++)
            ins[rank][i] = 1;
    printf("| call | path | KiB | without, µs | speed-up with %d threads | with a serial loop |\n",
           threads);
    puts("|---|---|--:|--:|--:|--:|");
    for (int always_copy = 0; always_copy <= 1; always_copy++) {
        print_rows(AM_ALL_REDUCE, threads, always_copy);
        print_rows(AM_ALL_GATHER, threads, always_copy);
    }
    return 0;
}
