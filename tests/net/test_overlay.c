/* Failure handling between hosts once ranks have left, a link has been down, or ports are short. */
#include <signal.h>
#include <sys/socket.h>

#include "support/contiguous_case.h"
#include "support/hosts.h"
#include "support/job.h"

/* Rank 3 is no neighbour of rank 0, and all that are have left by the time it dies. */
static void the_last_worker_is_missed(struct rank *self)
{
    if (self->index == 3) {
        CHECK_STATUS(am_recv(self->comm, NULL, 0, AM_U8, 2, 0), AM_ERR_LEFT);
        become_victim_of_signal(self, SIGKILL, 1);
        pause_for(30);
    }
    if (self->index > 0)
        return;
    const am_call *call =
        CALL(AM_RECV, .out = am_vector(NULL, 0, AM_U8), .peer = AM_ANY_SOURCE, .timeout = 20);
    CHECK_STATUS(am_run(self->comm, call), AM_ERR_DEAD);
    CHECK_SAYS(self->comm, "rank 3 (pid");
}

static void a_first_send_outlasts_an_outage(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 1) {
        on_host(1, "ip link set eth0 down");
        am_request *send = post(self->comm, CALL(AM_SEND, .in = am_vector(NULL, 0, AM_U8)));
        pause_for(0.8);
        on_host(1, "ip link set eth0 up");
        CHECK_OK(am_wait(send));
    } else {
        CHECK_OK(am_recv(self->comm, NULL, 0, AM_U8, 1, 0));
    }
    check_usable(self->comm);
}

/* The one port that is left is reserved, so that no connect can have it. */
static void a_shortage_of_ports_is_nobodys_death(struct rank *self)
{
    harness_barrier(self);
    if (self->index == 1) {
        on_host(1, "cd /proc/sys/net/ipv4 && echo 40000 40000 >ip_local_port_range && "
                   "echo 40000 >ip_local_reserved_ports");
        CHECK_STATUS(am_send(self->comm, NULL, 0, AM_U8, 0, 0), AM_ERR_SYSTEM);
    } else {
        CHECK_STATUS(am_recv(self->comm, NULL, 0, AM_U8, 1, 0), AM_ERR_SYSTEM);
    }
    CHECK_SAYS(self->comm, "rank 1 cannot open a connection: no local port is free");
    CHECK_EQUAL(am_comm_failed_ranks(self->comm, NULL, 0), 0);
    harness_barrier(self);
}

/* Rank 1 passes a short deadline again and again, and each time its message comes just too soon for
 * that to fail. */
static void other_ranks_queries_postpone_no_deadline(struct rank *self)
{
    enum { MESSAGES = 60 };
    am_status status = AM_OK;
    int done = 0;
    harness_barrier(self);
    for (; self->index < 2 && done < MESSAGES && status == AM_OK; done++) {
        pause_for(self->index ? 0 : 0.2);
        am_tensor nothing = am_vector(NULL, 0, AM_U8);
        status = am_run(self->comm, CALL(self->index ? AM_RECV : AM_SEND, .in = nothing,
                                         .out = nothing, .peer = !self->index, .timeout = 0.1));
    }
    if (self->index == 2)
        CHECK_STATUS(
            am_run(self->comm, CALL(AM_RECV, .out = am_vector(NULL, 0, AM_U8), .timeout = 1)),
            AM_ERR_TIMEOUT);
    CHECK_BELOW(done, MESSAGES);
    harness_barrier(self);
}

static void advertise_own_address(struct rank *self)
{
    self->options.advertise = self->index ? "10.77.0.2" : "10.77.0.1";
}

/* Each rank sees its connections end in order, as when a proxy between them restarts. */
static void a_proxy_that_closes_splits_no_job(struct rank *self)
{
    am_comm *shrunk;
    harness_barrier(self);
    on_host(self->index,
            "nft 'add table inet once; add chain inet once in { type filter hook input "
            "priority 0; }; add rule inet once in tcp flags syn drop'");
    harness_barrier(self);
    for (int descriptor = 3; descriptor < 256; descriptor++)
        shutdown(descriptor, SHUT_WR);
    while (am_comm_check(self->comm) == AM_OK)
        pause_for(0.01);
    CHECK_STATUS(am_comm_shrink(self->comm, 1, &shrunk, NULL), AM_ERR_EXCLUDED);
    harness_barrier(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(the_last_worker_is_missed, "01234567"),
        ON_HOSTS(a_first_send_outlasts_an_outage, "01"),
        ON_HOSTS(other_ranks_queries_postpone_no_deadline, "012"),
        ON_HOSTS(a_proxy_that_closes_splits_no_job, "01", .configure = advertise_own_address),
        ON_HOSTS(a_shortage_of_ports_is_nobodys_death, "01"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
