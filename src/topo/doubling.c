#include "topo/doubling.h"

#include <string.h>

#include "allmesh/comm.h"
#include "util/compiler.h"

struct doubling {
    int member;
    int holders[AM_MAX_RANKS]; /* from a subtree's first member on: those that hold its whole part
                                */
    struct am__doubling_step *up, down[AM__MOST_STEPS / 2];
    int ups, downs;
};

static void hand_down(struct doubling *pattern, int giver, int taker)
{
    if (pattern->member == giver)
        pattern->down[pattern->downs++] = (struct am__doubling_step){taker, AM__NOBODY, true};
    if (pattern->member == taker)
        pattern->down[pattern->downs++] = (struct am__doubling_step){AM__NOBODY, giver, true};
}

/* Returns how many members hold the joined subtree's part. */
static int exchange_between(struct doubling *pattern, int *left, int lefts, const int *right,
                            int rights)
{
    int pairs = lefts < rights ? lefts : rights;
    const int *larger = lefts < rights ? right : left;
    for (int i = lefts + rights - pairs - 1; i >= pairs; i--)
        hand_down(pattern, larger[i - am__top_bit(i)], larger[i]);
    for (int i = 0; i < pairs; i++) {
        int partner = pattern->member == left[i] ? right[i] : left[i];
        if (pattern->member == left[i] || pattern->member == right[i])
            pattern->up[pattern->ups++] = (struct am__doubling_step){partner, partner, false};
    }
    memmove(left + pairs, right, (size_t)pairs * sizeof *left);
    return 2 * pairs;
}

int am__doubling(struct am__doubling_step *steps, int size, int member)
{
    struct doubling pattern = {.member = member, .up = steps};
    int counts[AM_MAX_RANKS], *holders = pattern.holders;
    for (int leaf = 0; leaf < size; leaf++) {
        holders[leaf] = leaf;
        counts[leaf] = 1;
    }
    for (int half = 1; half < size; half *= 2) {
        for (int first = 0, middle = half; middle < size; first += 2 * half, middle += 2 * half) {
            counts[first] = exchange_between(&pattern, holders + first, counts[first],
                                             holders + middle, counts[middle]);
        }
    }
    while (pattern.downs)
        steps[pattern.ups++] = pattern.down[--pattern.downs];
    return pattern.ups;
}
