/* When one rank disagrees, that very call fails on all, says how, and writes only to its output.
 * Each case gets a new communicator, split from the job's, since the failure sticks. */
#include "support/contiguous_case.h"
#include "support/job.h"

/* A different rank for each round and kind. */
static int odd_rank(const struct rank *self, am_kind kind)
{
    return (self->round + (int)kind) % self->size;
}

static void check_names_two_ranks(const am_comm *comm, int odd)
{
    CHECK_SAYS(comm, "rank %d", odd);
    CHECK(strstr(strstr(am_error(comm), "rank ") + 1, "rank "));
    if (am_size(comm) == 2)
        CHECK_SAYS(comm, "rank %d", 1 - odd);
}

/* Returns the failed communicator, for the caller to read its message. */
static am_comm *disagree(struct rank *self, struct call_spec usual, struct call_spec unusual)
{
    am_comm *comm = split(self->comm, 0, 0);
    int odd = odd_rank(self, usual.kind);
    struct contiguous_case test;
    contiguous_prepare(&test, comm, self->index == odd ? &unusual : &usual);
    CHECK_STATUS(contiguous_run(&test), AM_ERR_MISMATCH);
    contiguous_verify_failed(&test);
    check_names_two_ranks(comm, odd);
    return comm;
}

static void check_says_both(am_comm *comm, const char *one, const char *other)
{
    CHECK_SAYS(comm, "%s", one);
    CHECK_SAYS(comm, "%s", other);
    check_stuck(comm, AM_ERR_MISMATCH);
    CHECK_SAYS(comm, "%s", one);
    am_comm_destroy(comm);
}

/* The pairs lie on both sides of the switches between algorithms. */
static const size_t count_pairs[][2] = {{6, 7},     {7, 0},     {0, 7000},
                                        {70, 7000}, {7000, 70}, {7000, 7001}};

static void differing_count(struct rank *self)
{
    const size_t *counts = count_pairs[self->round];
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        am_comm *comm = disagree(self, plain_spec(kind, counts[0]), plain_spec(kind, counts[1]));
        CHECK_SAYS(comm, "%zu x f32", counts[0]);
        CHECK_SAYS(comm, "%zu x f32", counts[1]);
        check_says_both(comm, am_kind_name(kind), "#1");
    }
}

/* Empty calls are checked like any other. */
static const size_t counts[] = {0, 3, 5000};

static void differing_type_of_one_width(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec usual = plain_spec(kind, counts[self->round]), unusual = usual;
        unusual.dtype = AM_I32;
        check_says_both(disagree(self, usual, unusual), "f32", "i32");
    }
}

static void differing_opaque_width(struct rank *self)
{
    struct call_spec usual = plain_spec(AM_ALL_GATHER, counts[self->round]), unusual = usual;
    usual.dtype = AM_OPAQUE(12);
    unusual.dtype = AM_OPAQUE(20);
    check_says_both(disagree(self, usual, unusual), "12", "20");
}

static void differing_operation(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec usual = plain_spec(kind, counts[self->round]), unusual = usual;
        unusual.op = AM_MAX;
        if (kind_reduces(kind))
            check_says_both(disagree(self, usual, unusual), "sum", "max");
    }
}

static void differing_root(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec usual = plain_spec(kind, counts[self->round]), unusual = usual;
        unusual.root = 1;
        if (kind_has_root(kind))
            check_says_both(disagree(self, usual, unusual), "root 0", "root 1");
    }
}

static void differing_kind(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        am_kind other = kind % AM_BROADCAST + 1;
        size_t count = counts[self->round];
        am_comm *comm = disagree(self, plain_spec(kind, count), plain_spec(other, count));
        check_says_both(comm, am_kind_name(kind), am_kind_name(other));
    }
}

static void barrier_facing_another_collective(struct rank *self)
{
    am_comm *comm = self->comm, *group;
    void *memory;
    am_status status = self->index == 1   ? am_barrier(comm)
                       : self->round == 0 ? am_all_reduce(comm, NULL, NULL, 0, AM_F32, AM_SUM)
                       : self->round == 1 ? am_alloc(comm, 100, &memory)
                                          : am_comm_split(comm, 0, 0, &group);
    CHECK_STATUS(status, AM_ERR_MISMATCH);
    CHECK_SAYS(comm, "barrier");
    check_names_two_ranks(comm, 1);
}

static void message_tells_number_and_label(struct rank *self)
{
    float values[1024] = {0};
    for (int call = 1; call < 41; call++)
        CHECK_OK(am_barrier(self->comm));
    am_tensor tensor = am_vector(values, self->index == 2 ? 1024 : 1000, AM_F32);
    CHECK_STATUS(
        am_run(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor, .label = "layer 7")),
        AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "all_reduce #41 \"layer 7\": ");
    CHECK_SAYS(self->comm, "rank 2 passed 1024 x f32");
    CHECK_SAYS(self->comm, "passed 1000 x f32");
}

static void labels_and_unused_fields_are_not_compared(struct rank *self)
{
    int32_t in = self->index, out[3] = {0};
    CHECK_OK(am_run(self->comm, CALL(AM_ALL_GATHER, .in = am_vector(&in, 1, AM_I32),
                                     .out = am_vector(out, 3, AM_I32), .op = AM_SUM + self->index,
                                     .root = self->index, .tag = self->index,
                                     .label = self->index ? "left" : "right")));
    CHECK_BYTES(out, ((int32_t[]){0, 1, 2}), sizeof out);
}

#define TWO_AND_MORE .sizes = {2, SLOW_BUILD ? 3 : 5}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(differing_count, TWO_AND_MORE, .rounds = COUNT(count_pairs)),
        ON_BOTH(differing_count, .sizes = {3}, .rounds = COUNT(count_pairs),
                .options.chunk_bytes = 64),
        ON_BOTH(differing_type_of_one_width, TWO_AND_MORE, .rounds = COUNT(counts)),
        ON_BOTH(differing_opaque_width, .sizes = {3}, .rounds = COUNT(counts)),
        ON_BOTH(differing_operation, .sizes = {2, SLOW_BUILD ? 3 : 17}, .rounds = COUNT(counts)),
        ON_BOTH(differing_root, TWO_AND_MORE, .rounds = COUNT(counts)),
        ON_BOTH(differing_kind, TWO_AND_MORE, .rounds = COUNT(counts)),
        ON_BOTH(barrier_facing_another_collective, .sizes = {2, 3}, .rounds = 3),
        ON_BOTH(message_tells_number_and_label, .sizes = {3}),
        ON_BOTH(labels_and_unused_fields_are_not_compared, .sizes = {3}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
