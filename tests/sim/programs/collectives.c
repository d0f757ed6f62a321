#include "sim/programs/collectives.h"

#include <stdlib.h>

#include "util/error.h"

enum { SHORT = 8, LONG = 12000, MOST_IN_JOB = 400000 }; /* elements */

struct collective pick_collective(const struct membership *members, int round)
{
    static const am_kind kinds[] = {AM_ALL_REDUCE, AM_ALL_REDUCE, AM_REDUCE, AM_REDUCE_SCATTER,
                                    AM_ALL_GATHER, AM_BROADCAST,  AM_BARRIER};
    struct rng rng = {~(sim.seed << 16 | (uint64_t)round)};
    am_kind kind = kinds[random_below(&rng, COUNT(kinds))];
    int most = one_in(&rng, 3) ? SHORT : (int)am__min(LONG, MOST_IN_JOB / (size_t)members->size);
    most /= kind == AM_REDUCE_SCATTER || kind == AM_ALL_GATHER ? members->size : 1;
    size_t count = 1 + (size_t)random_below(&rng, most);
    int root = random_below(&rng, members->size);
    return (struct collective){kind, count, root, round, one_in(&rng, 4)};
}

/* Element i of a rank is its factor times this, so a sum needs only the sum of the factors. */
static uint64_t element_of(const struct collective *collective, size_t index)
{
    return random_bits(&(struct rng){(uint64_t)collective->round << 32 | index}) | 1;
}

static uint64_t factor_of(const struct membership *members, int rank)
{
    return random_bits(&(struct rng){(uint64_t)members->ranks[rank]});
}

static void check_result(int rank, const struct membership *members,
                         const struct collective *collective, const uint64_t *out)
{
    am_kind kind = collective->kind;
    size_t count = collective->count;
    if (kind == AM_BARRIER || (kind == AM_REDUCE && rank != collective->root))
        return;
    uint64_t sum = 0;
    for (int other = 0; other < members->size; other++)
        sum += factor_of(members, other);
    size_t first = kind == AM_REDUCE_SCATTER ? (size_t)rank * count : 0;
    for (int part = 0; part < (kind == AM_ALL_GATHER ? members->size : 1); part++) {
        uint64_t factor = kind == AM_ALL_GATHER  ? factor_of(members, part)
                          : kind == AM_BROADCAST ? factor_of(members, collective->root)
                                                 : sum;
        for (size_t i = 0; i < count; i++)
            CHECK(*out++ == factor * element_of(collective, first + i));
    }
    sim.report->results++;
}

am_status run_collective(am_comm *comm, const struct membership *members,
                         const struct collective *collective)
{
    am_kind kind = collective->kind;
    int rank = am_rank(comm), root = collective->root;
    size_t count = collective->count, whole = count * (size_t)members->size;
    size_t in_count = kind == AM_REDUCE_SCATTER ? whole : count;
    size_t bytes = (in_count + (kind == AM_ALL_GATHER ? whole : count)) * sizeof(uint64_t);
    void *memory;
    if (collective->in_shared_memory)
        AM__TRY(am_alloc(comm, bytes, &memory));
    else
        memory = allocate(bytes);
    uint64_t *in = memory, *out = kind == AM_BROADCAST ? in : in + in_count;
    for (size_t i = 0; i < in_count; i++)
        in[i] = factor_of(members, rank) * element_of(collective, i);
    am_status status = kind == AM_ALL_REDUCE ? am_all_reduce(comm, in, out, count, AM_U64, AM_SUM)
                       : kind == AM_REDUCE   ? am_reduce(comm, in, out, count, AM_U64, AM_SUM, root)
                       : kind == AM_REDUCE_SCATTER
                           ? am_reduce_scatter(comm, in, out, count, AM_U64, AM_SUM)
                       : kind == AM_ALL_GATHER ? am_all_gather(comm, in, out, count, AM_U64)
                       : kind == AM_BROADCAST  ? am_broadcast(comm, in, count, AM_U64, root)
                                               : am_barrier(comm);
    if (status == AM_OK)
        check_result(rank, members, collective, out);
    if (collective->in_shared_memory)
        am_free(comm, memory);
    else
        free(memory);
    return status;
}
