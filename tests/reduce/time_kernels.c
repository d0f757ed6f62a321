/* Prints the tables of docs/reductions.md. A measurement, which ctest does not run. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "allmesh.h"
#include "reduce/subtree.h"
#include "support/clock.h"
#include "util/compiler.h"

enum { MOST_BYTES = 64 << 20, BYTES_PER_ROUND = 1 << 20, ROUNDS = 40, MOST_PARTS = 256 };

/* The padding keeps the buffers' lines out of each other's cache sets. */
static _Alignas(AM__LINE) char buffers[3][MOST_BYTES + 5 * AM__LINE];

/* The best round, in nanoseconds per call. No type means memcpy. */
static double time_sum(am_dtype dtype, size_t bytes)
{
    const struct am__reduction sum = {dtype, AM_SUM, 2, .factors = NULL};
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

/* The best of some rounds, in GB/s of input. Inputs lie a whole number of pages apart, as those of
 * ranks do. With `as_subtree`, they are half of a tree and the result is their partial. */
static double time_many(am_dtype dtype, int parts, size_t bytes, bool as_subtree)
{
    static const void *inputs[MOST_PARTS];
    static struct am__term terms[MOST_PARTS];
    const struct am__reduction sum = {dtype, AM_SUM, as_subtree ? 2 * parts : parts,
                                      .factors = NULL};
    size_t all = (size_t)parts * bytes, count = bytes / am_dtype_size(dtype);
    size_t calls = 1 + BYTES_PER_ROUND / all, rounds = all < MOST_BYTES ? ROUNDS : ROUNDS / 8;
    for (int part = 0; part < parts; part++) {
        inputs[part] = (char *)buffers + (size_t)part * bytes;
        terms[part] = (struct am__term){part, 1, inputs[part], 1};
    }
    double best = INFINITY;
    while (rounds--) {
        double start = now();
        for (size_t call = 0; call < calls; call++)
            if (as_subtree)
                am__reduce_subtree(&sum, (struct am__terms){terms, parts, true}, buffers[2], count);
            else
                am__reduce(&sum, inputs, buffers[2], count);
        best = fmin(best, (now() - start) * 1e9 / (double)calls);
    }
    return (double)all / best;
}

static void print_pairs(void)
{
    const size_t sizes[] = {8, 4 << 10, 256 << 10, 4 << 20, MOST_BYTES};
    puts("| set | bytes | f32, ns | f32, GB/s | memcpy, GB/s | bf16 / f32 | f16 / f32 |");
    puts("|---|--:|--:|--:|--:|--:|--:|");
    for (int set = 0; am__kernel_set_name(set); set++) {
        am__use_kernel_set(am__kernel_set_name(set));
        for (size_t i = 0; i < AM__COUNT(sizes); i++)
            print_row(sizes[i]);
    }
}

static void print_many(void)
{
    const int part_counts[] = {8, 16, 64, MOST_PARTS};
    const size_t totals[] = {512 << 10, 8 << 20, 2 * (size_t)MOST_BYTES};
    puts("| inputs | KiB in all | f32, GB/s | bf16, GB/s | bf16 to a partial, GB/s |");
    puts("|--:|--:|--:|--:|--:|");
    for (size_t i = 0; i < AM__COUNT(part_counts); i++)
        for (size_t j = 0; j < AM__COUNT(totals); j++) {
            int parts = part_counts[i];
            size_t bytes = totals[j] / (size_t)parts;
            printf("| %d | %zu | %.0f | %.0f | %.0f |\n", parts, totals[j] >> 10,
                   time_many(AM_F32, parts, bytes, false), time_many(AM_BF16, parts, bytes, false),
                   time_many(AM_BF16, parts, bytes, true));
        }
}

int main(int argc, char **argv)
{
    bool many = argc == 2 && strcmp(argv[1], "many") == 0;
    if (argc > 1 && !many) {
        fputs("Usage: time_kernels [many]\n", stderr);
        return 2;
    }
    memset(buffers, 0x3C, sizeof buffers); /* a normal number in every type */
    if (many)
        print_many();
    else
        print_pairs();
    return 0;
}
