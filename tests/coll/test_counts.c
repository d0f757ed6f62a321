/* The calls with counts and displacements: am_all_gatherv, am_gatherv, am_scatterv and
 * am_all_to_allv. */
#include "support/counted_case.h"

enum { TURNS = 64, ROOM = 8 * MOST_RANKS, UNTOUCHED = -7 };

static void play(struct generator *gen)
{
    struct counted_case test;
    counted_prepare(gen, &test);
    CHECK_OK(counted_run(&test));
    counted_verify(&test);
}

static void pieces_arrive_and_gaps_stay(struct rank *self)
{
    sweep(self, TURNS, play);
}

/* A halo exchange within one array: ghost, edge, interior, edge, ghost. */
static void sent_and_received_pieces_may_interleave(struct rank *self)
{
    int left = (self->index + self->size - 1) % self->size, right = (self->index + 1) % self->size;
    int32_t cells[] = {UNTOUCHED, 10 * self->index, UNTOUCHED, 10 * self->index + 1, UNTOUCHED};
    size_t counts[MOST_RANKS] = {0}, from[MOST_RANKS] = {0}, to[MOST_RANKS] = {0};
    counts[left] = counts[right] = from[left] = 1;
    from[right] = 3;
    to[right] = 4;
    CHECK_OK(am_all_to_allv(self->comm, cells, counts, from, cells, counts, to, AM_I32));
    CHECK_BYTES(
        cells,
        ((int32_t[]){10 * left + 1, 10 * self->index, UNTOUCHED, 10 * self->index + 1, 10 * right}),
        sizeof cells);
}

static void one_piece_may_be_sent_to_all(struct rank *self)
{
    int32_t own = self->index, all[3];
    const size_t ones[] = {1, 1, 1}, zeros[] = {0, 0, 0};
    CHECK_OK(am_all_to_allv(self->comm, &own, ones, zeros, all, ones, NULL, AM_I32));
    CHECK_BYTES(all, ((int32_t[]){0, 1, 2}), sizeof all);
}

/* Two elements between each two ranks, until a test changes that. */
struct buffers {
    int32_t in[ROOM], out[ROOM];
    size_t usual[MOST_RANKS], counts[MOST_RANKS], displacements[MOST_RANKS];
};

static void fill(struct buffers *buffers)
{
    for (int i = 0; i < ROOM; i++) {
        buffers->in[i] = i;
        buffers->out[i] = UNTOUCHED;
    }
    for (size_t rank = 0; rank < MOST_RANKS; rank++) {
        buffers->usual[rank] = buffers->counts[rank] = 2;
        buffers->displacements[rank] = 4 * rank;
    }
}

static void check_untouched(const struct buffers *buffers)
{
    for (int i = 0; i < ROOM; i++)
        CHECK_EQUAL(buffers->out[i], UNTOUCHED);
}

/* Rank 1 has another idea of a piece of rank 0's. */
static void differing_counts_are_a_mismatch(struct rank *self)
{
    am_comm *comm = self->comm;
    struct buffers b;
    fill(&b);
    b.counts[0] += self->index == 1;
    const size_t *places = b.displacements;
    switch (self->round) {
    case 0:
        CHECK_STATUS(am_all_to_allv(comm, b.in, b.usual, NULL, b.out, b.counts, places, AM_I32),
                     AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "on rank 1, recv_counts[0] is 3, but rank 0 sends it 2");
        break;
    case 1:
        CHECK_STATUS(am_all_to_allv(comm, b.in, b.counts, NULL, b.out, b.usual, places, AM_I32),
                     AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "on rank 0, recv_counts[1] is 2, but rank 1 sends it 3");
        break;
    case 2:
        b.counts[self->size - 1] += 3;
        CHECK_STATUS(
            am_all_gatherv(comm, b.in, b.counts[self->index], b.out, b.counts, NULL, AM_I32),
            AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "rank 1 passed the split 3:");
        CHECK_SAYS(comm, "rank 0 passed the split 2:");
        break;
    case 3:
        CHECK_STATUS(am_gatherv(comm, b.in, 2, b.out, b.counts, places, AM_I32, 1),
                     AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "rank 0 passed 2 x i32, but rank 1, the root, has a share of 3 x i32");
        break;
    default:
        CHECK_STATUS(am_scatterv(comm, b.in, b.counts, places, b.out, 2, AM_I32, 1),
                     AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "rank 0 passed 2 x i32, but rank 1, the root, has a share of 3 x i32");
    }
    check_untouched(&b);
    check_stuck(comm, AM_ERR_MISMATCH);
}

