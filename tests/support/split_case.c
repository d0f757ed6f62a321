#include "support/split_case.h"

/* The rules below give where each share starts, in granules; the last entry is the end. */

static void balance(size_t *starts, size_t granules, size_t parts)
{
    size_t longer = granules % parts;
    for (size_t part = 0; part <= parts; part++)
        starts[part] = part * (granules / parts) + (part < longer ? part : longer);
}

static void weigh(struct rng *rng, uint32_t *weights, size_t *starts, size_t granules, int parts)
{
    uint32_t scale = one_in(rng, 4) ? UINT32_MAX / 4 : 1; /* so that the sum passes 32 bits */
    uint64_t earlier[MOST_RANKS + 1] = {0};
    int sure = random_below(rng, parts);
    for (int part = 0; part < parts; part++) {
        weights[part] = scale * (random_below(rng, 4) + (part == sure));
        earlier[part + 1] = earlier[part] + weights[part];
    }
    CHECK(earlier[parts] > 0);
    for (int part = 0; part <= parts; part++)
        starts[part] = granules * earlier[part] / earlier[parts];
}

static void scatter_at_random(struct rng *rng, size_t *starts, size_t granules, int parts)
{
    starts[0] = 0;
    for (int part = 1; part < parts; part++) {
        size_t left = granules - starts[part - 1], most = 2 * left / (parts - part + 1);
        starts[part] = starts[part - 1] + random_below(rng, (int)most + 1);
    }
    starts[parts] = granules;
}

void random_split(struct rng *rng, struct split_case *cut, struct shape shape, int dim, int parts)
{
    CHECK(parts > 0);
    size_t length = shape.lengths[dim], unit = shape_unit(shape, dim), starts[MOST_RANKS + 1];
    size_t granule = 1 + random_below(rng, 4);
    granule = length % granule ? 1 : granule;
    cut->split = (am_split){.granule = granule * unit > 1 ? granule * unit : one_in(rng, 2)};
    if (one_in(rng, 2)) {
        balance(starts, length / granule, parts);
    } else if (one_in(rng, 2)) {
        weigh(rng, cut->weights, starts, length / granule, parts);
        cut->split.weights = cut->weights;
    } else {
        scatter_at_random(rng, starts, length / granule, parts);
        cut->split.counts = cut->counts;
        cut->split.granule *= random_below(rng, 2);
    }
    for (int part = 0; part < parts; part++) {
        size_t blocks = (starts[part + 1] - starts[part]) * granule;
        cut->ranges[part] = (am_range){starts[part] * granule, blocks};
        cut->counts[part] = blocks * unit;
    }
}

bool split_is_even(const struct split_case *cut, int parts)
{
    for (int part = 1; part < parts; part++)
        if (cut->ranges[part].length != cut->ranges[0].length)
            return false;
    return true;
}
