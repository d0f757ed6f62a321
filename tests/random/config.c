#include "random/config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "support/hosts.h"
#include "support/rng.h"

enum { LATEST_FAULT_STEP = 12, DEFAULT_BUDGET = 64 << 20 };

static void random_hosts(struct rng *rng, struct job_config *config)
{
    enum { EVEN, INTERLEAVED, UNEVEN, SCATTERED, LAYOUTS } layout = random_below(rng, LAYOUTS);
    int most = config->size < MOST_HOSTS ? config->size : MOST_HOSTS;
    int count = one_in(rng, 4) ? most : 2 + random_below(rng, most < 4 ? most - 1 : 3);
    for (int rank = 1; rank < config->size; rank++) {
        int previous = config->hosts[rank - 1];
        config->hosts[rank] = layout == EVEN          ? rank * count / config->size
                              : layout == INTERLEAVED ? rank % count
                              : layout == UNEVEN
                                  ? previous + (previous + 1 < count && random_below(rng, 2))
                                  : random_below(rng, count);
    }
    if (config->hosts[config->size - 1] == 0 && layout >= UNEVEN) /* or all could be on one */
        config->hosts[config->size - 1] = 1;
}

static void random_placement(struct rng *rng, struct job_config *config)
{
    static const int sizes[] = {2, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6, 7, 8, 8, 9, 12};
    static const enum placement placements[] = {THREADS,  PROCESSES, PROCESSES, PROCESSES,
                                                LOOPBACK, HOSTS,     HOSTS,     HOSTS,
                                                HOSTS,    HOSTS,     HOSTS};
    if (!config->size)
        config->size = sizes[random_below(rng, COUNT(sizes))];
    config->placement = placements[random_below(rng, COUNT(placements))];
    config->ucx = config->placement >= LOOPBACK && one_in(rng, 8);
    if (config->placement == HOSTS)
        random_hosts(rng, config);
}

static struct fault random_fault(struct rng *rng, enum fault_kind kind, int rank)
{
    struct fault fault = {kind, rank, .step = random_below(rng, LATEST_FAULT_STEP)};
    int longest = 20000 >> random_below(rng, 10);
    fault.delay = 1e-6 * random_below(rng, longest);
    return fault;
}

/* Survivors need a majority, unless they can prove that the others have exited, which they always
 * can only on one host. */
static bool can_shrink(const struct job_config *config, enum fault_kind kind, int before, int after)
{
    return 2 * after > before || (after > 0 && kind != STALL && config->placement <= PROCESSES);
}

static void random_losses(struct rng *rng, struct job_config *config, bool can_kill)
{
    static const int counts[] = {0, 0, 1, 1, 1, 2, 2, 3, MOST_LOSSES};
    for (int wanted = counts[random_below(rng, COUNT(counts))]; wanted > 0; wanted--) {
        enum fault_kind kind = one_in(rng, 30) ? STALL : one_in(rng, 12) ? LEAVE : KILL;
        if (config->placement == THREADS || (kind == KILL && !can_kill))
            kind = LEAVE;
        int count = config->loss_count, size = config->size - count, rank;
        if (!can_shrink(config, kind, size, size - 1))
            return;
        do
            rank = random_below(rng, config->size);
        while (loss_of(config, rank));
        struct fault loss = random_fault(rng, kind, rank);
        const struct fault *last = count ? &config->losses[count - 1] : NULL;
        loss.in_shrink = one_in(rng, 3) && kind == KILL && last && last->kind == KILL &&
                         !last->in_shrink && can_shrink(config, kind, size + 1, size - 1);
        config->losses[config->loss_count++] = loss;
    }
}

static void random_pauses(struct rng *rng, struct job_config *config)
{
    for (int i = 0; i < config->loss_count; i++)
        if (config->losses[i].kind == STALL) /* a deadline would then blame the paused rank too */
            return;
    while (config->pause_count < MOST_PAUSES && one_in(rng, 5)) {
        struct fault pause = random_fault(rng, PAUSE, random_below(rng, config->size));
        /* After a second, the library treats a pause as a suspension of the job. */
        pause.seconds = one_in(rng, 10) ? 1.2 : 1e-3 * random_below(rng, 400);
        config->pauses[config->pause_count++] = pause;
    }
}

