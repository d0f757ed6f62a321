/* Whole jobs show which transport UCX chose, and say why it cannot give what was asked for. */
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/job.h"
#include "support/placement.h"

static void choose_ucx(struct rank *self, const char *devices)
{
    need_namespaces();
    self->options.link = "ucx";
    CHECK(unsetenv("UCX_TLS") == 0);
    CHECK((devices ? setenv("UCX_NET_DEVICES", devices, 1) : unsetenv("UCX_NET_DEVICES")) == 0);
}

static void the_transport_is_visible(struct rank *self)
{
    choose_ucx(self, "eth0");
    join(self);
    check_usable(self->comm);
    CHECK_TEXT(am_comm_link(self->comm, !self->index), "ucx");
    CHECK_TEXT(am_comm_transport(self->comm, !self->index), "ucx:tcp/eth0");
    CHECK(!am_comm_transport(self->comm, 2));
    harness_barrier(self);
}

static void a_missing_device_is_named_on_every_rank(struct rank *self)
{
    choose_ucx(self, self->index ? "mlx5_9:1" : "eth0");
    check_join_refused(self, AM_ERR_SYSTEM, "'mlx5_9:1' is not available");
}

static void a_device_that_reaches_no_peer_is_named(struct rank *self)
{
    choose_ucx(self, "lo");
    check_join_refused(self, AM_ERR_UNREACHABLE, "UCX_NET_DEVICES=lo");
}

/* As in a container, whose /sys shows devices that it cannot open. Only this process sees it. */
static void show_fake_rdma_device(void)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        skip_because("it needs a mount namespace");
    CHECK(mount("none", "/sys/class", "tmpfs", 0, NULL) == 0);
    const char *folders[] = {"/sys/class/infiniband", "/sys/class/infiniband/fake_0",
                             "/sys/class/net"};
    for (int i = 0; i < COUNT(folders); i++)
        CHECK(mkdir(folders[i], 0700) == 0);
    CHECK(symlink(".", "/sys/class/net/eth0") == 0); /* UCX takes only links for interfaces */
}

static void an_unusable_rdma_device_needs_consent_to_tcp(struct rank *self)
{
    choose_ucx(self, NULL);
    show_fake_rdma_device();
    if (self->round == 0) {
        check_join_refused(self, AM_ERR_SYSTEM, "no RDMA device");
        return;
    }
    CHECK(setenv("UCX_TLS", "tcp", 1) == 0);
    join(self);
    check_usable(self->comm);
    harness_barrier(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(the_transport_is_visible, "01", .unjoined = true),
        ON_HOSTS(a_missing_device_is_named_on_every_rank, "01", .unjoined = true),
        ON_HOSTS(a_device_that_reaches_no_peer_is_named, "01", .unjoined = true),
        ON_HOSTS(an_unusable_rdma_device_needs_consent_to_tcp, "01", .unjoined = true, .rounds = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
