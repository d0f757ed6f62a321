/* The verified mode, in which each rank receives exactly the chunks that it lacks. */
#include "transfer/transfer_case.h"

static am_status read_held(void *chunk, am_range bytes, void *context)
{
    const struct transfer_case *test = context;
    const am_transfer *transfer = &test->transfer;
    CHECK(bytes.length <= am_plan_largest_chunk(&transfer->plan));
    CHECK(bytes.start + bytes.length <= (transfer->count - transfer->absent) * WIDTH);
    memcpy(chunk, (char *)test->held + bytes.start, bytes.length);
    return AM_OK;
}

static am_status write_held(const void *chunk, am_range bytes, void *context)
{
    struct transfer_case *test = context;
    CHECK(bytes.length <= am_plan_largest_chunk(&test->transfer.plan));
    memcpy((char *)test->held + bytes.start, chunk, bytes.length);
    test->bytes_written += bytes.length;
    return AM_OK;
}

static void use_functions(struct transfer_case *test)
{
    test->transfer.data = NULL;
    test->transfer.read = read_held;
    test->transfer.write = write_held;
}

/* Gives a receiver a prefix of the data, with a bit flipped in some chunks. Returns the bytes that
 * it lacks. */
static size_t wear_out(struct transfer_case *test, struct rng *rng)
{
    size_t count = test->transfer.count, chunk = test->transfer.plan.chunk_elements, lacking = 0;
    size_t prefix = one_in(rng, 2) ? count : (size_t)random_below(rng, (int)count + 1);
    int odds = 1 << random_below(rng, 10);
    memcpy(test->held, test->wanted, prefix * WIDTH);
    test->transfer.absent = one_in(rng, 2) ? count - prefix : 0;
    for (size_t start = 0; start < count; start += chunk) {
        size_t length = count - start < chunk ? count - start : chunk;
        bool damaged = one_in(rng, odds);
        test->held[start + (size_t)random_below(rng, (int)length)] ^= (uint32_t)damaged
                                                                      << random_below(rng, 32);
        lacking += damaged || start + length > prefix ? length * WIDTH : 0;
    }
    return lacking;
}

static void each_rank_receives_only_what_it_lacks(struct rank *self)
{
    struct rng shared = {self->size};
    for (int turn = 0; turn < 16; turn++) {
        describe("turn %d", turn);
        size_t count = (size_t)random_below(&shared, 30000),
               budget = WIDTH << (3 + random_below(&shared, 11));
        int root = random_below(&shared, self->size);
        /* In every fourth turn all receivers lack the same. */
        struct rng own = {random_bits(&shared) + (turn % 4 ? self->index : 0)};
        struct transfer_case *test = new_transfer_case(self->comm, root, count, budget);
        size_t lacking = self->index == root ? 0 : wear_out(test, &own);
        test->transfer.verify = true;
        if ((turn + self->index) % 3 == 0)
            use_functions(test);
        CHECK_OK(run_transfer(self->comm, test));
        CHECK_EQUAL(test->stats.bytes_received, lacking);
        CHECK_EQUAL(test->bytes_written, test->transfer.data ? 0 : lacking);
        if (self->index != root)
            CHECK_EQUAL(test->last.restored, count - lacking / WIDTH);
        check_arrived_and_free(test);
    }
}

static void a_bystander_needs_no_buffer(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, 5000, 1000);
    test->transfer.verify = self->round;
    test->transfer.bystander = self->index == 1;
    test->transfer.data = self->index == 1 ? NULL : test->held;
    CHECK_OK(run_transfer(self->comm, test));
    CHECK_EQUAL(test->stats.bytes_received, self->index > 1 ? 5000 * WIDTH : 0);
    if (self->index == 1)
        free(test);
    else
        check_arrived_and_free(test);
}

static am_status read_and_then_change(void *chunk, am_range bytes, void *context)
{
    read_held(chunk, bytes, context);
    ((struct transfer_case *)context)->held[bytes.start / WIDTH]++;
    return AM_OK;
}

static void data_that_changes_under_way_is_an_error(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, 5000, 1000);
    test->transfer.verify = true;
    use_functions(test);
    if (self->index == 0)
        test->transfer.read = read_and_then_change;
    CHECK_STATUS(run_transfer(self->comm, test), AM_ERR_FORMAT);
    CHECK_SAYS(self->comm, "on rank 0, the root's data changed under way");
    CHECK_EQUAL(test->bytes_written, 0);
    check_usable(self->comm);
    free(test);
}

static am_status write_until_full(const void *chunk, am_range bytes, void *context)
{
    return bytes.start < 3000 ? write_held(chunk, bytes, context) : AM_ERR_SYSTEM;
}

