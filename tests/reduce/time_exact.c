/* Times exact sums and dot products against a plain ordered loop, and prints a Markdown table.
 *
 *     time_exact [SET]     on one core, with the best kernel set or the one named
 *     time_exact ranks     whole calls on short vectors; start it with `allmesh run` */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "reduce/reduce.h"
#include "support/check.h"
#include "support/clock.h"
#include "support/rng.h"

enum { MOST_TERMS = 1000000, ROUNDS = 9 };

enum distribution { UNIFORM, CANCELLING, WIDE, FULL, OUTLIERS, DISTRIBUTIONS };
static const char *const names[] = {"uniform", "cancelling", "wide", "full range", "outliers"};

struct operands {
    am_dtype dtype;
    void *a, *b; /* b is NULL for a sum */
    size_t count;
};

static double draw(struct rng *rng, enum distribution distribution, int limit)
{
    double value = ldexp((double)(int64_t)random_bits(rng), -63);
    int reach = distribution == CANCELLING ? limit / 16 : distribution == WIDE ? limit / 4 : limit;
    if (distribution == UNIFORM || (distribution == OUTLIERS && !one_in(rng, 100)))
        return value;
    return ldexp(value, random_below(rng, 2 * reach) - reach);
}

/* To cancel, the second half mirrors the first, with the sign given. */
static void fill(void *data, const struct operands *operands, enum distribution distribution,
                 int sign)
{
    struct rng rng = {(uint64_t)sign};
    double *doubles = data;
    float *floats = data;
    for (size_t i = 0, mirror = operands->count - 1; i < operands->count; i++, mirror--) {
        bool mirrors = distribution == CANCELLING && mirror < i;
        if (operands->dtype == AM_F64)
            doubles[i] = mirrors ? sign * doubles[mirror] : draw(&rng, distribution, 1000);
        else
            floats[i] =
                mirrors ? (float)sign * floats[mirror] : (float)draw(&rng, distribution, 120);
    }
}

#define PLAIN_LOOP(type)                               \
    do {                                               \
        const type *a = operands->a, *b = operands->b; \
        type sum = 0;                                  \
        for (size_t i = 0; !b && i < count; i++)       \
            sum += a[i];                               \
        for (size_t i = 0; b && i < count; i++)        \
            sum += a[i] * b[i];                        \
        *(type *)out = sum;                            \
    } while (0)

__attribute__((noinline)) static void plain(const struct operands *operands, void *out)
{
    size_t count = operands->count;
    if (operands->dtype == AM_F64)
        PLAIN_LOOP(double);
    else
        PLAIN_LOOP(float);
}

static void exact(const struct operands *operands, void *out)
{
    if (operands->b)
        am_exact_dot_local(operands->a, operands->b, out, operands->count, operands->dtype);
    else
        am_exact_sum_local(operands->a, out, operands->count, operands->dtype);
}

static am_comm *comm;

static void plain_on_ranks(const struct operands *operands, void *out)
{
    plain(operands, out);
    CHECK_OK(am_all_reduce(comm, out, out, 1, operands->dtype, AM_SUM));
}

static void exact_on_ranks(const struct operands *operands, void *out)
{
    if (operands->b)
        CHECK_OK(
            am_exact_dot(comm, operands->a, operands->b, out, operands->count, operands->dtype));
    else
        CHECK_OK(am_exact_sum(comm, operands->a, out, operands->count, operands->dtype));
}

typedef void contender(const struct operands *operands, void *out);

/* The least nanoseconds for a call of each, over rounds in which they alternate. */
static void race(contender *const contenders[2], const struct operands *operands, double least[2])
{
    size_t repeats = 1 + 200000 / (operands->count + 100);
    clockid_t clock = comm ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    least[0] = least[1] = INFINITY;
    for (int turn = 0; turn < 2 * (comm ? 5 * ROUNDS : ROUNDS); turn++) {
        double start = read_clock(clock), out;
        for (size_t i = 0; i < repeats; i++) {
            contenders[turn % 2](operands, &out);
            __asm__ volatile("" : : "r"(&out) : "memory");
        }
        least[turn % 2] =
            fmin(least[turn % 2], 1e9 * (read_clock(clock) - start) / (double)repeats);
    }
}

static void print_row(const struct operands *operands)
{
    contender *const contenders[] = {comm ? plain_on_ranks : plain, comm ? exact_on_ranks : exact};
    bool prints = !comm || am_rank(comm) == 0;
    for (int distribution = 0; distribution < DISTRIBUTIONS; distribution++) {
        double least[2];
        fill(operands->a, operands, distribution, -1);
        if (operands->b)
            fill(operands->b, operands, distribution, 1);
        race(contenders, operands, least);
        if (prints && distribution == 0)
            printf("| %s %s | %zu | %.0f |", am_dtype_name(operands->dtype),
                   operands->b ? "dot" : "sum", operands->count, least[0]);
        if (prints)
            printf(" %.2f |%s", least[1] / least[0], distribution + 1 < DISTRIBUTIONS ? "" : "\n");
    }
}

static void print_heading(void)
{
    printf("%s kernels: the exact time over the plain time\n\n| call | terms | plain, ns |",
           am_kernels());
    for (int distribution = 0; distribution < DISTRIBUTIONS; distribution++)
        printf(" %s |", names[distribution]);
    printf("\n|---|--:|--:|--:|--:|--:|--:|--:|\n");
}

int main(int argc, char **argv)
{
    static const size_t counts[] = {10, 100, 1000, 10000, MOST_TERMS};
    if (argc > 1 && strcmp(argv[1], "ranks") == 0) {
        CHECK_OK(am_comm_init(NULL, &comm));
    } else if (argc > 1 && !am__use_kernel_set(argv[1])) {
        fprintf(stderr, "time_exact: this CPU runs no kernel set named %s\n", argv[1]);
        return EXIT_FAILURE;
    }
    if (!comm || am_rank(comm) == 0)
        print_heading();
    void *a = allocate(MOST_TERMS * sizeof(double)), *b = allocate(MOST_TERMS * sizeof(double));
    for (int form = 0; form < (comm ? 2 : 4); form++)
        for (int i = 0; i < (comm ? 3 : COUNT(counts)); i++)
            print_row(
                &(struct operands){form < 2 ? AM_F64 : AM_F32, a, form % 2 ? b : NULL, counts[i]});
    free(a);
    free(b);
    am_comm_destroy(comm);
    return EXIT_SUCCESS;
}
