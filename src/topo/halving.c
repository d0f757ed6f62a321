#include "topo/halving.h"

#include <stdbool.h>

#include "util/compiler.h"

enum { MOST_FORWARDED = 8 };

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

static void add_step(struct am__halving_pattern *pattern, struct am__halving_step step)
{
    pattern->steps[pattern->count++] = step;
}

static struct am__span halve(struct am__halving_pattern *pattern, struct block block, int rank)
{
    struct am__span kept = {0, pattern->units};
    for (int bit = 1; bit < block.size; bit *= 2) {
        kept.count /= 2;
        struct am__span given = kept;
        (rank & bit ? &kept : &given)->first += kept.count;
        add_step(pattern,
                 (struct am__halving_step){AM__HALVE, rank ^ bit, rank ^ bit, given, kept});
    }
    return kept;
}

/* Each hop cuts a run of the larger block's spans into up to 8, each for its first holder. */
static void send_to_larger(struct am__halving_pattern *pattern, struct block from, struct block to,
                           int rank)
{
    int whole = to.size / from.size, unit = pattern->units / to.size, run = whole;
    for (bool first_hop = true; first_hop || run > 1; first_hop = false) {
        int piece = run > MOST_FORWARDED ? run / MOST_FORWARDED : 1;
        for (int place = 0; place < to.size; place += piece) {
            int sender = first_hop ? from.first + reversed(place / whole, from.size)
                                   : to.first + reversed(place / run * run, to.size);
            int receiver = to.first + reversed(place, to.size);
            struct am__span span = {place * unit, piece * unit}, none = {0, 0};
            if (sender != receiver && rank == sender)
                add_step(pattern, (struct am__halving_step){first_hop ? AM__HALVE : AM__FORWARD,
                                                            receiver, AM__NOBODY, span, none});
            if (sender != receiver && rank == receiver)
                add_step(pattern,
                         (struct am__halving_step){AM__FORWARD, AM__NOBODY, sender, none, span});
        }
        run = piece;
    }
}

void am__halving(struct am__halving_pattern *pattern, int size, int rank)
{
    struct block larger = {0, 0}, own = {0, am__top_bit(size)};
    pattern->units = own.size;
    pattern->count = 0;
    while (rank >= own.first + own.size) {
        larger = own;
        own.first += own.size;
        own.size = am__top_bit(size - own.first);
    }
    struct am__span kept = halve(pattern, own, rank), none = {0, 0};
    int rest = own.first + own.size;
    if (rest < size) {
        send_to_larger(pattern, (struct block){rest, am__top_bit(size - rest)}, own, rank);
        add_step(pattern,
                 (struct am__halving_step){AM__COMBINE, AM__NOBODY, AM__NOBODY, none, kept});
    }
    if (larger.size)
        send_to_larger(pattern, own, larger, rank);
    pattern->result = larger.size ? none : kept;
}
