/* gpt2-mlp: GPT-2's first MLP block on any number of ranks. scripts/demo compares its reports. */
#include <stdio.h>
#include <string.h>

#include "reference.h"

enum { TOKENS = 64, ROUNDS = 15, INPUT_SEED = 1 };
#define TOLERANCE 1e-5

static float *seeded_input(size_t count)
{
    float *in = new_floats(count);
    for (size_t i = 0; i < count; i++)
        in[i] = seeded_value(INPUT_SEED, i);
    return in;
}

static void check_ranks_agree(am_comm *comm, struct digest digest)
{
    struct digest first = digest;
    check(am_broadcast(comm, &first, 1, AM_OPAQUE(sizeof first), 0), comm);
    if (strcmp(first.hex, digest.hex) != 0)
        fail("rank %d has digest %s, rank 0 has %s", am_rank(comm), digest.hex, first.hex);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median over rounds of the slowest rank's time. */
static double milliseconds_for(const struct mlp *mlp, struct team *team, const float *in,
                               size_t tokens, float *out)
{
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        check(am_barrier(team->comm), team->comm);
        double start = seconds_now();
        run_mlp(mlp, team, in, tokens, out);
        times[round] = 1e3 * (seconds_now() - start);
    }
    check(am_all_reduce(team->comm, times, times, ROUNDS, AM_F64, AM_MAX), team->comm);
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static void report_error(const char *path, const struct mlp *mlp, const float *in, const float *out)
{
    double error = error_against_reference(path, mlp, in, TOKENS, out);
    if (error > TOLERANCE)
        fail("the error against double precision is %.2e, above %.0e", error, TOLERANCE);
    printf("error: %.2e\n", error);
}

static void run(const char *path, struct team *team)
{
    struct weights weights = open_weights(path);
    size_t width = length_of(&weights, tensor_name(0, "ln_2", "weight"), 0);
    struct mlp mlp = load_mlp(&weights, 0, width, DEFAULT_EPSILON, team);
    close_weights(&weights);

    float *in = seeded_input(TOKENS * mlp.width), *out = new_floats(TOKENS * mlp.width);
    double one = milliseconds_for(&mlp, team, in, 1, out);
    double batch = milliseconds_for(&mlp, team, in, TOKENS, out);
    struct digest digest = digest_of(out, TOKENS * mlp.width);
    check_ranks_agree(team->comm, digest);

    /* The reference needs whole tensors, which only a lone rank reads. */
    if (am_size(team->comm) == 1)
        report_error(path, &mlp, in, out);
    if (am_rank(team->comm) == 0) {
        printf("shape: %zu -> %zu -> %zu\n", mlp.width, mlp.hidden, mlp.width);
        printf("kernels: %s reductions, %s matmul\n", am_kernels(), matmul_instructions());
        printf("MiB read: %.2f\n", (double)weights.bytes_read / (1 << 20));
        printf("ms for 1 token: %.3f\nms for %d tokens: %.2f\n", one, TOKENS, batch);
        printf("GFLOP/s: %.0f\n", 4e-6 * TOKENS * (double)(mlp.width * mlp.hidden) / batch);
        printf("digest: %s\n", digest.hex);
    }
    free(in);
    free(out);
    free_mlp(&mlp);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-')
        fail("usage: [allmesh run -n N] gpt2-mlp MODEL.safetensors");
    struct team team = {0};
    check(am_comm_init(NULL, &team.comm), NULL);
    run(argv[1], &team);
    am_comm_destroy(team.comm);
    return 0;
}