static void a_failed_write_fails_all_and_the_next_call_goes_on(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, 5000, 1000);
    test->transfer.verify = true;
    use_functions(test);
    if (self->index == 1)
        test->transfer.write = write_until_full;
    CHECK_STATUS(run_transfer(self->comm, test), AM_ERR_SYSTEM);
    CHECK_SAYS(self->comm, "on rank 1, the write function failed");
    test->transfer.write = write_held;
    CHECK_OK(run_transfer(self->comm, test));
    CHECK_EQUAL(test->bytes_written, self->index ? 5000 * WIDTH : 0);
    check_arrived_and_free(test);
}

/* Rank r wants the chunks whose number has bit r set, and chunk c has c elements. */
static void the_caller_may_describe_the_chunks(struct rank *self)
{
    enum { CHUNKS = 16 };
    struct transfer_case *test = new_transfer_case(self->comm, 0, CHUNKS * CHUNKS, CHUNKS * WIDTH);
    am_chunk chunks[CHUNKS];
    for (size_t i = 0; i < CHUNKS; i++) {
        chunks[i] = (am_chunk){i, i >> self->index & 1};
        size_t moved = self->index ? chunks[i].wanted * i : CHUNKS;
        memset(test->wanted + i * CHUNKS + moved, 0, (CHUNKS - moved) * WIDTH);
    }
    test->transfer.chunks = chunks;
    test->transfer.verify = self->round;
    chunks[3].count += self->index == 1;
    test->transfer.on_progress = NULL;
    CHECK_STATUS(run_transfer(self->comm, test), AM_ERR_MISMATCH);
    chunks[3].count = CHUNKS + 1;
    CHECK_STATUS(run_transfer(self->comm, test), AM_ERR_ARGUMENT);
    chunks[3].count = 3;
    CHECK_OK(run_transfer(self->comm, test));
    check_arrived_and_free(test);
}

enum { SLOW_CHUNKS = 24 };
#define SLOW_TIMEOUT 0.8

static am_status read_slowly(void *chunk, am_range bytes, void *context)
{
    pause_for(1.25 * SLOW_TIMEOUT / SLOW_CHUNKS);
    return read_held(chunk, bytes, context);
}

/* The root is slow to digest and to send. Rank 1 lacks all chunks but the last, rank 2 lacks
 * none, and rank 3 only the last. */
static void ranks_that_wait_for_others_do_not_time_out(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, SLOW_CHUNKS, WIDTH);
    size_t first_held = self->index == 1 ? SLOW_CHUNKS - 1 : 0;
    memcpy(test->held + first_held, test->wanted + first_held, (SLOW_CHUNKS - first_held) * WIDTH);
    test->held[SLOW_CHUNKS - 1] += self->index == 3;
    use_functions(test);
    test->transfer.read = self->index ? read_held : read_slowly;
    test->transfer.verify = true;
    test->transfer.timeout = SLOW_TIMEOUT;
    harness_barrier(self);
    CHECK_OK(run_transfer(self->comm, test));
    check_arrived_and_free(test);
}

static am_status write_and_stall(const void *chunk, am_range bytes, void *context)
{
    event_time();
    return write_held(chunk, bytes, context);
}

/* The only chunk goes to rank 1 alone, which stalls until the root has given up. */
static void a_stalled_rank_is_found_while_another_has_no_part(struct rank *self)
{
    struct transfer_case *test = new_transfer_case(self->comm, 0, 1, WIDTH);
    use_functions(test);
    test->transfer.write = write_and_stall;
    test->transfer.bystander = self->index == 2;
    test->transfer.timeout = 0.1;
    harness_barrier(self);
    am_status status = run_transfer(self->comm, test);
    if (self->index != 1)
        CHECK_STATUS(status, AM_ERR_TIMEOUT);
    if (self->index == 0)
        set_event_time(now());
    free(test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(each_rank_receives_only_what_it_lacks, .sizes = {1, 2, 5}),
        ON_HOSTS(each_rank_receives_only_what_it_lacks, "01012"),
        ON_BOTH(a_bystander_needs_no_buffer, .sizes = {2, 4}, .rounds = 2),
        ON_BOTH(data_that_changes_under_way_is_an_error, .sizes = {3}),
        ON_BOTH(a_failed_write_fails_all_and_the_next_call_goes_on, .sizes = {4}),
        ON_THREADS(the_caller_may_describe_the_chunks, .sizes = {2, 4}, .rounds = 2),
        ON_HOSTS(ranks_that_wait_for_others_do_not_time_out, "0012"),
        ON_PROCESSES(a_stalled_rank_is_found_while_another_has_no_part, .sizes = {3}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
