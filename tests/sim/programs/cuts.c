#include "sim/programs/cuts.h"

enum cut_kind random_loss(void)
{
    return one_in(&sim_rng, 2) ? DROPS : one_in(&sim_rng, 2) ? NO_HOST : NO_ROUTE;
}

static void tell_hosts(const bool *is_among)
{
    enum { MOST_TOLD = 12 };
    for (int host = 0, told = 0; host < sim.host_count && told <= MOST_TOLD; host++)
        if (is_among[host])
            tell(told++ < MOST_TOLD ? " %d" : " ...", host);
}

struct cut *plan_cut(enum cut_kind kind, int64_t start, int64_t length)
{
    static const char *const verbs[] = {"", "connects are refused", "packets are dropped",
                                        "no host answers", "there is no route"};
    enum {
        PAIR,
        ONE_HOST,
        SOME_HOSTS,
        ALL_LINKS,
        SHAPES
    } shape = random_below(&sim_rng, length == AM__NEVER ? ALL_LINKS : SHAPES);
    int one = sim.ranks[random_rank()].host, share = 2 + random_below(&sim_rng, 4);
    int other = (one + (int)random_magnitude(1, sim.host_count - 1)) % sim.host_count;
    bool is_inward = one_in(&sim_rng, 2);
    struct cut *cut = allocate(sizeof *cut);
    bool *inside = is_inward ? cut->to : cut->from, *outside = is_inward ? cut->from : cut->to;
    cut->kind = kind;
    cut->is_one_way = one_in(&sim_rng, 3);
    for (int host = 0; host < sim.host_count; host++) {
        inside[host] = host == one || shape == ALL_LINKS ||
                       (shape == SOME_HOSTS && host != other && one_in(&sim_rng, share));
        outside[host] = shape == PAIR ? host == other : shape == ALL_LINKS || !inside[host];
    }
    call_at(start, begin_cut, cut);
    tell("; from %.4f s ", in_seconds(start));
    if (length != AM__NEVER) {
        call_at(start + length, end_cut, cut);
        tell("for %.4f s ", in_seconds(length));
    }
    tell("%s from hosts", verbs[kind]);
    tell_hosts(cut->from);
    tell(cut->is_one_way ? " to" : " to and from");
    tell_hosts(cut->to);
    return cut;
}
