/* Measures how busy long collectives keep the links of 8 hosts: the time that a link needs for the
 * least bytes that the call demands of it, over the time until the last rank returns.
 *
 * Separate vectors for 512 ranks would take 64 GiB. So the inputs are windows into one run of
 * noise, and the ranks of a host share one output. As that would hide a missing tile, each write to
 * the output is checked when it happens, and each rank must itself write all of it, before reading.
 */
#include <stdio.h>

#include "comm/comm.h"
#include "sim/job.h"
#include "sim/kernel/cpu_time.h"
#include "sim/programs/programs.h"

enum { HOSTS = 8, PART_BYTES = 128 << 10, BLOCK_BYTES = 1024 };
enum { SHIFT = 48 /* elements, between the windows of two ranks */, WARM_UP_FRACTION = 16 };

#define LATENCY (10 * AM__MICROSECOND)
#define BANDWIDTH (INT64_C(100000000000) / 8)
#define CORE_BANDWIDTH INT64_C(10000000000)
#define LEAST_BUSY_LINK 0.85
#define LEAST_BUSY_CORE 0.65

static am_kind kind; /* that the seed picks */
static size_t vector_bytes;
static bool has_short_lag; /* the vector is long enough for it, and the hosts are near */
static uint32_t *noise, *sums;
static char *outputs[HOSTS];
static bool *written[AM_MAX_RANKS]; /* by block of the output */
static int64_t began, ended, sent_before[HOSTS], received_before[HOSTS];

static void make_vectors(void)
{
    size_t count = vector_bytes / sizeof *noise, span = (size_t)sim.size * SHIFT;
    noise = allocate((count + span) * sizeof *noise);
    sums = allocate(vector_bytes);
    fill_with_noise(noise, (count + span) * sizeof *noise, sim.seed);
    for (size_t i = 0; i < span; i++)
        sums[i % SHIFT] += noise[i];
    for (size_t i = 0; i + SHIFT < count; i++)
        sums[i + SHIFT] = sums[i] - noise[i] + noise[i + span];
    for (int host = 0; host < HOSTS; host++)
        outputs[host] = allocate(vector_bytes);
    for (int rank = 0; rank < sim.size; rank++)
        written[rank] = allocate(vector_bytes / BLOCK_BYTES);
}

/* vector_bytes or more if the address is not in the output. */
static size_t offset_in_output(const void *address)
{
    return current ? (uintptr_t)address - (uintptr_t)outputs[current->process->host->index]
                   : vector_bytes;
}

static void check_written(int rank, size_t offset, size_t bytes)
{
    for (size_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < offset + bytes; block++)
        if (!written[rank][block])
            check_failed(HERE, "rank %d has not written byte %zu of its output", rank,
                         block * BLOCK_BYTES);
}

static void check_read(const void *from, size_t bytes)
{
    if (offset_in_output(from) < vector_bytes)
        check_written(current->process->index, offset_in_output(from), bytes);
}

static void check_write(const void *to, size_t bytes)
{
    size_t offset = offset_in_output(to);
    if (offset >= vector_bytes)
        return;
    const uint32_t *expected = kind == AM_ALL_GATHER ? noise : sums;
    CHECK(offset % BLOCK_BYTES == 0 && bytes % BLOCK_BYTES == 0 && offset + bytes <= vector_bytes);
    if (memcmp(to, (const char *)expected + offset, bytes) != 0)
        check_failed(HERE, "rank %d has a wrong result in the %zu bytes from %zu",
                     current->process->index, bytes, offset);
    memset(written[current->process->index] + offset / BLOCK_BYTES, true, bytes / BLOCK_BYTES);
}

static void begin(void)
{
    on_read = check_read;
    on_write = check_write;
    began = sim_now;
    for (int host = 0; host < HOSTS; host++) {
        sent_before[host] = hosts[host].bytes_sent;
        received_before[host] = hosts[host].bytes_received;
    }
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].process->time_on_data = 0;
}

