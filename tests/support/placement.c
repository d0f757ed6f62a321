#include "support/placement.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/hosts.h"

static const char *layout;
static int ranks;
static bool kept; /* the hosts of TEST_HOSTS, which no row alters, serve one job after another */

const char *layout_of(const struct job *job)
{
    return job->hosts ? job->hosts : getenv("TEST_HOSTS");
}

int size_on_layout(const struct job *job)
{
    int wanted = (int)strlen(layout_of(job)), nearest = 0;
    if (job->hosts)
        return wanted;
    for (int i = 0; i < COUNT(job->sizes) && !job->threads; i++)
        if (job->sizes[i] > 1 && (!nearest || abs(job->sizes[i] - wanted) <= abs(nearest - wanted)))
            nearest = job->sizes[i];
    return nearest;
}

static int count_hosts(void)
{
    int count = 0;
    for (const char *digit = layout; *digit; digit++) {
        CHECK(*digit >= '0' && *digit <= '9');
        count = *digit - '0' < count ? count : *digit - '0' + 1;
    }
    return count;
}

void placement_open(const struct job *job, int size)
{
    layout = layout_of(job);
    ranks = size;
    if (!layout || !can_make_hosts() || (kept && !job->hosts))
        return;
    hosts_close();
    hosts_open(count_hosts());
    kept = !job->hosts;
}

void placement_close(const struct job *job)
{
    if (job->hosts)
        hosts_close();
    layout = NULL;
}

int host_of(int index)
{
    if (!layout || !can_make_hosts())
        return layout ? index : 0;
    return layout[index * ((int)strlen(layout) - 1) / (ranks - 1)] - '0';
}

bool spans_hosts(void)
{
    for (int index = 1; layout && index < ranks; index++)
        if (host_of(index) != host_of(0))
            return true;
    return false;
}

void need_namespaces(void)
{
    if (!can_make_hosts())
        skip_because("it needs network namespaces");
}

static bool goes_over(const char *name)
{
    const char *link = getenv("TEST_LINK");
    return link && strcmp(link, name) == 0;
}

/* NCCL then takes processes that share a GPU for different hosts. */
static void pretend_to_nccl(int index)
{
    char name[32];
    snprintf(name, sizeof name, "host-%d", index);
    CHECK(setenv("NCCL_HOSTID", name, 1) == 0);
}

void enter_own_host(struct rank *self)
{
    if (getenv("TEST_NCCL_HOSTS"))
        pretend_to_nccl(self->index);
    if (!layout)
        return;
    self->options.encrypt |= goes_over("tls");
    if (self->options.encrypt)
        self->options.secret = TEST_SECRET;
    if (!can_make_hosts()) {
        self->options.link = goes_over("ucx") ? "ucx" : "tcp";
        CHECK(setenv("UCX_NET_DEVICES", "lo", 1) == 0);
        return;
    }
    enter_host(host_of(self->index));
    self->options.address = "10.77.0.1:7000";
    self->options.secret = TEST_SECRET;
    self->options.link = goes_over("ucx") ? "memory,ucx" : NULL;
}

void check_links(const struct rank *self)
{
    const char *network = goes_over("ucx") ? "ucx" : "tcp";
    for (int peer = 0; layout && peer < self->size; peer++)
        CHECK_TEXT(am_comm_link(self->comm, peer),
                   host_of(peer) == host_of(self->index) ? "memory" : network);
}
