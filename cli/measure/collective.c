#include "measure/collective.h"

#include <stdio.h>

#include "console.h"
#include "measure/backend.h"

/* The bus factors are those of nccl-tests. */
static const struct collective collectives[] = {
    {"all_reduce", AM_ALL_REDUCE, WHOLE, WHOLE, FROM_REDUCTION, 2, 0},
    {"reduce", AM_REDUCE, WHOLE, WHOLE_ON_ROOT, FROM_REDUCTION, 0, 0},
    {"all_gather", AM_ALL_GATHER, PIECE, WHOLE, FROM_EACH_RANK, 1, 0},
    {"gather", AM_GATHER, PIECE, WHOLE_ON_ROOT, FROM_EACH_RANK, 1, 0},
    {"reduce_scatter", AM_REDUCE_SCATTER, WHOLE, PIECE, FROM_REDUCTION, 1, 0},
    {"scatter", AM_SCATTER, WHOLE_ON_ROOT, PIECE, FROM_ROOT, 1, 0},
    {"all_to_all", AM_ALL_TO_ALL, WHOLE, WHOLE, FROM_EACH_RANK, 1, 0},
    {"broadcast", AM_BROADCAST, WHOLE_ON_ROOT, WHOLE, FROM_ROOT, 0, 0},
    {"ping_pong", AM_SEND, WHOLE, WHOLE, FROM_PARTNER, 0, 0},
    {"halo", AM_SEND, WHOLE, WHOLE, FROM_PARTNER, 0, 1},
    {"message_rate", AM_SEND, WHOLE, WHOLE, FROM_PARTNER, 0, MOST_POSTED},
    {"barrier", AM_BARRIER, NOTHING, NOTHING, FROM_NOBODY, 0, 0},
};

const struct collective *collective_at(size_t index)
{
    return index < COUNT(collectives) ? &collectives[index] : NULL;
}

const struct collective *find_collective(const char *name)
{
    char known[COUNT(collectives) * 32];
    char *end = known;
    for (size_t i = 0; i < COUNT(collectives); i++) {
        if (is_word(name, collectives[i].name))
            return &collectives[i];
        end += snprintf(end, 32, "%s%s", i ? ", " : "", collectives[i].name);
    }
    die(EXIT_USAGE, "unknown collective \"%s\"; known: %s", name, known);
}

bool has_pieces(const struct collective *collective)
{
    return collective->source == FROM_EACH_RANK || collective->out == PIECE;
}

double bus_factor(const struct collective *collective, int ranks)
{
    return collective->bus_passes ? collective->bus_passes * (ranks - 1.0) / ranks : 1;
}
