/* The job's shared-memory file: what it holds follows what is in use, and the program's own
 * descriptors cannot harm it. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "comm/comm.h"
#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/usage.h"

enum { MIB = 1 << 20 };

/* What the file holds once every rank has got this far. */
static size_t settled_bytes(am_comm *comm)
{
    CHECK_OK(am_barrier(comm));
    size_t bytes = shared_file_bytes();
    CHECK_OK(am_barrier(comm));
    return bytes;
}

/* The last rank dies with an allocation, a group that it shares, and a group of its own. */
static void lose_last_rank(struct rank *self)
{
    am_comm *comm = self->comm, *all = split(comm, 0, 0), *alone = split(comm, am_rank(comm), 0);
    alloc_shared(comm, MIB);
    alloc_shared(alone, MIB);
    harness_barrier(self);
    if (am_rank(comm) == am_size(comm) - 1) {
        become_victim(self);
        raise(SIGKILL);
    }
    CHECK_STATUS(am_barrier(comm), AM_ERR_DEAD);
    am_comm_destroy(all);
    am_comm_destroy(alone);
    CHECK_OK(am_comm_shrink(comm, 30, &self->comm, NULL));
    am_comm_destroy(comm);
}

static void a_job_that_lost_ranks_holds_what_a_fresh_one_does(struct rank *self)
{
    enum { SURVIVORS = 2 };
    size_t before = settled_bytes(self->comm);
    am_comm *fresh;
    CHECK_OK(am_comm_split(self->comm, self->index < SURVIVORS ? 0 : AM_NO_COLOR, 0, &fresh));
    size_t needed = settled_bytes(self->comm) - before;
    am_comm_destroy(fresh);
    while (am_size(self->comm) > SURVIVORS)
        lose_last_rank(self);
    CHECK_BELOW(settled_bytes(self->comm), needed + 0.25 * MIB);
    check_usable(self->comm);
}

static void limit_file_size(struct rank *self)
{
    (void)self;
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 * MIB, 64 * MIB}) == 0);
}

/* Sizes vary and lives overlap, so that gaps must be merged and found again. */
static void freed_ranges_are_used_again(struct rank *self)
{
    enum { LIVE = 3, CYCLES = 120 };
    char *parts[LIVE] = {0};
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        size_t bytes = (size_t)(1 + cycle * 7 % 16) * MIB / 16;
        char **part = &parts[cycle % LIVE];
        CHECK(!*part || **part == (char)(cycle - LIVE));
        am_free(self->comm, *part);
        *part = alloc_shared(self->comm, bytes);
        memset(*part, cycle, bytes);
        am_comm *group = split(self->comm, 0, 0);
        check_usable(group);
        am_comm_destroy(group);
    }
}

/* Rank 1 dies with a send posted from an allocation that only it still holds. Rank 0 then allocates
 * again, which frees that one and takes its place in the file. */
static void a_dead_senders_buffer_is_not_mistaken_for_another(struct rank *self)
{
    if (self->comm->link.remote)
        skip_because("zero copy is for one host");
    char *sent = memset(alloc_shared(self->comm, MIB), 7, MIB);
    if (self->index == 1) {
        post(self->comm, CALL(AM_SEND, .in = am_vector(sent, MIB, AM_U8)));
        become_victim_of_signal(self, SIGKILL, 0);
    }
    struct am__link *link = &self->comm->link;
    struct am__token token = am__export_buffer(link, sent, MIB);
    am_free(self->comm, sent);
    while (am__arena_alive(link->arena, link->members[1].process))
        pause_for(0.001);
    struct am__mapping *next;
    struct am__attachment attachment;
    CHECK_OK(am__arena_claim(link->arena, 2 * MIB, link->desc.range, &next));
    CHECK_EQUAL(next->offset, token.address);
    CHECK_STATUS(am__attach_buffer(link, 1, token, &attachment), AM_ERR_ARGUMENT);
    char *received = allocate(MIB);
    CHECK_STATUS(am_recv(self->comm, received, MIB, AM_U8, 1, 0), AM_ERR_DEAD);
    free(received);
    am__arena_unmap(link->arena, next);
}

static void close_standard_streams(struct rank *self)
{
    (void)self;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
}

static void closed_standard_streams_stay_closed(struct rank *self)
{
    check_usable(self->comm);
    CHECK(fcntl(STDIN_FILENO, F_GETFD) == -1 && fcntl(STDOUT_FILENO, F_GETFD) == -1);
}

static void closing_a_duplicate_is_no_death(struct rank *self)
{
    CHECK(close(dup(shared_file())) == 0);
    harness_barrier(self);
    CHECK_OK(am_comm_check(self->comm));
    check_usable(self->comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(a_job_that_lost_ranks_holds_what_a_fresh_one_does, .sizes = {6}),
        ON_PROCESSES(freed_ranges_are_used_again, .sizes = {2}, .configure = limit_file_size),
        ON_PROCESSES(closed_standard_streams_stay_closed, .sizes = {3},
                     .configure = close_standard_streams),
        ON_PROCESSES(a_dead_senders_buffer_is_not_mistaken_for_another, .sizes = {2}),
        ON_PROCESSES(closing_a_duplicate_is_no_death, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
