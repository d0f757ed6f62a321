#include "team.h"

am_range own_partials(const struct team *team, int total)
{
    return balanced_share((size_t)total, am_size(team->comm), am_rank(team->comm));
}

void sum_partials(struct team *team, const float *partials, int total, size_t count, float *sum)
{
    const void *inputs[MOST_PARTIALS];
    am_range held = own_partials(team, total);
    for (size_t i = 0; i < held.length; i++)
        inputs[i] = partials + i * count;
    COMMUNICATE(team,
                am_all_reduce_parts(team->comm, inputs, held, total, sum, count, AM_F32, AM_SUM));
}
