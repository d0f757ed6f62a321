/* Counts the steps, sockets and bytes of an all-reduce between hosts. Every link has the same long
 * latency, so the time that a call takes tells its steps. */
#include <stdlib.h>

#include "sim/job.h"
#include "sim/programs/programs.h"

#define LATENCY (100 * AM__MILLISECOND)

/* Elements of 4 bytes. The first two go inline, and the last is hierarchical. */
enum { SHORT = 16, INLINE = 4096, LONG = 32 << 10, RANKS_ON_A_FULL_HOST = 8 };
enum { TILES = 16 }; /* of the long vector */

static size_t count;
static int ranks_per_host;
static int64_t began, ended, bytes_before[AM_MAX_RANKS];

/* Element i of rank r is r + i, whose sum is known without the oracle. */
static void all_reduce(int rank, am_comm *world)
{
    uint32_t *values = allocate(count * sizeof *values), ranks = (uint32_t)sim.size;
    for (size_t i = 0; i < count; i++)
        values[i] = rank + i;
    CHECK_OK(am_all_reduce(world, values, values, count, AM_U32, AM_SUM));
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == ranks * (ranks - 1) / 2 + ranks * i);
    sim.report->results++;
    free(values);
}

static void begin(void)
{
    began = sim_now;
    for (int rank = 0; rank < sim.size; rank++)
        bytes_before[rank] = sim.ranks[rank].process->traffic[DATA].bytes;
}

/* In one team of hosts, or two full ones, all send the same. With fewer tiles than hosts, an owner
 * sends up to 8 tiles in the top team and 16 in each middle one, besides its share in the lowest.
 * The members of a team that is not full hold more tiles, measured at less than 0.7 vectors. */
static double most_vectors(int teams, bool even)
{
    if (teams == 1 || sim.host_count == TILES)
        return 2 - 2.0 / sim.host_count;
    return 2 * 7.0 / 8 + (8 + 16.0 * (teams - 2)) / TILES + (even ? 0 : 0.7);
}

static void check_cost(void)
{
    int levels = ceil_log2(sim.host_count), steps = (int)((ended - began) / LATENCY), sockets = 0;
    bool even = sim.host_count == 1 << levels;
    double vectors = 0, of_host = 0;
    for (int rank = 0; rank < sim.size; rank++) {
        const struct traffic *data = &sim.ranks[rank].process->traffic[DATA];
        of_host = (rank % ranks_per_host ? of_host : 0) +
                  (double)(data->bytes - bytes_before[rank]) / (double)(count * sizeof(uint32_t));
        vectors = of_host > vectors ? of_host : vectors;
        sockets = (int)later(sockets, data->sockets);
    }
    tell("; %d steps, %d sockets a rank, %.2f vectors from a host", steps, sockets, vectors);
    if (count == LONG) {
        int teams = (levels + 2) / 3; /* the levels of teams of 8 hosts */
        CHECK(steps <= (even ? 1 : 2) * levels + 2 * teams);
        CHECK(sockets <= (even ? 7 : 16) * teams);
        CHECK_BELOW(vectors, 1.01 * most_vectors(teams, even));
    } else {
        CHECK(even ? steps == levels : steps <= 2 * levels);
        CHECK(even ? sockets == levels : sockets <= 2 * levels);
        CHECK(count == SHORT || vectors < 1.01 * levels);
    }
}

static void run_rank(int rank, am_comm *world)
{
    all_reduce(rank, world); /* which connects */
    meet(begin);
    all_reduce(rank, world);
    ended = sim_now;
    meet(check_cost);
    am_comm_destroy(world);
}

/* As many vectors must leave a full host as leave a host of one rank. */
static void start(void)
{
    bool fills_hosts = sim.size > RANKS_ON_A_FULL_HOST && sim.size == 1 << ceil_log2(sim.size);
    ranks_per_host = fills_hosts && sim.seed / 2 % 2 ? RANKS_ON_A_FULL_HOST : 1;
    count = sim.seed % 2 ? LONG : ranks_per_host > 1 ? INLINE : SHORT;
    network =
        (struct network){LATENCY, LATENCY, INT64_C(1) << 40, INT64_C(1) << 40, 4 << 20, false};
    sim.options.progress_thread = false;
    place_in_blocks(ranks_per_host);
    tell(", %zu elements", count);
    start_ranks(run_rank);
}

const struct program all_reduce_program = {"all-reduce", 1, 0, start, NULL};
