/* Solves Poisson's equation, -u_xx - u_yy = 1 on the unit square with u = 0 on its edge, by
 * conjugate gradients. Each rank has a band of the grid's rows. bench/cg_mpi.c is the MPI twin.
 *
 *     allmesh run -n 4 cg N SOLVES [FILE]
 *
 * The grid has N x N inner points. The time is a mean over SOLVES repeats. FILE gets u, as f64. */
#include <allmesh.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static am_comm *comm;
static int above, below;          /* the neighbouring ranks */
static size_t n, rows;            /* rows in the whole grid, and in this rank's band */
static unsigned long long digest; /* of every dot product: the same on any number of ranks */

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "cg: %s\n", why);
    exit(EXIT_FAILURE);
}

static void check(am_status status)
{
    if (status != AM_OK)
        fail(am_error(comm));
}

static size_t parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > 40000)
        fail("N and SOLVES must be whole numbers from 1 to 40000");
    return (size_t)count;
}

static double *new_rows(size_t count)
{
    double *values = calloc(count, n * sizeof *values);
    if (!values)
        fail("no memory for the grid");
    return values;
}

static double dot(const double *a, const double *b)
{
    union {
        double value;
        uint64_t bits;
    } sum;
    check(am_exact_dot(comm, a, b, &sum.value, rows * n, AM_F64));
    digest = (digest ^ sum.bits) * 0x100000001B3;
    return sum.value;
}

/* Fills the row before p and the row after it. At the grid's edge they stay zero. */
static void exchange_halos(double *p)
{
    am_request *requests[4];
    check(am_post_recv(comm, p - n, n, AM_F64, above, 0, NULL, &requests[0]));
    check(am_post_recv(comm, p + rows * n, n, AM_F64, below, 0, NULL, &requests[1]));
    check(am_post_send(comm, p, n, AM_F64, above, 0, &requests[2]));
    check(am_post_send(comm, p + (rows - 1) * n, n, AM_F64, below, 0, &requests[3]));
    check(am_wait_all(requests, 4));
}

/* q = A p, for the five-point stencil. */
static void multiply(double *p, double *q)
{
    exchange_halos(p);
    for (size_t row = 0; row < rows; row++, p += n, q += n)
        for (size_t i = 0; i < n; i++)
            q[i] = 4 * p[i] - (p - n)[i] - p[n + i] - (i > 0 ? p[i - 1] : 0) -
                   (i + 1 < n ? p[i + 1] : 0);
}

/* Returns the number of iterations that it took to shrink the residual by 10^10. */
static int solve(double *u)
{
    double *r = new_rows(rows), *q = new_rows(rows), *padded = new_rows(rows + 2), *p = padded + n;
    for (size_t i = 0; i < rows * n; i++) {
        u[i] = 0;
        p[i] = r[i] = 1 / (double)((n + 1) * (n + 1));
    }
    int iterations = 0;
    for (double rr = dot(r, r), goal = 1e-20 * rr; rr > goal; iterations++) {
        multiply(p, q);
        double alpha = rr / dot(p, q), previous = rr;
        for (size_t i = 0; i < rows * n; i++) {
            u[i] += alpha * p[i];
            r[i] -= alpha * q[i];
        }
        rr = dot(r, r);
        double beta = rr / previous;
        for (size_t i = 0; i < rows * n; i++)
            p[i] = r[i] + beta * p[i];
    }
    free(r);
    free(q);
    free(padded);
    return iterations;
}

static void save(const double *u, const char *path)
{
    double *whole = am_rank(comm) == 0 ? new_rows(n) : NULL;
    am_call gather = {sizeof gather, AM_GATHER, .in = am_matrix(u, rows, n, AM_F64),
                      .out = am_matrix(whole, n, n, AM_F64)};
    check(am_run(comm, &gather));
    if (am_rank(comm) == 0) {
        FILE *file = fopen(path, "wb");
        if (!file || fwrite(whole, sizeof *whole, n * n, file) < n * n || fclose(file) != 0)
            fail("cannot write FILE");
    }
    free(whole);
}

int main(int argc, char **argv)
{
    check(am_comm_init(NULL, &comm));
    int rank = am_rank(comm), ranks = am_size(comm);
    if (argc < 3 || argc > 4)
        fail("usage: cg N SOLVES [FILE]");
    n = parse_count(argv[1]);
    size_t solves = parse_count(argv[2]);
    if (n < (size_t)ranks)
        fail("N must be at least the number of ranks");
    rows = n / ranks + ((size_t)rank < n % ranks); /* the split that the gather expects */
    above = rank > 0 ? rank - 1 : AM_NULL_PEER;
    below = rank + 1 < ranks ? rank + 1 : AM_NULL_PEER;

    double *u = new_rows(rows);
    int iterations = 0;
    struct timespec t0, t1;
    check(am_barrier(comm));
    clock_gettime(CLOCK_MONOTONIC, &t0);
    for (size_t i = 0; i < solves; i++)
        iterations = solve(u);
    clock_gettime(CLOCK_MONOTONIC, &t1);
    double seconds = difftime(t1.tv_sec, t0.tv_sec) + 1e-9 * (double)(t1.tv_nsec - t0.tv_nsec);
    if (rank == 0)
        printf("iterations: %d\ndigest: %llx\nseconds: %g\n", iterations, digest,
               seconds / (double)solves);
    if (argc == 4)
        save(u, argv[3]);
    free(u);
    am_comm_destroy(comm);
    return EXIT_SUCCESS;
}
