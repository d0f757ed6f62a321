#include "topo/patterns.h"

enum { MOST_RELAYED = 8 };

struct doubling {
    const struct am__peer_info *peers;
    int size, rank;
    int holders[AM_MAX_RANKS]; /* from a subtree's first rank on: those that hold its whole part */
    struct am__swap *up, down[AM__MOST_TURNS / 2];
    int ups, downs;
};

static int top_bit(int value)
{
    return 1 << (31 - __builtin_clz((unsigned)value));
}

static bool on_one_host(const struct am__peer_info *peers, int first, int end)
{
    int rank = first;
    while (rank < end && peers[rank].host == peers[first].host)
        rank++;
    return rank == end;
}

static void hand_down(struct doubling *pattern, int giver, int taker)
{
    if (pattern->rank == giver)
        pattern->down[pattern->downs++] = (struct am__swap){taker, AM__NOBODY, true};
    if (pattern->rank == taker)
        pattern->down[pattern->downs++] = (struct am__swap){AM__NOBODY, giver, true};
}

static int gather_at(struct doubling *pattern, int first, int second)
{
    if (pattern->rank == first)
        pattern->up[pattern->ups++] = (struct am__swap){AM__NOBODY, second, false};
    if (pattern->rank == second)
        pattern->up[pattern->ups++] = (struct am__swap){first, AM__NOBODY, false};
    hand_down(pattern, first, second);
    return 1;
}

/* Returns how many ranks hold the joined subtree's part. */
static int swap_between(struct doubling *pattern, int *left, int lefts, const int *right,
                        int rights)
{
    int pairs = lefts < rights ? lefts : rights;
    const int *larger = lefts < rights ? right : left;
    for (int i = lefts + rights - pairs - 1; i >= pairs; i--)
        hand_down(pattern, larger[i - top_bit(i)], larger[i]);
    for (int i = 0; i < pairs; i++) {
        int partner = pattern->rank == left[i] ? right[i] : left[i];
        if (pattern->rank == left[i] || pattern->rank == right[i])
            pattern->up[pattern->ups++] = (struct am__swap){partner, partner, false};
    }
    memmove(left + pairs, right, (size_t)pairs * sizeof *left);
    return 2 * pairs;
}

int am__doubling(struct am__swap *swaps, const struct am__peer_info *peers, int size, int rank)
{
    struct doubling pattern = {.peers = peers, .size = size, .rank = rank, .up = swaps};
    int counts[AM_MAX_RANKS], *holders = pattern.holders;
    for (int leaf = 0; leaf < size; leaf++) {
        holders[leaf] = leaf;
        counts[leaf] = 1;
    }
    for (int half = 1; half < size; half *= 2) {
        for (int first = 0, middle = half; middle < size; first += 2 * half, middle += 2 * half) {
            int end = middle + half < size ? middle + half : size;
            counts[first] = on_one_host(peers, first, end)
                                ? gather_at(&pattern, first, middle)
                                : swap_between(&pattern, holders + first, counts[first],
                                               holders + middle, counts[middle]);
        }
    }
    while (pattern.downs)
        swaps[pattern.ups++] = pattern.down[--pattern.downs];
    return pattern.ups;
}

struct block {
    int first, size;
};

/* A block's ranks hold its spans in bit-reversed order, and reversing twice changes nothing. */
static int reversed(int index, int size)
{
    int result = 0;
    for (int bit = 1; bit < size; bit *= 2)
        result = 2 * result + (index & bit ? 1 : 0);
    return result;
}

static void add_turn(struct am__halving_pattern *pattern, struct am__turn turn)
{
    pattern->turns[pattern->count++] = turn;
}

static struct am__stretch halve(struct am__halving_pattern *pattern, struct block block, int rank)
{
    struct am__stretch kept = {0, pattern->units};
    for (int bit = 1; bit < block.size; bit *= 2) {
        kept.count /= 2;
        struct am__stretch given = kept;
        (rank & bit ? &kept : &given)->first += kept.count;
        add_turn(pattern, (struct am__turn){AM__HALVE, rank ^ bit, rank ^ bit, given, kept});
    }
    return kept;
}