struct job_config make_config(uint64_t seed, int size, struct abilities abilities)
{
    static const size_t chunks[] = {0, 0, 0, 64, 200, 1024, 16384};
    static const char *const algorithms[] = {"two-shot", "direct",       "halving", "relay",
                                             "ring",     "hierarchical", "binomial"};
    static const char *const domain_ranks[] = {"", "", "", "", "2", "2", "3", "4"};
    /* For each peer. */
    static const size_t budgets[] = {0, 300, 2000, 20000};
    struct job_config config = {seed, size, .small_bytes = 2000, .large_bytes = 200000};
    struct rng rng = {seed};
    random_placement(&rng, &config);
    config.ucx &= abilities.ucx;
    if (config.placement == HOSTS && !abilities.hosts)
        config.placement = LOOPBACK;
    config.chunk_bytes = chunks[random_below(&rng, COUNT(chunks))];
    config.progress_thread = one_in(&rng, 3);
    config.always_copy = one_in(&rng, 6);
    config.tracing = one_in(&rng, 2) ? NO_TRACE : one_in(&rng, 3) ? TRACE_TO_FILE : TRACE_IN_MEMORY;
    config.steps = LATEST_FAULT_STEP + random_below(&rng, 20);
    random_losses(&rng, &config, !config.ucx || abilities.ucx_survives_kills);
    if (config.placement != THREADS)
        random_pauses(&rng, &config);
    config.algorithm = one_in(&rng, 4) ? algorithms[random_below(&rng, COUNT(algorithms))] : "";
    config.domain_ranks = domain_ranks[random_below(&rng, COUNT(domain_ranks))];
    config.parallel_threads = one_in(&rng, 3) ? 2 + random_below(&rng, 4) : 0;
    bool may_differ = config.parallel_threads && config.placement != THREADS;
    config.serial_rank = may_differ && one_in(&rng, 2) ? random_below(&rng, config.size) : -1;
    config.eager_budget =
        one_in(&rng, 2) ? DEFAULT_BUDGET
                        : budgets[random_below(&rng, COUNT(budgets))] * (size_t)(config.size - 1);
    config.encrypts = one_in(&rng, 4) && config.placement >= LOOPBACK && !config.ucx && HAS_TLS;
    return config;
}

void export_config(const struct job_config *config)
{
    char budget[32] = "";
    if (config->eager_budget != DEFAULT_BUDGET)
        snprintf(budget, sizeof budget, "%zu", config->eager_budget);
    CHECK(setenv("ALLMESH_EAGER_BUDGET", budget, 1) == 0);
    CHECK(setenv("ALLMESH_ENCRYPT", config->encrypts ? "1" : "", 1) == 0);
    CHECK(setenv("ALLMESH_SECRET", config->encrypts ? TEST_SECRET : "", 1) == 0);
    CHECK(setenv("ALLMESH_ALGORITHM", config->algorithm, 1) == 0);
    CHECK(setenv("ALLMESH_DOMAIN_RANKS", config->domain_ranks, 1) == 0);
}

const struct fault *loss_of(const struct job_config *config, int rank)
{
    for (int i = 0; i < config->loss_count; i++)
        if (config->losses[i].rank == rank)
            return &config->losses[i];
    return NULL;
}

static void print_fault(FILE *file, const struct fault *fault)
{
    static const char *const verbs[] = {"is killed", "stalls", "leaves", "pauses"};
    fprintf(file, "; rank %d %s", fault->rank, verbs[fault->kind]);
    if (fault->kind == PAUSE)
        fprintf(file, " for %g s", fault->seconds);
    if (fault->in_shrink)
        fprintf(file, " in the shrink");
    else
        fprintf(file, " at step %d", fault->step);
}

void print_config(FILE *file, const struct job_config *config)
{
    static const char *const placements[] = {"threads", "processes", "processes on loopback",
                                             "processes on hosts "};
    static const char *const tracings[] = {"", ", tracing", ", tracing to a file"};
    fprintf(file, "seed %" PRIu64 ": %d %s", config->seed, config->size,
            placements[config->placement]);
    for (int rank = 0; config->placement == HOSTS && rank < config->size; rank++)
        fprintf(file, "%d", config->hosts[rank]);
    if (config->placement >= LOOPBACK)
        fprintf(file, " over %s", config->ucx ? "UCX" : config->encrypts ? "TLS" : "TCP");
    if (config->chunk_bytes)
        fprintf(file, ", chunks of %zu B", config->chunk_bytes);
    if (config->eager_budget != DEFAULT_BUDGET)
        fprintf(file, ", an eager budget of %zu B", config->eager_budget);
    if (*config->domain_ranks)
        fprintf(file, ", domains of %s", config->domain_ranks);
    if (config->parallel_threads)
        fprintf(file, ", a parallel-for of %d", config->parallel_threads);
    if (config->serial_rank >= 0)
        fprintf(file, " but not on rank %d", config->serial_rank);
    if (*config->algorithm)
        fprintf(file, ", forcing %s", config->algorithm);
    fprintf(file, "%s%s%s", config->progress_thread ? ", progress thread" : "",
            config->always_copy ? ", always copying" : "", tracings[config->tracing]);
    for (int i = 0; i < config->loss_count; i++)
        print_fault(file, &config->losses[i]);
    for (int i = 0; i < config->pause_count; i++)
        print_fault(file, &config->pauses[i]);
    fprintf(file, "\n");
}
