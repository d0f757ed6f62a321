/* Prints the table of docs/reductions.md. A measurement, which ctest does not run. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "allmesh.h"
#include "reduce/reduce.h"
#include "support/clock.h"
#include "util/compiler.h"

enum { MOST_BYTES = 64 << 20, BYTES_PER_ROUND = 1 << 20, ROUNDS = 40 };

/* The padding keeps the buffers' lines out of each other's cache sets. */
static _Alignas(AM__LINE) char buffers[3][MOST_BYTES + 5 * AM__LINE];

/* The best round, in nanoseconds per call. No type means memcpy. */
static double time_sum(am_dtype dtype, size_t bytes)
{
    const struct am__reduction sum = {dtype, AM_SUM, 2, NULL};
    const void *inputs[] = {buffers[0], buffers[1]};
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    size_t calls = 1 + BYTES_PER_ROUND / (bytes + AM__LINE);
    size_t count = dtype ? bytes / am_dtype_size(dtype) : bytes;
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (size_t call = 0; call < calls; call++)
            if (dtype)
                am__reduce(&sum, inputs, buffers[2], count);
            else
                copy(buffers[2], buffers[0], count);
        best = fmin(best, (now() - start) * 1e9 / (double)calls);
    }
    return best;
}

static void print_row(size_t bytes)
{
    double f32 = time_sum(AM_F32, bytes);
    printf("| %s | %zu | %.1f | %.0f | %.0f | %.2f | %.2f |\n", am_kernels(), bytes, f32,
           3 * (double)bytes / f32, 2 * (double)bytes / time_sum(0, bytes),
           time_sum(AM_BF16, bytes) / f32, time_sum(AM_F16, bytes) / f32);
}

int main(void)
{
    const size_t sizes[] = {8, 4 << 10, 256 << 10, 4 << 20, MOST_BYTES};
    memset(buffers, 0x3C, sizeof buffers); /* a normal number in every type */
    puts("| set | bytes | f32, ns | f32, GB/s | memcpy, GB/s | bf16 / f32 | f16 / f32 |");
    puts("|---|--:|--:|--:|--:|--:|--:|");
    for (int set = 0; am__kernel_set_name(set); set++) {
        am__use_kernel_set(am__kernel_set_name(set));
        for (size_t i = 0; i < AM__COUNT(sizes); i++)
            print_row(sizes[i]);
    }
    return 0;
}