/* A core of limited speed needs longer for its rank's vector than a link for its host's. */
static void judge(void)
{
    double least = (kind == AM_ALL_REDUCE ? 2 : 1) * (double)vector_bytes * (HOSTS - 1) / HOSTS;
    double seconds = in_seconds(ended - began), link_busy = least / BANDWIDTH / seconds;
    int64_t most_bytes = 0, most_time = 0;
    for (int host = 0; host < HOSTS; host++)
        most_bytes = later(most_bytes, later(hosts[host].bytes_sent - sent_before[host],
                                             hosts[host].bytes_received - received_before[host]));
    for (int rank = 0; rank < sim.size; rank++)
        most_time = later(most_time, sim.ranks[rank].process->time_on_data);
    double core_busy = in_seconds(most_time) / seconds;
    printf("%s of %zu MiB on %d hosts of %d: %.3f ms; links %.1f%% busy, with %.3f times the least "
           "bytes; busiest core %.1f%% busy\n",
           am_kind_name(kind), vector_bytes >> 20, HOSTS, sim.size / HOSTS, 1e3 * seconds,
           100 * link_busy, (double)most_bytes / least, 100 * core_busy);
    CHECK_BELOW(link_busy, 1);
    CHECK_BELOW(most_bytes, 1.05 * least);
    if (core_bandwidth)
        CHECK_BELOW(LEAST_BUSY_CORE, core_busy);
    else
        CHECK_BELOW(LEAST_BUSY_LINK, link_busy);
}

static void run_call(int rank, am_comm *world)
{
    size_t count = vector_bytes / sizeof *noise, part = PART_BYTES / sizeof *noise;
    size_t own = (size_t)rank * PART_BYTES;
    const uint32_t *window = noise + (size_t)rank * SHIFT;
    char *out = outputs[sim.ranks[rank].host];
    bool scatters = kind == AM_REDUCE_SCATTER;
    if (kind == AM_ALL_REDUCE)
        CHECK_OK(am_all_reduce(world, window, out, count, AM_U32, AM_SUM));
    else if (scatters)
        CHECK_OK(am_reduce_scatter(world, window, out + own, part, AM_U32, AM_SUM));
    else
        CHECK_OK(am_all_gather(world, (char *)noise + own, out, part, AM_U32));
    ended = sim_now;
    check_written(rank, scatters ? own : 0, scatters ? PART_BYTES : vector_bytes);
    sim.report->results++;
}

static void run_rank(int rank, am_comm *world)
{
    /* This call connects. */
    CHECK_OK(am_all_reduce(world, noise, outputs[sim.ranks[rank].host],
                           vector_bytes / sizeof *noise / WARM_UP_FRACTION, AM_U32, AM_SUM));
    meet(begin);
    run_call(rank, world);
    CHECK_EQUAL((world->engine.call.flags & AM__NEAR_PEERS) != 0, has_short_lag);
    meet(judge);
    am_comm_destroy(world);
}

static void start(void)
{
    if (sim.size < HOSTS || sim.size != 1 << ceil_log2(sim.size))
        check_failed(HERE, "this program needs --ranks, with a power of two from %d", HOSTS);
    kind = (am_kind[]){AM_ALL_GATHER, AM_ALL_REDUCE, AM_REDUCE_SCATTER}[sim.seed % 3];
    kind = has_short_lag ? AM_ALL_REDUCE : kind;
    network = (struct network){LATENCY, LATENCY, BANDWIDTH, BANDWIDTH, 4 << 20, false};
    sim.options.progress_thread = false;
    calls_per_turn = 8;
    vector_bytes = (size_t)sim.size * PART_BYTES * (has_short_lag ? 16 : 1);
    make_vectors();
    place_in_blocks(sim.size / HOSTS);
    start_ranks(run_rank);
}

static void start_with_cores(void)
{
    core_bandwidth = CORE_BANDWIDTH;
    start();
}

static void start_with_short_lag(void)
{
    has_short_lag = true;
    start();
}

const struct program short_lag_program = {"short-lag", 0, 0, start_with_short_lag, NULL};
const struct program busy_links_program = {"busy-links", 0, 0, start, NULL};
const struct program busy_cores_program = {"busy-cores", 0, 0, start_with_cores, NULL};
