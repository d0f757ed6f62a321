/* What a communicator costs: processor time while it waits, memory, and nothing once destroyed. */
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/footprint.h"
#include "support/job.h"
#include "support/placement.h"
#include "support/usage.h"

enum { MIB = 1 << 20 };

static void join_or_check(struct rank *self)
{
    if (!self->comm)
        join(self);
    check_usable(self->comm);
}

static void receive_from_rank_0(struct rank *self)
{
    char byte = 0;
    for (int peer = 1; self->index == 0 && peer < self->size; peer++)
        CHECK_OK(am_send(self->comm, &byte, 1, AM_U8, peer, 0));
    if (self->index > 0)
        CHECK_OK(am_recv(self->comm, &byte, 1, AM_U8, 0, 0));
}

/* Rank 0 is late. The clock is the process's, so that it counts the library's threads too. */
static void check_waits_idly(struct rank *self, void (*wait)(struct rank *))
{
    harness_barrier(self);
    double start = now(), used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    if (self->index == 0)
        pause_for(SANITIZED ? 2 : 0.6);
    wait(self);
    used = read_clock(CLOCK_PROCESS_CPUTIME_ID) - used;
    if (self->index > 0)
        CHECK_BELOW(used / (now() - start), 0.02);
}

static void idle_in_a_collective(struct rank *self)
{
    check_waits_idly(self, join_or_check);
}

static void idle_in_a_receive(struct rank *self)
{
    check_waits_idly(self, receive_from_rank_0);
}

/* A wait has to watch a second communicator, on which a request is pending. */
static void idle_with_another_request(struct rank *self)
{
    am_comm *other = split(self->comm, 0, 0);
    am_request *request = self->index ? post(other, CALL(AM_BARRIER)) : NULL;
    check_waits_idly(self, join_or_check);
    CHECK_OK(request ? am_wait(request) : am_barrier(other));
    am_comm_destroy(other);
}

static void run_long_calls(struct rank *self, char *in, char *out, size_t bytes)
{
    am_comm *comm = self->comm;
    size_t piece = bytes / self->size;
    am_tensor stepped = {in, AM_F32, 1, .shape = {bytes / 64}, .strides = {16}};
    CHECK_OK(am_all_reduce(comm, in, in, bytes / 2, AM_BF16, AM_SUM));
    CHECK_OK(am_reduce_scatter(comm, in, out, piece / 4, AM_F32, AM_SUM));
    CHECK_OK(am_all_to_all(comm, out, out, piece, AM_U8));
    CHECK_OK(am_all_gather(comm, in, out, piece, AM_U8));
    CHECK_OK(am_run(comm, CALL(AM_ALL_REDUCE, AM_SUM, stepped, stepped)));
    int partner = self->index ^ 1;
    CHECK_OK(self->index % 2 ? am_recv(comm, out, bytes, AM_U8, partner, 0)
                             : am_send(comm, in, bytes, AM_U8, partner, 0));
}

/* The peak of the address space catches a copy that is freed again. Every rank maps all of the
 * shared memory, and is charged its part of the pages. */
static void scratch_memory_is_bounded(struct rank *self)
{
    enum { BYTES = 16 * MIB };
    if (SANITIZED)
        skip_because("a sanitizer's own memory hides the library's");
    char *in = allocate(BYTES), *out = allocate(BYTES);
    struct usage before = usage_now();
    join(self);
    run_long_calls(self, in, out, BYTES);
    struct usage after = usage_now();
    size_t shared = after.shared_bytes - before.shared_bytes;
    size_t own = after.peak_mapped_bytes - before.mapped_bytes - shared;
    size_t scratch = own + shared_file_bytes() / self->size;
    CHECK_BELOW(scratch, 8 * MIB);
    free(in);
    free(out);
}

static void describe_domains(struct rank *self)
{
    (void)self;
    setenv("ALLMESH_DOMAIN_RANKS", "8", 1);
}

static struct footprint before_threads;

static void note_start(struct rank *self)
{
    (void)self;
    before_threads = footprint_at_start();
}