/* Each hop cuts a stretch of the larger block's spans into up to 8, each for its first holder. */
static void hand_over(struct am__halving_pattern *pattern, struct block from, struct block to,
                      int rank)
{
    int whole = to.size / from.size, unit = pattern->units / to.size, stretch = whole;
    for (bool first_hop = true; first_hop || stretch > 1; first_hop = false) {
        int piece = stretch > MOST_RELAYED ? stretch / MOST_RELAYED : 1;
        for (int place = 0; place < to.size; place += piece) {
            int giver = first_hop ? from.first + reversed(place / whole, from.size)
                                  : to.first + reversed(place / stretch * stretch, to.size);
            int taker = to.first + reversed(place, to.size);
            struct am__stretch span = {place * unit, piece * unit}, none = {0, 0};
            if (giver != taker && rank == giver)
                add_turn(pattern, (struct am__turn){first_hop ? AM__HALVE : AM__RELAY, taker,
                                                    AM__NOBODY, span, none});
            if (giver != taker && rank == taker)
                add_turn(pattern, (struct am__turn){AM__RELAY, AM__NOBODY, giver, none, span});
        }
        stretch = piece;
    }
}

void am__halving(struct am__halving_pattern *pattern, int size, int rank)
{
    struct block larger = {0, 0}, own = {0, top_bit(size)};
    pattern->units = own.size;
    pattern->count = 0;
    while (rank >= own.first + own.size) {
        larger = own;
        own.first += own.size;
        own.size = top_bit(size - own.first);
    }
    struct am__stretch kept = halve(pattern, own, rank), none = {0, 0};
    int rest = own.first + own.size;
    if (rest < size) {
        hand_over(pattern, (struct block){rest, top_bit(size - rest)}, own, rank);
        add_turn(pattern, (struct am__turn){AM__COMBINE, AM__NOBODY, AM__NOBODY, none, kept});
    }
    if (larger.size)
        hand_over(pattern, own, larger, rank);
    pattern->result = larger.size ? none : kept;
}

int am__order_by_host(int *order, const struct am__peer_info *peers, int size)
{
    int places[AM_MAX_RANKS + 1] = {0}, hosts = 0;
    for (int rank = 0; rank < size; rank++)
        hosts += places[peers[rank].host + 1]++ == 0;
    for (int host = 0; host < AM_MAX_RANKS; host++)
        places[host + 1] += places[host];
    for (int rank = 0; rank < size; rank++)
        order[places[peers[rank].host]++] = rank;
    return hosts;
}

static int index_of(const int *members, int count, int rank)
{
    int index = 0;
    while (index < count && members[index] != rank)
        index++;
    return index;
}

/* A tree over `members`, turned so that it starts at `root`. */
static void add_branch(struct am__branch *branch, const int *members, int count, int root, int rank,
                       int fan_out)
{
    AM__ASSUME(count > 0);
    int top = index_of(members, count, root), own = index_of(members, count, rank);
    int place = (own - top + count) % count;
    if (place)
        branch->parent = members[((place - 1) / fan_out + top) % count];
    for (int i = fan_out * place + 1; i <= fan_out * (place + 1) && i < count; i++)
        branch->children[branch->count++] = members[(i + top) % count];
}

void am__broadcast_branch(struct am__branch *branch, const int *order,
                          const struct am__peer_info *peers, int size, int root, int rank,
                          int fan_out)
{
    int heads[AM_MAX_RANKS], hosts = 0, head = root, locals = 0;
    const int *local = order;
    for (int i = 0; i < size; i++) {
        int host = peers[order[i]].host;
        locals += host == peers[rank].host;
        if (i > 0 && host == peers[order[i - 1]].host)
            continue;
        heads[hosts++] = host == peers[root].host ? root : order[i];
        if (host == peers[rank].host) {
            head = heads[hosts - 1];
            local = order + i;
        }
    }
    *branch = (struct am__branch){.parent = AM__NOBODY};
    if (rank == head)
        add_branch(branch, heads, hosts, root, rank, fan_out);
    add_branch(branch, local, locals, head, rank, 2);
}
