#include "launch/affinity.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/launcher.h"
#include "console.h"

struct cpu_shares divide_cpus(int ranks)
{
    if (!ranks)
        return (struct cpu_shares){0};
    cpu_set_t *sets = allocated(calloc((size_t)ranks, sizeof *sets));
    return (struct cpu_shares){sets, am__divide_cpus(ranks, sets) ? ranks : 0};
}

void bind_thread(const struct cpu_shares *shares, int rank)
{
    if (rank < shares->count &&
        sched_setaffinity(0, sizeof *shares->sets, &shares->sets[rank]) != 0)
        complain("cannot bind rank %d to its cores: %s", rank, strerror(errno));
}
