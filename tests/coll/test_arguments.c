/* A bad argument fails the call on every rank, and leaves nobody waiting. */
#include "support/contiguous_case.h"
#include "support/job.h"

enum flaw {
    NULL_INPUT,
    NULL_OUTPUT,
    NO_TYPE,
    NO_OPERATION,
    BITWISE_ON_FLOATS,
    MEAN_OF_BOOL,
    SCALED_INTEGERS,
    REDUCED_OPAQUE,
    ROOT_PAST_THE_END,
    NEGATIVE_ROOT,
    PARTIAL_OVERLAP,
    ANOTHER_RANKS_PIECE,
    OVERFLOWING_COUNT,
    PART_OF_A_BLOCK,
    NO_KIND,
    SHORT_STRUCT,
    NULL_CALL,
    FLAWS
};

static am_status call_with_flaw(am_comm *comm, enum flaw flaw)
{
    float in[64] = {0}, out[64];
    am_tensor integers = am_vector(in, 4, AM_I32);
    int next = (am_rank(comm) + 1) % am_size(comm);
    describe("flaw %d", flaw);
    switch (flaw) {
    case NULL_INPUT:
        return am_all_reduce(comm, NULL, out, 4, AM_F32, AM_SUM);
    case NULL_OUTPUT:
        return am_all_reduce(comm, in, NULL, 4, AM_F32, AM_SUM);
    case NO_TYPE:
        return am_all_reduce(comm, in, out, 4, 0, AM_SUM);
    case NO_OPERATION:
        return am_all_reduce(comm, in, out, 4, AM_F32, 0);
    case BITWISE_ON_FLOATS:
        return am_all_reduce(comm, in, out, 4, AM_F32, AM_XOR);
    case MEAN_OF_BOOL:
        return am_all_reduce(comm, in, out, 4, AM_BOOL, AM_MEAN);
    case SCALED_INTEGERS:
        return am_run(comm, CALL(AM_ALL_REDUCE, AM_SCALED_SUM, integers, integers, .factor = 2));
    case REDUCED_OPAQUE:
        return am_all_reduce(comm, in, out, 4, AM_OPAQUE(4), AM_SUM);
    case ROOT_PAST_THE_END:
        return am_broadcast(comm, in, 4, AM_F32, am_size(comm));
    case NEGATIVE_ROOT:
        return am_reduce(comm, in, out, 4, AM_F32, AM_SUM, -1);
    case PARTIAL_OVERLAP:
        return am_all_reduce(comm, in, in + 1, 4, AM_F32, AM_SUM);
    case ANOTHER_RANKS_PIECE:
        return am_all_gather(comm, in + (next == am_rank(comm) ? 1 : 4 * next), in, 4, AM_F32);
    case OVERFLOWING_COUNT:
        return am_all_to_all(comm, in, out, SIZE_MAX / 2 + 1, AM_F32);
    case PART_OF_A_BLOCK:
        return am_broadcast(comm, in, 33, AM_PACKED(32, 18), 0);
    case NO_KIND:
        return am_run(comm, CALL(0));
    case SHORT_STRUCT:
        return am_run(comm, &(am_call){.struct_size = 16, .kind = AM_BARRIER});
    default:
        return am_run(comm, NULL);
    }
}

static void on_one_rank_it_sticks(struct rank *self)
{
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        am_comm *comm = split(self->comm, 0, 0);
        int culprit = flaw % self->size;
        if (self->index == culprit) {
            CHECK_STATUS(call_with_flaw(comm, flaw), AM_ERR_ARGUMENT);
        } else {
            struct call_spec spec = plain_spec(AM_ALL_REDUCE, self->round ? 5000 : 4);
            struct contiguous_case test;
            contiguous_prepare(&test, comm, &spec);
            CHECK_STATUS(contiguous_run(&test), AM_ERR_ARGUMENT);
            contiguous_verify_failed(&test);
        }
        CHECK_SAYS(comm, "rank %d", culprit);
        check_stuck(comm, AM_ERR_ARGUMENT);
        am_comm_destroy(comm);
    }
}

static void on_every_rank_it_passes(struct rank *self)
{
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        CHECK_STATUS(call_with_flaw(self->comm, flaw), AM_ERR_ARGUMENT);
        CHECK(*am_error(self->comm));
        CHECK_OK(am_comm_check(self->comm));
        check_usable(self->comm);
    }
}

static void peers_learn_the_reason(struct rank *self)
{
    float value = 0;
    CHECK_STATUS(am_broadcast(self->comm, &value, 1, AM_F32, self->index == 1 ? 77 : 0),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "rank 1");
    CHECK_SAYS(self->comm, "root");
    CHECK_SAYS(self->comm, "77");
}

static void null_communicator(void **state)
{
    (void)state;
    float value = 0;
    am_request *request;
    CHECK_STATUS(am_all_reduce(NULL, &value, &value, 1, AM_F32, AM_SUM), AM_ERR_ARGUMENT);
    CHECK(*am_error(NULL));
    CHECK_STATUS(am_barrier(NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_all_gather(NULL, &value, &value, 1, AM_F32), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_send(NULL, &value, 1, AM_F32, 0, 0), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_run(NULL, CALL(AM_BARRIER)), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_post(NULL, CALL(AM_BARRIER), &request), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_comm_check(NULL), AM_ERR_ARGUMENT);
    am_comm_destroy(NULL);
}

static void a_binding_refuses_in_its_own_words(struct rank *self)
{
    CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .refusal = "100%s odd")), AM_ERR_ARGUMENT);
    check_usable(self->comm);
    const char *refusal = self->index == 1 ? "100%s odd" : NULL;
    CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .refusal = refusal)), AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "%s", "100%s odd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(on_one_rank_it_sticks, .sizes = {2, 5}, .rounds = 2),
        ON_BOTH(on_every_rank_it_passes, .sizes = {1, 2, 5}),
        ON_BOTH(peers_learn_the_reason, .sizes = {3}),
        ON_BOTH(a_binding_refuses_in_its_own_words, .sizes = {2}),
        cmocka_unit_test(null_communicator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
