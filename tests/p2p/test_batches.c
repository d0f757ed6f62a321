/* Batches: several calls with one request and one result. */
#include "support/job.h"
#include "support/message.h"

enum { LONG = 300007 };

static void a_batch_is_one_request(struct rank *self)
{
    int32_t sum = self->index, root = self->index + 10;
    int next = (self->index + 1) % self->size, last = (self->index + self->size - 1) % self->size;
    struct message out = message_to(next, 0, LONG, self->index),
                   in = message_from(last, 0, LONG, last);
    am_stats stats = {.struct_size = sizeof stats};
    am_tensor sums = am_vector(&sum, 1, AM_I32), roots = am_vector(&root, 1, AM_I32);
    const am_call calls[] = {out.call,
                             *CALL(AM_ALL_REDUCE, AM_SUM, .in = sums, .out = sums, .stats = &stats),
                             in.call, *CALL(AM_BROADCAST, .in = roots, .out = roots)};
    CHECK_OK(am_run_batch(self->comm, calls, COUNT(calls)));
    CHECK(sum == self->size * (self->size - 1) / 2 && root == 10);
    CHECK_TEXT(stats.name, "all_reduce");
    message_verify(out);
    message_verify(in);
    CHECK_OK(am_run_batch(self->comm, NULL, 0));
}

static void a_batch_is_checked_as_one(struct rank *self)
{
    am_call calls[3] = {*CALL(AM_BARRIER), *CALL(AM_BARRIER), *CALL(AM_BARRIER)};
    bool differs = self->index == 1;
    calls[2].refusal = differs && self->round == 1 ? "it is sparse" : NULL;
    calls[0].struct_size = differs && self->round == 2 ? 0 : sizeof *calls;
    CHECK_STATUS(am_run_batch(self->comm, differs && self->round == 3 ? NULL : calls,
                              differs && self->round == 0 ? 2 : 3),
                 self->round ? AM_ERR_ARGUMENT : AM_ERR_MISMATCH);
    static const char *const words[] = {"rank 1 called barrier in a batch of 2 collectives",
                                        "it is sparse", "struct_size", "is NULL"};
    CHECK_SAYS(self->comm, "%s", words[self->round]);
}

/* Rank 0's next call must not be taken for the second of the others' batch. */
static void batches_that_all_start_badly_must_agree_too(struct rank *self)
{
    const am_call calls[] = {*CALL(AM_BARRIER, .refusal = "no"), *CALL(AM_BARRIER)};
    CHECK_STATUS(am_run_batch(self->comm, calls, self->index ? 2 : 1), AM_ERR_ARGUMENT);
    check_stuck(self->comm, AM_ERR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_batch_is_one_request, .sizes = {1, 3}),
        ON_PROCESSES(a_batch_is_checked_as_one, .sizes = {3}, .rounds = 4),
        ON_PROCESSES(batches_that_all_start_badly_must_agree_too, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
