#include "fuzz/stream_double.h"
#include "fuzz/targets.h"
#include "support/contiguous_case.h"

enum { CHOICE_BYTES = 4, EDIT_BYTES = 3, MOST_RANKS = 5 };
enum { MISMATCH = AM_BROADCAST + 1, EXCHANGE, RAGGED_GATHER, MESSAGE, LAST_FORM = MESSAGE };

struct edits {
    const uint8_t *start, *end;
};

struct part {
    struct contiguous_case test;
    size_t send_counts[MOST_RANKS], recv_counts[MOST_RANKS];
    am_request *request;
};

static void apply_edits(unsigned char *bytes, size_t count, size_t offset, const void *context)
{
    const struct edits *edits = context;
    for (const uint8_t *edit = edits->start; edits->end - edit >= EDIT_BYTES; edit += EDIT_BYTES) {
        size_t at = (size_t)(edit[0] | edit[1] << 8) - offset;
        if (at < count)
            bytes[at] ^= edit[2];
    }
}

/* The other forms borrow the guarded buffers of a flat call. */
static void post_part(struct part *part, am_comm *comm, int form, size_t count)
{
    int rank = am_rank(comm);
    am_kind kind = form <= AM_BROADCAST    ? (am_kind)form
                   : form == EXCHANGE      ? AM_ALL_TO_ALL
                   : form == RAGGED_GATHER ? AM_ALL_GATHER
                                           : AM_ALL_REDUCE;
    struct call_spec spec = plain_spec(kind, count + (form == MISMATCH && rank == 1));
    spec.dtype = count % 2 ? AM_BF16 : AM_F32;
    contiguous_prepare(&part->test, comm, &spec);
    am_call call = part->test.call;
    for (int peer = 0; peer < MOST_RANKS; peer++)
        part->send_counts[peer] = count;
    call.send_counts = part->send_counts;
    call.recv_counts = part->recv_counts;
    call.ragged = form == RAGGED_GATHER;
    call.peer = rank ? AM_ANY_SOURCE : am_size(comm) - 1;
    if (form == EXCHANGE || form == MESSAGE)
        call.kind = form == EXCHANGE ? AM_EXCHANGE : rank ? AM_RECV : AM_SEND;
    if (form != MESSAGE || rank == 0 || rank == am_size(comm) - 1)
        part->request = post(comm, &call);
}

static enum reaction reaction_of(const struct part *parts, int size, am_status proper)
{
    bool refused = false, waiting = false;
    for (int rank = 0; rank < size; rank++) {
        bool finished = true;
        am_status status = parts[rank].request ? am_test(parts[rank].request, &finished) : proper;
        refused |= finished && status != proper;
        waiting |= !finished;
    }
    return refused ? REFUSED : waiting ? STILL_WAITING : ACCEPTED;
}

enum reaction fuzz_frames(const uint8_t *input, size_t bytes)
{
    if (bytes < CHOICE_BYTES)
        return STILL_WAITING;
    struct edits edits = {input + CHOICE_BYTES, input + bytes};
    int size = 2 + input[0] % (MOST_RANKS - 1), form = 1 + input[1] % LAST_FORM;
    struct stream_double *job =
        double_open((struct scenario){.size = size,
                                      .ranks_per_host = 1 + (size > 2 && input[2] & 1),
                                      .chunk_bytes = input[2] & 2 ? 64 : 256,
                                      .tamper = apply_edits,
                                      .context = &edits});
    struct part parts[MOST_RANKS] = {0};
    for (int rank = 0; rank < size; rank++)
        post_part(&parts[rank], double_comm(job, rank), form, input[3] % 100);
    double_settle(job);
    enum reaction reaction = reaction_of(parts, size, form == MISMATCH ? AM_ERR_MISMATCH : AM_OK);
    double_close(job);
    for (int rank = 0; rank < size; rank++)
        contiguous_verify_failed(&parts[rank].test);
    CHECK(reaction == ACCEPTED || bytes >= CHOICE_BYTES + EDIT_BYTES);
    return reaction;
}
