/* Failure handling between hosts once ranks have left, a link has been down, or ports are short. */
#include <signal.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(the_last_worker_is_missed, "01234567"),
        ON_HOSTS(a_first_send_outlasts_an_outage, "01"),
        ON_HOSTS(a_shortage_of_ports_is_nobodys_death, "01"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
