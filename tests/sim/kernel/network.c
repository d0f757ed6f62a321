#include "sim/kernel/network.h"

#include "sim/kernel/tcp.h"

enum { LOOPBACK_NANOSECONDS = 5000 };
/* TCP over Ethernet with an MTU of 9000, counting the preamble and the gap. */
enum { FRAME_PAYLOAD = 8948, FRAME_OVERHEAD = 90 };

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

static int64_t with_headers(size_t bytes)
{
    size_t frames = bytes ? (bytes + FRAME_PAYLOAD - 1) / FRAME_PAYLOAD : 1;
    return (int64_t)(bytes + frames * FRAME_OVERHEAD);
}

/* Gives the time at which the packet's turn begins. */
static int64_t enqueue(int64_t *busy_until, const struct host *from, const struct host *to,
                       size_t bytes)
{
    int64_t bandwidth = link_property(from, to, network.least_bandwidth, network.most_bandwidth);
    int64_t start = *busy_until > sim_now ? *busy_until : sim_now;
    *busy_until = start + (with_headers(bytes) * AM__SECOND + bandwidth - 1) / bandwidth;
    return start;
}

int64_t send_over_link(struct host *from, const struct host *to, size_t bytes)
{
    if (from == to)
        return sim_now + LOOPBACK_NANOSECONDS;
    from->bytes_sent += with_headers(bytes);
    return enqueue(&from->sending_until, from, to, bytes) + latency_between(from, to);
}

int64_t receive_over_link(const struct host *from, struct host *to, size_t bytes)
{
    if (from == to)
        return sim_now;
    to->bytes_received += with_headers(bytes);
    enqueue(&to->receiving_until, from, to, bytes);
    return to->receiving_until;
}
