/* Ranks find a way to each other on awkward networks, unasked or as they are told. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/hosts.h"
#include "support/placement.h"
#include "support/sockets.h"

#define HOST host_of(self->index)

static void set(const char *name, const char *format, ...) PRINTF(2);

static void set(const char *name, const char *format, ...)
{
    char value[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    CHECK(setenv(name, value, 1) == 0);
}

static bool is_first_on_host(const struct rank *self)
{
    return self->index == 0 || host_of(self->index - 1) != HOST;
}

/* Once all hosts are set up. Returns where this rank listens. */
static struct endpoint check_joins(struct rank *self)
{
    struct endpoint own;
    harness_barrier(self);
    double start = now();
    join(self);
    check_links(self);
    check_all_pairs(self->comm);
    CHECK_BELOW(now() - start, 3);
    CHECK_EQUAL(find_listeners(&own), 1);
    return own;
}

/* For this process alone, host H is node0H+1. As on Debian, its own name leads to loopback. */
static void name_hosts(const struct rank *self)
{
    char path[] = P_tmpdir "/hosts-XXXXXX";
    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) != 0)
        skip_because("it needs a mount namespace");
    int file = mkstemp(path);
    CHECK(file >= 0);
    for (int host = 0; host < MOST_HOSTS; host++) {
        if (host == HOST)
            dprintf(file, "127.0.1.1 node%02d\n", host + 1);
        else
            dprintf(file, "10.77.0.%d node%02d\n", host + 1, host + 1);
    }
    int result = mount(path, "/etc/hosts", "", MS_BIND, NULL);
    unlink(path);
    close(file);
    CHECK_EQUAL(result, 0);
}

static void ipv6_alone(struct rank *self)
{
    if (access("/proc/net/if_inet6", F_OK) != 0)
        skip_because("this kernel has no IPv6");
    if (is_first_on_host(self))
        on_host(HOST, "ip -4 address flush dev eth0");
    self->options.address = "[fd77::1]:7000";
    check_joins(self);
}

static void a_name_that_resolves_to_loopback(struct rank *self)
{
    name_hosts(self);
    self->options.address = "node01:7000";
    check_joins(self);
}

/* Every host has that address, and its ranks listen on the same ports, so a call to it is answered
 * by the wrong process. The other address leads nowhere. Both come before eth0's. */
static void the_same_bridge_address_on_every_host(struct rank *self)
{
    if (is_first_on_host(self))
        on_host(HOST,
                "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0;"
                "ip address flush dev eth0;"
                "ip address add 172.17.0.1/32 dev eth0; ip address add 10.99.0.%d/24 dev eth0;"
                "ip address add 10.77.0.%d/24 dev eth0;"
                "nft 'add table ip t; add chain ip t in { type filter hook input priority 0; };"
                "add rule ip t in iifname eth0 ip daddr 10.99.0.0/24 drop'",
                HOST + 1, HOST + 1);
    name_hosts(self);
    self->options.address = "node01:7000";
    self->options.ports = "5000-5003";
    check_joins(self);
}

static void interface_and_ports_are_obeyed(struct rank *self)
{
    char address[32];
    snprintf(address, sizeof address, "10.77.0.%d", HOST + 1);
    set("ALLMESH_INTERFACE", "%s", self->index % 2 ? address : "eth0");
    set("ALLMESH_PORTS", "5000-5001");
    if (is_first_on_host(self))
        on_host(HOST, "nft 'add table inet t;"
                      "add chain inet t in { type filter hook input priority 0; };"
                      "add rule inet t in tcp flags syn / syn,ack "
                      "tcp dport != { 5000, 5001, 7000 } drop'");
    struct endpoint own = check_joins(self);
    CHECK_TEXT(own.host, address);
    CHECK(own.port == 5000 || own.port == 5001);
}

static void a_bad_interface_or_too_few_ports_is_told_to_all(struct rank *self)
{
    if (HOST == 1)
        set(self->round ? "ALLMESH_PORTS" : "ALLMESH_INTERFACE", self->round ? "5000" : "ib7");
    CHECK_STATUS(am_comm_init(&self->options, &self->comm),
                 self->round ? AM_ERR_SYSTEM : AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, self->round ? "ALLMESH_PORTS" : "\"ib7\" (ALLMESH_INTERFACE)");
}

/* Only the forwarded ports are open, and the job's own. */
static void port_forwarding(struct rank *self)
{
    if (is_first_on_host(self))
        on_host(HOST, "nft 'add table inet t;"
                      "add chain inet t early { type filter hook prerouting priority -300; };"
                      "add rule inet t early iifname eth0 tcp dport 5000-5001 drop;"
                      "add chain inet t forward { type nat hook prerouting priority -100; };"
                      "add rule inet t forward tcp dport 6000 redirect to :5000;"
                      "add rule inet t forward tcp dport 6001 redirect to :5001'");
    set("ALLMESH_PORTS", "5000-5001");
    set("ALLMESH_ADVERTISE", "10.77.0.%d:6000", HOST + 1);
    check_joins(self);
}

static void slurm_names_the_first_host(struct rank *self)
{
    name_hosts(self);
    set("SLURM_PROCID", "%d", self->index);
    set("SLURM_STEP_NUM_TASKS", "%d", self->size);
    set("SLURM_STEP_NUM_NODES", "2");
    set("SLURM_STEP_NODELIST", "node[01-02]");
    set("SLURM_JOB_ID", "4711");
    set("SLURM_STEP_ID", "0");
    self->options = (am_options){sizeof self->options, .join_timeout = 10};
    CHECK_STATUS(am_comm_init(NULL, &self->comm), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "ALLMESH_SECRET");
    set("ALLMESH_SECRET", "open sesame");
    check_joins(self);
}

static void slurm_on_one_node_needs_nothing(struct rank *self)
{
    set("SLURM_PROCID", "%d", self->index);
    set("SLURM_STEP_NUM_TASKS", "%d", self->size);
    set("SLURM_STEP_NUM_NODES", "1");
    set("SLURM_STEP_NODELIST", "node01");
    set("SLURM_JOB_ID", "%d", (int)getppid());
    CHECK_OK(am_comm_init(NULL, &self->comm));
    CHECK_EQUAL(am_rank(self->comm), self->index);
    check_all_pairs(self->comm);
    CHECK_EQUAL(find_listeners(&(struct endpoint){0}), 0);
}

static void prepare(struct rank *self)
{
    need_namespaces();
    CHECK(clearenv() == 0);
    self->options.join_timeout = self->options.timeout = 10;
}

#define UNJOINED(function, ...) \
    ON_HOSTS(function, __VA_ARGS__, .unjoined = true, .configure = prepare)

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNJOINED(ipv6_alone, "0012"),
        UNJOINED(a_name_that_resolves_to_loopback, "0012"),
        UNJOINED(the_same_bridge_address_on_every_host, "001122"),
        UNJOINED(interface_and_ports_are_obeyed, "0011"),
        UNJOINED(a_bad_interface_or_too_few_ports_is_told_to_all, "011", .rounds = 2),
        UNJOINED(port_forwarding, "0011"),
        UNJOINED(slurm_names_the_first_host, "0011"),
        ON_PROCESSES(slurm_on_one_node_needs_nothing, .sizes = {3}, .unjoined = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
