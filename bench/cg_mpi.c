/* Solves Poisson's equation, -u_xx - u_yy = 1 on the unit square with u = 0 on its edge, by
 * conjugate gradients. Each rank has a band of the grid's rows. This is examples/cg.c on MPI.
 *
 *     mpirun -n 4 cg N SOLVES [FILE]
 *
 * The grid has N x N inner points. The time is a mean over SOLVES repeats. FILE gets u, as f64. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks;
static int above, below; /* the neighbouring ranks */
static size_t n, rows;   /* rows in the whole grid, and in this rank's band */

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "cg: %s\n", why);
    exit(EXIT_FAILURE);
}

static size_t parse_count(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > 40000)
        fail("N and SOLVES must be whole numbers from 1 to 40000");
    return (size_t)count;
}

static size_t rows_of(int owner)
{
    return n / ranks + ((size_t)owner < n % ranks);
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
    double sum = 0;
    for (size_t i = 0; i < rows * n; i++)
        sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* Fills the row before p and the row after it. At the grid's edge they stay zero. */
static void exchange_halos(double *p)
{
    MPI_Request requests[4];
    MPI_Irecv(p - n, (int)n, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(p + rows * n, (int)n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(p, (int)n, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(p + (rows - 1) * n, (int)n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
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
    double *whole = rank == 0 ? new_rows(n) : NULL;
    int *counts = calloc(2 * (size_t)ranks, sizeof *counts);
    if (!counts)
        fail("no memory for the counts");
    int *starts = counts + ranks;
    for (int i = 0; i < ranks; i++) {
        counts[i] = (int)(rows_of(i) * n);
        starts[i] = i > 0 ? starts[i - 1] + counts[i - 1] : 0;
    }
    MPI_Gatherv(u, counts[rank], MPI_DOUBLE, whole, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        FILE *file = fopen(path, "wb");
        if (!file || fwrite(whole, sizeof *whole, n * n, file) < n * n || fclose(file) != 0)
            fail("cannot write FILE");
    }
    free(counts);
    free(whole);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 3 || argc > 4)
        fail("usage: cg N SOLVES [FILE]");
    n = parse_count(argv[1]);
    size_t solves = parse_count(argv[2]);
    if (n < (size_t)ranks)
        fail("N must be at least the number of ranks");
    rows = rows_of(rank);
    above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;

    double *u = new_rows(rows);
    int iterations = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (size_t i = 0; i < solves; i++)
        iterations = solve(u);
    double seconds = MPI_Wtime() - start;
    if (rank == 0)
        printf("iterations: %d\nseconds: %g\n", iterations, seconds / (double)solves);
    if (argc == 4)
        save(u, argv[3]);
    free(u);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
