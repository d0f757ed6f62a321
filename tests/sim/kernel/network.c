#include "sim/kernel/network.h"

#include "sim/kernel/tcp.h"

enum { LOOPBACK_NANOSECONDS = 5000, HEADER_BYTES = 66 };

struct network network;
static struct cut *cuts;

void begin_cut(void *subject)
{
    struct cut *cut = subject;
    cut->next = cuts;
    cuts = cut;
    tcp_notice_cuts();
}

void end_cut(void *subject)
{
    struct cut **place = &cuts;
    while (*place != subject)
        place = &(*place)->next;
    *place = (*place)->next;
}

void remove_host(void *subject)
{
    struct host *host = subject;
    host->has_vanished = true;
    tcp_notice_cuts();
    for (struct process *process = host->processes; process; process = process->next)
        kill_process(process);
}

enum cut_kind cut_on_link(const struct host *from, const struct host *to)
{
    enum cut_kind kind = from->has_vanished || to->has_vanished ? DROPS : NO_CUT;
    for (const struct cut *cut = cuts; cut && from != to; cut = cut->next)
        if (cut->kind > kind &&
            ((cut->from[from->index] && cut->to[to->index]) ||
             (!cut->is_one_way && cut->from[to->index] && cut->to[from->index])))
            kind = cut->kind;
    return kind;
}

/* The same for every packet on the link. */
static int64_t link_property(const struct host *from, const struct host *to, int64_t least,
                             int64_t most)
{
    struct rng rng = {(uint64_t)most * AM_MAX_RANKS * AM_MAX_RANKS +
                      (uint64_t)from->index * AM_MAX_RANKS + (uint64_t)to->index};
    return least + (most - least) / 256 * random_below(&rng, 257);
}

int64_t latency_between(const struct host *from, const struct host *to)
{
    return from == to ? LOOPBACK_NANOSECONDS
                      : link_property(from, to, network.least_latency, network.most_latency);
}

int64_t send_over_link(struct host *from, const struct host *to, size_t bytes)
{
    if (from == to)
        return sim_now + LOOPBACK_NANOSECONDS;
    int64_t bandwidth = link_property(from, to, network.least_bandwidth, network.most_bandwidth);
    from->sending_until = (from->sending_until > sim_now ? from->sending_until : sim_now) +
                          (int64_t)(bytes + HEADER_BYTES) * AM__SECOND / bandwidth;
    return from->sending_until + latency_between(from, to);
}
