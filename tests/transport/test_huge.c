/* Counts past 2^31 and offsets past 2^32, in a few MiB of real memory. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/job.h"
#include "support/rng.h"

/* A piece is a first window, a second one mapped over and over, and a third that starts at 2^31. */
enum { WINDOW = 2 << 20, WINDOWS = 3 };
#define PIECE (((size_t)1 << 31) + WINDOW)
static const size_t window_starts[WINDOWS] = {0, WINDOW, PIECE - WINDOW};

static char *map_pieces(int pieces)
{
    if (THREAD_SANITIZER)
        skip_because("ThreadSanitizer would need tens of GiB to shadow the buffers");
    char *base = mmap(NULL, pieces * PIECE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int file = memfd_create("windows", 0);
    CHECK(base != MAP_FAILED && ftruncate(file, pieces * WINDOWS * WINDOW) == 0);
    for (size_t at = 0; at < pieces * PIECE; at += WINDOW) {
        size_t within = at % PIECE;
        size_t window = at / PIECE * WINDOWS + (within > 0) + (within == PIECE - WINDOW);
        CHECK(mmap(base + at, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                   file, (off_t)(window * WINDOW)) != MAP_FAILED);
    }
    close(file);
    return base;
}

static char *input_of(int rank)
{
    char *piece = map_pieces(1);
    for (int window = 0; window < WINDOWS; window++)
        fill_with_noise(piece + window_starts[window], WINDOW, rank * WINDOWS + window);
    return piece;
}

/* The piece is the sum of the inputs of ranks first to last. */
static void check_piece(const char *piece, int first, int last)
{
    unsigned char *part = allocate(WINDOW), *sum = allocate(WINDOW);
    for (int window = 0; window < WINDOWS; window++) {
        describe("window %d of ranks %d to %d", window, first, last);
        memset(sum, 0, WINDOW);
        for (int rank = first; rank <= last; rank++) {
            fill_with_noise(part, WINDOW, rank * WINDOWS + window);
            for (size_t i = 0; i < WINDOW; i++)
                sum[i] += part[i];
        }
        CHECK_BYTES(piece + window_starts[window], sum, WINDOW);
    }
    free(part);
    free(sum);
}

static void all_reduce(struct rank *self)
{
    char *in = input_of(self->index), *out = map_pieces(1);
    CHECK_OK(am_all_reduce(self->comm, in, out, PIECE, AM_U8, AM_SUM));
    check_piece(out, 0, 1);
}

static void gather(struct rank *self)
{
    char *in = input_of(self->index), *out = self->index == 0 ? map_pieces(2) : NULL;
    CHECK_OK(am_gather(self->comm, in, out, PIECE, AM_U8, 0));
    for (int rank = 0; out && rank < 2; rank++)
        check_piece(out + rank * PIECE, rank, rank);
}

static void send_and_receive(struct rank *self)
{
    char *data = input_of(self->index);
    CHECK_OK(self->index == 0 ? am_send(self->comm, data, PIECE, AM_U8, 1, 0)
                              : am_recv(self->comm, data, PIECE, AM_U8, 0, 0));
    check_piece(data, 0, 0);
}

static void counts_that_differ_by_2_to_the_32(struct rank *self)
{
    size_t count = 8 + ((size_t)self->index << 32);
    CHECK_STATUS(am_broadcast(self->comm, map_pieces(2), count, AM_U8, 0), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "4294967304 x u8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(all_reduce, .sizes = {2}),
        ON_PROCESSES(gather, .sizes = {2}),
        ON_PROCESSES(send_and_receive, .sizes = {2}),
        ON_PROCESSES(counts_that_differ_by_2_to_the_32, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