static void small_calls_take_little_memory(struct rank *self)
{
    if (SLOW_BUILD || sysconf(_SC_PAGESIZE) > 4096)
        skip_because("a sanitizer, an emulator or large pages hide what the library takes");
    if (spans_hosts())
        need_namespaces();
    struct footprint start = self->is_thread ? before_threads : footprint_at_start();
    if (!self->comm)
        join(self);
    bool counts = !self->is_thread || self->index == 0;
    struct footprint grown = footprint_after_small_calls(self->comm, counts ? &start : NULL);
    CHECK(grown.shared > 0 && grown.private > 0);
    /* Between hosts, each process also has a service thread, connections, and longer headers. */
    CHECK_BELOW(footprint_total(grown), (spans_hosts() ? 24 : 16) * MIB);
}

/* Leaves am_alloc memory for destroy to free. */
static void use_and_destroy(am_comm *comm, int cycle)
{
    if (cycle % 10 == 0) {
        am_comm *group = split(comm, 0, 0);
        alloc_shared(group, 1);
        am_comm_destroy(group);
    }
    check_usable(comm);
    am_comm_destroy(comm);
}

static void cycle_processes(struct rank *self, int cycle)
{
    am_comm *comm;
    self->options.progress_thread = cycle % 10 == 1;
    CHECK_OK(am_comm_init(&self->options, &comm));
    use_and_destroy(comm, cycle);
}

/* One thread holds every rank, and leaves a request for destroy to free. */
static void cycle_threads(struct rank *self, int cycle)
{
    (void)self;
    am_comm *comms[3];
    am_options options = {sizeof options, .progress_thread = cycle % 10 == 1};
    CHECK_OK(am_comm_init_threads(COUNT(comms), &options, comms));
    post(comms[cycle % COUNT(comms)], CALL(AM_BARRIER));
    for (int rank = 0; rank < COUNT(comms); rank++)
        am_comm_destroy(comms[rank]);
}

/* The first cycles warm the C library's caches. Under a sanitizer, its leak checker minds the
 * heap. */
static void check_leaks_nothing(struct rank *self, void (*run_cycle)(struct rank *, int))
{
    enum { WARM = 20, CYCLES = SANITIZED ? 100 : 1000 };
    for (int cycle = 0; cycle < WARM; cycle++)
        run_cycle(self, cycle);
    pause_for(0.02); /* a joined thread stays listed for a moment */
    struct usage before = usage_now();
    for (int cycle = 0; cycle < CYCLES; cycle++)
        run_cycle(self, cycle);
    pause_for(0.02);
    struct usage after = usage_now();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, before.threads);
    CHECK_EQUAL(after.shared_mappings, before.shared_mappings);
    if (!SANITIZED) {
        CHECK_BELOW(after.heap_bytes, before.heap_bytes + 16 * CYCLES);
        CHECK_BELOW(after.mapped_bytes, before.mapped_bytes + 2 * MIB);
    }
}

static void one_malloc_arena(struct rank *self)
{
    (void)self;
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1); /* each further one would map 64 MiB */
#endif
}

static void process_ranks_leak_nothing(struct rank *self)
{
    check_leaks_nothing(self, cycle_processes);
}

static void thread_ranks_leak_nothing(struct rank *self)
{
    check_leaks_nothing(self, cycle_threads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(idle_in_a_collective, .sizes = {2}),
        ON_PROCESSES(idle_in_a_collective, .sizes = {4}, .unjoined = true),
        ON_PROCESSES(idle_in_a_receive, .sizes = {8}, .options.progress_thread = true),
        ON_PROCESSES(idle_with_another_request, .sizes = {2}),
        ON_PROCESSES(scratch_memory_is_bounded, .sizes = {8}, .unjoined = true),
        ON_THREADS(small_calls_take_little_memory, .sizes = {64}, .configure = note_start),
        ON_PROCESSES(small_calls_take_little_memory, .sizes = {64}, .unjoined = true),
        ON_PROCESSES(small_calls_take_little_memory, .sizes = {64}, .unjoined = true,
                     .configure = describe_domains),
        ON_HOSTS(small_calls_take_little_memory,
                 "0000000000000000111111111111111122222222222222223333333333333333",
                 .unjoined = true),
        ON_PROCESSES(process_ranks_leak_nothing, .sizes = {2}, .unjoined = true,
                     .configure = one_malloc_arena),
        ON_PROCESSES(thread_ranks_leak_nothing, .sizes = {1}, .unjoined = true,
                     .configure = one_malloc_arena),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
