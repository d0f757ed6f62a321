/* Small calls bypass the engine. Nothing that a program can see may tell of that. */
#include "support/contiguous_case.h"
#include "support/job.h"

enum { TURNS = SLOW_BUILD ? 150 : 600, STOP = 9 };

/* A call that is posted behind an unfinished one takes the engine's general path. */
enum way { FLAT, RUN, POST, QUEUED, WAYS };

/* Gives a vector more dimensions: some of length 1 before its own, and one after. */
static void reshape(am_tensor *tensor, int before, size_t row, bool has_strides)
{
    size_t count = tensor->shape[0];
    tensor->ndim = before + 2;
    for (int d = 0; d < tensor->ndim; d++) {
        tensor->shape[d] = d < before ? 1 : d == before ? count / row : row;
        tensor->strides[d] = !has_strides ? 0 : d < before ? -3 : d == before ? (ptrdiff_t)row : 1;
    }
}

static am_status run_as(enum way way, struct contiguous_case *test)
{
    am_request *earlier = way == QUEUED ? post(test->comm, CALL(AM_BARRIER)) : NULL;
    if (!earlier)
        CHECK_OK(am_barrier(test->comm));
    am_status status = way == FLAT  ? contiguous_run(test)
                       : way == RUN ? am_run(test->comm, &test->call)
                                    : am_wait(post(test->comm, &test->call));
    return earlier && am_wait(earlier) != AM_OK ? AM_ERR_ABORTED : status;
}

/* Each rank takes its own way, and comes late now and then, so that the others give up polling. */
static void ranks_may_mix_the_ways(struct rank *self)
{
    struct rng all = {(uint64_t)self->size}, own = {(uint64_t)self->index + 100};
    for (int turn = 0; turn < TURNS; turn++) {
        struct call_spec spec = random_spec(&all, random_kind(&all), self->size, 3000);
        bool is_vector = one_in(&all, 2) || am_dtype_block(spec.dtype) > 1;
        int before = spec.kind == AM_ALL_TO_ALL ? 0 : random_below(&all, AM_MAX_DIMS - 1);
        size_t row = is_vector ? 1 : 1 + (size_t)random_below(&all, 3);
        spec.count -= spec.count % row;
        spec.in_place = one_in(&own, 2);
        struct contiguous_case test;
        contiguous_prepare(&test, self->comm, &spec);
        am_tensor *tensors[] = {&test.call.in, &test.call.out};
        for (int i = 0; i < 2 && !is_vector; i++)
            if (tensors[i]->data)
                reshape(tensors[i], before, row, one_in(&own, 2));
        test.call.dim = is_vector ? 0 : before;
        test.call.label = "a label";
        if (one_in(&own, 20))
            pause_for(1e-4);
        CHECK_OK(run_as(is_vector ? random_below(&own, WAYS) : RUN + random_below(&own, WAYS - RUN),
                        &test));
        contiguous_verify(&test);
    }
}

static am_request *post_stop_receive(struct rank *self, am_comm *comm, int32_t *word)
{
    return post(comm, CALL(AM_RECV, .out = am_vector(word, 1, AM_I32), .tag = STOP,
                           .peer = (self->index + self->size - 1) % self->size));
}

static void send_stop(struct rank *self, am_comm *comm)
{
    int32_t word = STOP;
    CHECK_OK(am_send(comm, &word, 1, AM_I32, (self->index + 1) % self->size, STOP));
}

static void ways_mix_beside_a_standing_receive(struct rank *self)
{
    int32_t word = 0;
    am_request *standing = post_stop_receive(self, self->comm, &word);
    ranks_may_mix_the_ways(self);
    send_stop(self, self->comm);
    CHECK_OK(am_wait(standing));
    CHECK_EQUAL(word, STOP);
}