static const char *const flaws[] = {
    "recv_counts is NULL",
    "send_counts add up to more than a size_t holds",
    "out spans more bytes than an address space holds",
    "recv_displacements[1] is 18446744073709551615, so that its part ends beyond",
    "send_displacements[1] is 2305843009213693951, so that its part ends beyond",
    "the parts from rank 0 and rank 1 overlap in out",
    "the parts from rank 1 and rank 0 overlap in out",
    "in overlaps the part from rank 0 in out",
    "in overlaps the part from rank 1 in out",
    "count is 3, but counts[",
    "displacements[1] is 3, which is not whole blocks of 2",
    "out is NULL",
};

static am_status call_with_flaw(am_comm *comm, int flaw, struct buffers *b)
{
    size_t *counts = b->counts, *places = b->displacements;
    describe("%s", flaws[flaw]);
    switch (flaw) {
    case 0:
        return am_all_to_allv(comm, b->in, counts, NULL, b->out, NULL, NULL, AM_I32);
    case 1:
        counts[0] = SIZE_MAX;
        return am_all_to_allv(comm, b->in, counts, NULL, b->out, b->usual, NULL, AM_I32);
    case 2:
        counts[0] = SIZE_MAX / 2;
        return am_all_to_allv(comm, b->in, b->usual, NULL, b->out, counts, NULL, AM_I32);
    case 3:
        places[1] = SIZE_MAX;
        return am_all_to_allv(comm, b->in, counts, NULL, b->out, counts, places, AM_I32);
    case 4:
        places[1] = PTRDIFF_MAX / sizeof(int32_t);
        return am_all_to_allv(comm, b->in, counts, places, b->out, counts, NULL, AM_I32);
    case 5:
        places[1] = 1;
        return am_all_gatherv(comm, b->in, 2, b->out, counts, places, AM_I32);
    case 6:
        places[0] = 5;
        return am_all_to_allv(comm, b->in, counts, NULL, b->out, counts, places, AM_I32);
    case 7:
        return am_all_to_allv(comm, b->out, counts, NULL, b->out, counts, places, AM_I32);
    case 8:
        return am_all_gatherv(comm, b->out + 5, 2, b->out, counts, places, AM_I32);
    case 9:
        return am_all_gatherv(comm, b->in, 3, b->out, counts, NULL, AM_I32);
    case 10:
        places[1] = 3;
        return am_all_gatherv(comm, b->in, 2, b->out, counts, places, AM_PACKED(2, 4));
    default:
        return am_all_gatherv(comm, b->in, 2, NULL, counts, places, AM_I32);
    }
}

static void a_bad_argument_on_one_rank_is_told_to_all(struct rank *self)
{
    for (int flaw = 0; flaw < COUNT(flaws); flaw++) {
        am_comm *comm = split(self->comm, 0, 0);
        int culprit = flaw % self->size;
        struct buffers b;
        fill(&b);
        CHECK_STATUS(self->index == culprit
                         ? call_with_flaw(comm, flaw, &b)
                         : am_all_to_allv(comm, b.in, b.usual, NULL, b.out, b.usual, NULL, AM_I32),
                     AM_ERR_ARGUMENT);
        CHECK_SAYS(comm, "on rank %d, %s", culprit, flaws[flaw]);
        check_untouched(&b);
        am_comm_destroy(comm);
    }
}

static void a_bad_argument_on_every_rank_passes(struct rank *self)
{
    for (int flaw = 0; flaw < COUNT(flaws); flaw++) {
        struct buffers b;
        fill(&b);
        CHECK_STATUS(call_with_flaw(self->comm, flaw, &b), AM_ERR_ARGUMENT);
        check_usable(self->comm);
    }
    CHECK_STATUS(am_all_gatherv(NULL, NULL, 0, NULL, NULL, NULL, AM_I32), AM_ERR_ARGUMENT);
}

int main(void)
{
    /* With chunks of 64 bytes, three ranks compare the counts of an exchange as many would. */
    const struct CMUnitTest tests[] = {
        SWEEPS(pieces_arrive_and_gaps_stay),
        ON_BOTH(sent_and_received_pieces_may_interleave, .sizes = {3, 4}),
        ON_BOTH(one_piece_may_be_sent_to_all, .sizes = {3}),
        ON_BOTH(differing_counts_are_a_mismatch, .sizes = {2, 4}, .rounds = 5),
        ON_BOTH(differing_counts_are_a_mismatch, .sizes = {4, 5}, .rounds = 2,
                .options.chunk_bytes = 64),
        ON_BOTH(a_bad_argument_on_one_rank_is_told_to_all, .sizes = {3}),
        ON_BOTH(a_bad_argument_on_every_rank_passes, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
