#include "support/paths.h"

#include <string.h>

#include "support/calls.h"
#include "support/placement.h"

static const char *const algorithms[] = {"local", "one-shot",   "two-shot", "direct",
                                         "eager", "rendezvous", "binomial"};

/* With teams, each algorithm counts for those of a flat communicator whose place it takes. */
static const struct {
    const char *algorithm;
    unsigned paths;
} stand_ins[] = {{"doubling", ONE_SHOT},
                 {"tree", ONE_SHOT},
                 {"hierarchical", TWO_SHOT | DIRECT},
                 {"halving", TWO_SHOT | DIRECT},
                 {"relay", DIRECT}};

unsigned last_path(const am_comm *comm)
{
    am_stats stats = last_stats(comm);
    unsigned paths = 0;
    for (int i = 0; i < COUNT(algorithms); i++)
        paths |= strcmp(stats.algorithm, algorithms[i]) == 0 ? 1u << i : 0;
    for (int i = 0; i < COUNT(stand_ins); i++)
        paths |= strcmp(stats.algorithm, stand_ins[i].algorithm) == 0 ? stand_ins[i].paths : 0;
    if (!paths)
        check_failed(HERE, "unknown algorithm \"%s\"", stats.algorithm);
    return stats.zero_copy ? ZERO_COPY(paths) : paths;
}

void check_paths(unsigned taken, unsigned wanted)
{
    if (spans_hosts()) /* where a rank may be alone on its host, and so copy */
        taken |= ZERO_COPY(taken);
    unsigned missed = wanted & ~taken;
    for (int i = 0; i < COUNT(algorithms); i++) {
        if (missed & 1u << i)
            check_failed(HERE, "no call ran %s with copies", algorithms[i]);
        if (missed & ZERO_COPY(1u << i))
            check_failed(HERE, "no call ran %s without copies", algorithms[i]);
    }
}