/* The rank that comes last to each call never has to wait in it. */
static void small_calls_advance_posted_messages(struct rank *self)
{
    am_comm *comm = self->round ? split(self->comm, 0, 0) : self->comm;
    int32_t word = 0, heard = 0;
    am_request *standing = post_stop_receive(self, comm, &word);
    CHECK_OK(am_barrier(self->comm));
    send_stop(self, comm);
    for (double end = now() + 20; !heard;) {
        CHECK(now() < end);
        if (self->index == 0)
            pause_for(1e-3);
        heard = word;
        CHECK_OK(am_all_reduce(self->comm, &heard, &heard, 1, AM_I32, AM_MIN));
    }
    CHECK_OK(am_wait(standing));
    if (comm != self->comm)
        am_comm_destroy(comm);
}

static void statistics_are_alike(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        am_stats seen[WAYS];
        for (enum way way = FLAT; way < WAYS; way++) {
            struct call_spec spec = plain_spec(kind, 5);
            struct contiguous_case test;
            spec.root = 1;
            contiguous_prepare(&test, self->comm, &spec);
            seen[way] = (am_stats){.struct_size = way == RUN && self->index ? 0 : sizeof *seen};
            test.call.stats = &seen[way];
            CHECK_OK(run_as(way, &test));
            contiguous_verify(&test);
            if (way == FLAT)
                seen[way] = last_stats(self->comm);
            CHECK_EQUAL(seen[way].struct_size, way == RUN && self->index ? 0 : sizeof *seen);
            CHECK_EQUAL(seen[way].number, seen[FLAT].number + 2 * (uint64_t)way);
            CHECK_TEXT(seen[way].name, am_kind_name(kind));
            CHECK_TEXT(seen[way].algorithm, seen[FLAT].algorithm);
            CHECK_TEXT(seen[way].link, seen[FLAT].link);
            CHECK_EQUAL(seen[way].steps, seen[FLAT].steps);
            CHECK_EQUAL(seen[way].bytes_sent, seen[FLAT].bytes_sent);
            CHECK_EQUAL(seen[way].bytes_received, seen[FLAT].bytes_received);
        }
    }
}

/* Rank 0's piece is as long as the root's own, so only the root's header tells of the mismatch. */
static void a_root_with_unequal_shares_is_noticed(struct rank *self)
{
    int32_t piece[2] = {0}, whole[7] = {0};
    bool gathers = self->round % 2;
    am_tensor own = am_vector(piece, 2, AM_I32),
              all = am_vector(whole, self->index == 1 ? 7 : 6, AM_I32);
    struct contiguous_case test = {
        .comm = self->comm,
        .call = *CALL(gathers ? AM_GATHER : AM_SCATTER, .in = gathers ? own : all,
                      .out = gathers ? all : own, .root = 1,
                      .split.counts = self->index == 1 ? (size_t[]){2, 2, 3} : NULL)};
    CHECK_STATUS(run_as(self->round < 2 ? RUN : POST, &test), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank 2 passed 2 x i32, but rank 1, the root, has a share of 3 x i32");
}

static void equal_sizes_of_other_shapes_are_a_mismatch(struct rank *self)
{
    float values[6] = {0};
    am_tensor matrix = am_matrix(values, self->index ? 2 : 3, self->index ? 3 : 2, AM_F32);
    struct contiguous_case test = {
        .comm = self->comm, .call = *CALL(AM_ALL_REDUCE, AM_SUM, matrix, matrix, .label = "w")};
    CHECK_STATUS(run_as(self->round ? RUN : POST, &test), AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "all_reduce #2 \"w\": ");
    CHECK_SAYS(self->comm, "rank 0 passed [3, 2] x f32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(ranks_may_mix_the_ways, .sizes = {2, 5}),
        ON_BOTH(ways_mix_beside_a_standing_receive, .sizes = {2, 3}),
        ON_BOTH(ways_mix_beside_a_standing_receive, .sizes = {2}, .options.progress_thread = true),
        ON_BOTH(small_calls_advance_posted_messages, .sizes = {2}, .rounds = 2),
        ON_BOTH(statistics_are_alike, .sizes = {2, 3}),
        ON_BOTH(statistics_are_alike, .sizes = {3}, .options.progress_thread = true),
        ON_BOTH(a_root_with_unequal_shares_is_noticed, .sizes = {3}, .rounds = 4),
        ON_BOTH(equal_sizes_of_other_shapes_are_a_mismatch, .sizes = {2}, .rounds = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
