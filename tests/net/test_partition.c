/* A cut link is an error within ten seconds, and a rank that is merely busy never is. */
#include <signal.h>

#include "support/hosts.h"
#include "support/message.h"
#include "support/placement.h"
#include "support/traffic.h"

static const double promised_seconds = 10;

static void check_unreachable(struct rank *self, am_status status)
{
    double delay = now() - event_time();
    CHECK_STATUS(status, AM_ERR_UNREACHABLE);
    CHECK_BELOW(delay, promised_seconds);
    print_message("rank %d knew after %.1f s: %s\n", self->index, delay, am_error(self->comm));
    harness_barrier(self);
}

/* The last rank does it, between two of its calls. */
static void cut_off_last_host(struct rank *self)
{
    need_namespaces();
    if (self->index < self->size - 1)
        return;
    cut_off(host_of(self->index));
    set_event_time(now());
}

static void cut_while_waiting_and_the_majority_goes_on(struct rank *self)
{
    am_comm *shrunk = NULL;
    harness_barrier(self);
    cut_off_last_host(self);
    event_time();
    check_unreachable(self, am_barrier(self->comm));
    if (self->index < 3) {
        CHECK(am_comm_failed_ranks(self->comm, NULL, 0) > 0);
        shrunk = shrink_without(self->comm, ~UINT64_C(7), 3);
        check_every_kind(shrunk, 20000, (struct arena){0});
    } else {
        CHECK_STATUS(am_comm_shrink(self->comm, 3, &shrunk, NULL), AM_ERR_EXCLUDED);
    }
    am_comm_destroy(shrunk);
    harness_barrier(self);
}

static void cut_in_mid_transfer(struct rank *self)
{
    enum { BYTES = 64 << 20 };
    am_tensor tensor = am_vector(alloc_shared(self->comm, BYTES), BYTES, AM_U8);
    memset(tensor.data, self->index == 0, BYTES);
    am_request *request = post(self->comm, CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor));
    /* Until the sum has come a quarter of the way. */
    for (const char *data = tensor.data; self->index == self->size - 1 && !data[BYTES / 4];) {
        bool finished = false;
        CHECK_OK(am_test(request, &finished));
        CHECK(!finished);
    }
    cut_off_last_host(self);
    check_unreachable(self, am_wait(request));
    if (self->index < self->size - 1)
        CHECK_SAYS(self->comm, "rank %d (pid", self->size - 1);
}

/* Both still reach the third host, which must hear of it too. */
static void cut_between_two_hosts_of_three(struct rank *self)
{
    need_namespaces();
    check_all_pairs(self->comm);
    harness_barrier(self);
    if (self->index == 0) {
        cut_between(0, 1);
        set_event_time(now());
    }
    event_time();
    check_unreachable(self, am_barrier(self->comm));
    CHECK_SAYS(self->comm, "rank 0");
    CHECK_SAYS(self->comm, "rank 1");

    /* One of the two goes on. Which may depend on who comes first. */
    am_comm *shrunk = NULL;
    am_status status = am_comm_shrink(self->comm, 5, &shrunk, NULL);
    CHECK_STATUS(status, self->index == 2 || shrunk ? AM_OK : AM_ERR_EXCLUDED);
    if (shrunk) {
        CHECK_EQUAL(am_size(shrunk), 2);
        check_usable(shrunk);
    }
    am_comm_destroy(shrunk);
    harness_barrier(self);
}

/* To each side that looks much like the other's exit, and yet only one side may go on. */
static void a_firewall_that_resets_splits_no_job(struct rank *self)
{
    am_comm *shrunk = NULL;
    need_namespaces();
    check_all_pairs(self->comm);
    harness_barrier(self);
    if (self->index == 0)
        reset_between(0, 1);
    harness_barrier(self);
    am_status status = am_barrier(self->comm); /* by which connection is found reset first */
    CHECK(status == AM_ERR_DEAD || status == AM_ERR_UNREACHABLE);
    if (self->index < 2)
        shrunk = shrink_without(self->comm, 1 << 2, 5);
    else
        CHECK_STATUS(am_comm_shrink(self->comm, 3, &shrunk, NULL), AM_ERR_EXCLUDED);
    harness_barrier(self);
    am_comm_destroy(shrunk);
}

static void all_go_on_once_the_network_is_back(struct rank *self)
{
    need_namespaces();
    harness_barrier(self);
    on_host(host_of(self->index), "ip link set eth0 down");
    harness_barrier(self);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_UNREACHABLE);
    harness_barrier(self);
    on_host(host_of(self->index), "(sleep 11; ip link set eth0 up) >/dev/null 2>&1 &");
    am_comm *shrunk = shrink_without(self->comm, 0, 40);
    check_usable(shrunk);
    am_comm_destroy(shrunk);
}

/* Destroying a group sends a control message over the cut, which must not start the wait afresh. */
static void cut_and_then_told_something(struct rank *self)
{
    am_comm *group = split(self->comm, 0, 0);
    harness_barrier(self);
    cut_off_last_host(self);
    event_time();
    pause_for(5);
    am_comm_destroy(group);
    check_unreachable(self, am_barrier(self->comm));
}

/* Meanwhile the sockets that lead to it are full, and those that lead from it silent. */
static void a_busy_rank_is_not_taken_for_dead(struct rank *self)
{
    enum { BYTES = 32 << 20 };
    struct message message =
        self->index ? message_from(0, 0, BYTES, 1) : message_to(self->size - 1, 0, BYTES, 1);
    bool takes_part = self->index == 0 || self->index == self->size - 1, finished = false;
    check_all_pairs(self->comm);
    am_request *request = takes_part ? post(self->comm, &message.call) : NULL;
    harness_barrier(self);
    if (self->index == self->size - 1) {
        for (int turn = 0; turn < 3; turn++, pause_for(0.05))
            CHECK_OK(am_test(request, &finished));
        CHECK(!finished);
        pause_for(promised_seconds + 2);
    }
    check_usable(self->comm);
    CHECK_OK(am_wait_all(&request, 1));
    (takes_part ? message_verify : message_verify_failed)(message);
}

/* The news of all these departures fills the stopped rank's socket. */
static void a_stopped_rank_with_much_to_read_is_not_taken_for_dead(struct rank *self)
{
    am_comm *groups[200];
    for (int i = 0; i < COUNT(groups); i++)
        groups[i] = split(self->comm, 0, 0);
    harness_barrier(self);
    if (self->index == 0)
        signal_rank(1, SIGSTOP);
    else
        pause_for(1);
    for (int i = 0; i < COUNT(groups); i++)
        am_comm_destroy(groups[i]);
    if (self->index == 0) {
        pause_for(promised_seconds + 2);
        signal_rank(1, SIGCONT);
    }
    check_usable(self->comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(cut_while_waiting_and_the_majority_goes_on, "00011"),
        ON_HOSTS(cut_in_mid_transfer, "0123"),
        ON_HOSTS(cut_between_two_hosts_of_three, "012"),
        ON_HOSTS(a_firewall_that_resets_splits_no_job, "001"),
        ON_HOSTS(all_go_on_once_the_network_is_back, "012"),
        ON_HOSTS(cut_and_then_told_something, "01"),
        ON_HOSTS(a_stopped_rank_with_much_to_read_is_not_taken_for_dead, "01",
                 .options.chunk_bytes = 64),
        ON_HOSTS(a_busy_rank_is_not_taken_for_dead, "001"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
