/* Adds up the time and traffic of each layer of a model, as marked in the traces, over all ranks.
 */
#pragma once

#include "report/records.h"

enum { EACH_CALL = -1 }; /* as the index of a layer that stands for a call that is repeated */

/* All runs of the layers of one name and index. Times are summed over the runs, and are the means
 * of the ranks that ran it. */
struct cost {
    const char *name;
    int64_t index;
    size_t runs;
    double first_start, compute, waiting, transfer;
    uint64_t bytes_sent;
    double item_imbalance, compute_imbalance;
    int busiest;
    double excess; /* of the suspect's computing over that of the others */
    bool is_alone; /* only one rank ran it */
};

struct layer_totals {
    size_t layers, remote_layers;
    uint64_t collectives, peak_items;
    struct cost *costs; /* the costliest first */
    size_t cost_count;
    double excess_outside; /* the suspect's, between layers */
};

/* Makes layers of the calls if none were marked. `suspect` may be NOBODY. */
struct layer_totals sum_layers(struct records *records, int suspect);

static inline double total_of(const struct cost *cost)
{
    return cost->compute + cost->waiting + cost->transfer;
}
