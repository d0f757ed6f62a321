/* Joining across hosts: in any order, with strangers about, and again and again. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/handshake.h"
#include "support/contiguous_case.h"
#include "support/placement.h"
#include "support/sockets.h"
#include "support/usage.h"
#include "transport/control_block.h"

static void check_joins(struct rank *self)
{
    join(self);
    check_links(self);
    check_all_pairs(self->comm);
}

static void ranks_arrive_in_any_order(struct rank *self)
{
    pause_for(0.03 * ((self->index + self->round) % self->size));
    check_joins(self);
    CHECK_EQUAL(find_listeners(&(struct endpoint){0}), 1);
}

static void the_absent_rank_is_named(struct rank *self)
{
    self->options.join_timeout = 0.3;
    harness_barrier(self);
    if (self->index != self->round)
        check_join_refused(self, AM_ERR_TIMEOUT, self->round ? "for rank 1" : "for rank 0");
}

/* Rank 2 never comes, so that both claims to rank 1 are seen. */
static void a_duplicate_rank_is_refused(struct rank *self)
{
    self->options.rank = self->index > 0;
    check_join_refused(self, AM_ERR_MISMATCH, "two processes are both rank 1");
}

static void differing_sizes_are_refused(struct rank *self)
{
    self->options.size = self->index ? 13 : 2;
    check_join_refused(self, AM_ERR_MISMATCH, "rank 1 was given size 13, rank 0 size 2");
}

static void another_version_is_refused(struct rank *self)
{
    if (self->index == 1) {
        check_join_refused(self, AM_ERR_MISMATCH, "wire version 1000");
        return;
    }
    struct am__challenge challenge = {"allmesh", .version = 1000};
    int caller = accept(listen_on(endpoint_of(self->options.address)), NULL, NULL);
    CHECK_EQUAL(write(caller, &challenge, sizeof challenge), sizeof challenge);
    CHECK_EQUAL(read(caller, &challenge, 1), 0); /* it has given nothing away */
}

static void no_secret_beyond_loopback_is_refused(struct rank *self)
{
    need_namespaces();
    CHECK(unsetenv("ALLMESH_SECRET") == 0);
    self->options.secret = NULL;
    check_join_refused(self, AM_ERR_ARGUMENT, "set ALLMESH_SECRET");
}

static void rank_0_chooses_the_chunk(struct rank *self)
{
    self->options.chunk_bytes = self->index == 0 ? 64 : 4096 * self->index;
    join(self);
    check_every_kind(self->comm, 1600, (struct arena){0});
    CHECK(last_stats(self->comm).steps >= 1600 * sizeof(float) / 64);
}

/* More than a listener entertains at once: silent, cut short, garbage, and gone again. */
static void send_strangers(struct endpoint endpoint)
{
    char noise[1000];
    for (int stranger = 0; stranger < 300; stranger++) {
        const size_t lengths[] = {0, sizeof(struct am__hello) - 1, sizeof noise, 0, 0};
        int caller = connect_to(endpoint);
        fill_with_noise(noise, sizeof noise, stranger);
        send(caller, noise, lengths[stranger % COUNT(lengths)], MSG_NOSIGNAL);
        if (stranger % COUNT(lengths) == COUNT(lengths) - 1)
            close(caller);
    }
}

static void strangers_do_not_delay_the_join(struct rank *self)
{
    if (self->index == 1) {
        struct rank impostor = *self;
        impostor.options.secret = "open barley";
        send_strangers(endpoint_of(self->options.address));
        check_join_refused(&impostor, AM_ERR_MISMATCH, "secret");
        set_event_time(now());
    }
    check_joins(self);
    CHECK_BELOW(now() - event_time(), 1);
}

/* The connections between pairs open only afterwards. */
static void strangers_do_not_disturb_a_running_job(struct rank *self)
{
    struct endpoint own;
    join(self);
    CHECK_EQUAL(find_listeners(&own), 1);
    send_strangers((struct endpoint){"127.0.0.1", own.port});
    harness_barrier(self);
    double start = now();
    check_all_pairs(self->comm);
    CHECK_BELOW(now() - start, 1);
}

static void a_second_job_forms_beside_the_first(struct rank *self)
{
    struct rank second = *self;
    check_joins(self);
    check_joins(&second);
    check_usable(self->comm);
    leave(self);
    check_usable(second.comm);
    leave(&second);
}

static void cycle(struct rank *self, int turns)
{
    for (int turn = 0; turn < turns; turn++) {
        join(self);
        am_comm *group = split(self->comm, self->index % 2, 0);
        if (turn % 2)
            check_all_pairs(self->comm);
        leave(self);
        check_usable(group);
        am_comm_destroy(group);
    }
}

static void cycles_leak_nothing(struct rank *self)
{
    enum { TURNS = 30, HEAP_NOISE = 32 << 10 };
    cycle(self, 4);
    pause_for(0.02); /* a thread that has been joined takes a moment to vanish */
    struct usage before = usage_now();
    cycle(self, TURNS);
    pause_for(0.02);
    struct usage after = usage_now();
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.threads, THREAD_SANITIZER ? before.threads : 1); /* it has its own */
    CHECK_EQUAL(after.shared_mappings, before.shared_mappings);
    CHECK_BELOW(after.heap_bytes, before.heap_bytes + HEAP_NOISE);
}

static void a_local_job_listens_on_loopback_at_most(struct rank *self)
{
    struct endpoint own;
    self->options.link = self->round ? "tcp" : NULL;
    join(self);
    CHECK_EQUAL(find_listeners(&own), self->round);
    if (self->round)
        CHECK_TEXT(own.host, "127.0.0.1");
}

/* One waits at a Unix socket, and the other at a port. */
static void differing_links_on_one_host_are_refused(struct rank *self)
{
    self->options.link = self->index == self->round ? "tcp" : "auto";
    self->options.join_timeout = 20;
    check_join_refused(self, AM_ERR_MISMATCH, "differ in ALLMESH_LINK");
}

static void many_ranks_join(struct rank *self)
{
    join(self);
    check_usable(self->comm);
}

#define UNJOINED(function, ...) ON_HOSTS(function, __VA_ARGS__, .unjoined = true)

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNJOINED(ranks_arrive_in_any_order, "0101", .rounds = 4),
        UNJOINED(the_absent_rank_is_named, "012", .rounds = 2),
        UNJOINED(a_duplicate_rank_is_refused, "012"),
        UNJOINED(differing_sizes_are_refused, "01"),
        UNJOINED(another_version_is_refused, "01"),
        UNJOINED(no_secret_beyond_loopback_is_refused, "01"),
        UNJOINED(rank_0_chooses_the_chunk, "011"),
        UNJOINED(strangers_do_not_delay_the_join, "011"),
        UNJOINED(strangers_do_not_disturb_a_running_job, "012"),
        UNJOINED(a_second_job_forms_beside_the_first, "001"),
        UNJOINED(cycles_leak_nothing, "0011"),
        ON_PROCESSES(a_local_job_listens_on_loopback_at_most, .sizes = {3}, .rounds = 2,
                     .unjoined = true),
        ON_PROCESSES(differing_links_on_one_host_are_refused, .sizes = {2}, .rounds = 2,
                     .unjoined = true),
        ON_PROCESSES(many_ranks_join, .sizes = {SLOW_BUILD ? 16 : MOST_RANKS}, .unjoined = true,
                     .options.link = "tcp"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
