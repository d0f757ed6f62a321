#include "random/plan.h"

#include <inttypes.h>

#include "support/dice.h"
#include "support/hosts.h"

enum { LATEST_FAULT_STEP = 12 };

static void roll_hosts(struct dice *dice, struct plan *plan)
{
    enum { EVEN, INTERLEAVED, UNEVEN, SCATTERED, LAYOUTS } layout = roll(dice, LAYOUTS);
    int most = plan->size < MOST_HOSTS ? plan->size : MOST_HOSTS;
    int count = one_in(dice, 4) ? most : 2 + roll(dice, most < 4 ? most - 1 : 3);
    for (int rank = 1; rank < plan->size; rank++) {
        int previous = plan->hosts[rank - 1];
        plan->hosts[rank] = layout == EVEN          ? rank * count / plan->size
                            : layout == INTERLEAVED ? rank % count
                            : layout == UNEVEN ? previous + (previous + 1 < count && roll(dice, 2))
                                               : roll(dice, count);
    }
    if (plan->hosts[plan->size - 1] == 0 && layout >= UNEVEN) /* or all could be on one */
        plan->hosts[plan->size - 1] = 1;
}

static void roll_placement(struct dice *dice, struct plan *plan)
{
    static const int sizes[] = {2, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6, 7, 8, 8, 9, MOST_JOB_RANKS};
    static const enum placement placements[] = {THREADS,  PROCESSES, PROCESSES, PROCESSES,
                                                LOOPBACK, HOSTS,     HOSTS,     HOSTS,
                                                HOSTS,    HOSTS,     HOSTS};
    plan->size = sizes[roll(dice, COUNT(sizes))];
    plan->placement = placements[roll(dice, COUNT(placements))];
    plan->ucx = plan->placement >= LOOPBACK && one_in(dice, 8);
    if (plan->placement == HOSTS)
        roll_hosts(dice, plan);
}

static struct fault roll_fault(struct dice *dice, enum fault_kind kind, int rank)
{
    struct fault fault = {kind, rank, .step = roll(dice, LATEST_FAULT_STEP)};
    int longest = 20000 >> roll(dice, 10);
    fault.delay = 1e-6 * roll(dice, longest);
    return fault;
}

/* Survivors need a majority, unless they can prove that the others have exited, which they always
 * can only on one host. */
static bool can_shrink(const struct plan *plan, enum fault_kind kind, int before, int after)
{
    return 2 * after > before || (after > 0 && kind != STALL && plan->placement <= PROCESSES);
}

static void roll_losses(struct dice *dice, struct plan *plan, bool can_kill)
{
    static const int counts[] = {0, 0, 1, 1, 1, 2, 2, 3, MOST_LOSSES};
    for (int wanted = counts[roll(dice, COUNT(counts))]; wanted > 0; wanted--) {
        enum fault_kind kind = one_in(dice, 30) ? STALL : one_in(dice, 12) ? LEAVE : KILL;
        if (plan->placement == THREADS || (kind == KILL && !can_kill))
            kind = LEAVE;
        int count = plan->loss_count, size = plan->size - count, rank;
        if (!can_shrink(plan, kind, size, size - 1))
            return;
        do
            rank = roll(dice, plan->size);
        while (loss_of(plan, rank));
        struct fault loss = roll_fault(dice, kind, rank);
        const struct fault *last = count ? &plan->losses[count - 1] : NULL;
        loss.in_shrink = one_in(dice, 3) && kind == KILL && last && last->kind == KILL &&
                         !last->in_shrink && can_shrink(plan, kind, size + 1, size - 1);
        plan->losses[plan->loss_count++] = loss;
    }
}

static void roll_pauses(struct dice *dice, struct plan *plan)
{
    for (int i = 0; i < plan->loss_count; i++)
        if (plan->losses[i].kind == STALL) /* a deadline would then blame the paused rank too */
            return;
    while (plan->pause_count < MOST_PAUSES && one_in(dice, 5)) {
        struct fault pause = roll_fault(dice, PAUSE, roll(dice, plan->size));
        /* After a second, the library treats a pause as a suspension of the job. */
        pause.seconds = one_in(dice, 10) ? 1.2 : 1e-3 * roll(dice, 400);
        plan->pauses[plan->pause_count++] = pause;
    }
}

struct plan make_plan(uint64_t seed, struct abilities abilities)
{
    static const size_t chunks[] = {0, 0, 0, 64, 200, 1024, 16384};
    static const char *const algorithms[] = {"two-shot", "direct", "halving", "relay", "ring"};
    struct plan plan = {.seed = seed};
    struct dice dice = {seed};
    roll_placement(&dice, &plan);
    plan.ucx &= abilities.ucx;
    if (plan.placement == HOSTS && !abilities.hosts)
        plan.placement = LOOPBACK;
    plan.chunk_bytes = chunks[roll(&dice, COUNT(chunks))];
    plan.progress_thread = one_in(&dice, 3);
    plan.always_copy = one_in(&dice, 6);
    plan.tracing = one_in(&dice, 2) ? NO_TRACE : one_in(&dice, 3) ? TRACE_TO_FILE : TRACE_IN_MEMORY;
    plan.steps = LATEST_FAULT_STEP + roll(&dice, 20);
    roll_losses(&dice, &plan, !plan.ucx || abilities.ucx_survives_kills);
    if (plan.placement != THREADS)
        roll_pauses(&dice, &plan);
    plan.algorithm = one_in(&dice, 4) ? algorithms[roll(&dice, COUNT(algorithms))] : "";
    return plan;
}

const struct fault *loss_of(const struct plan *plan, int rank)
{
    for (int i = 0; i < plan->loss_count; i++)
        if (plan->losses[i].rank == rank)
            return &plan->losses[i];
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

void print_plan(FILE *file, const struct plan *plan)
{
    static const char *const placements[] = {"threads", "processes", "processes on loopback",
                                             "processes on hosts "};
    static const char *const tracings[] = {"", ", tracing", ", tracing to a file"};
    fprintf(file, "seed %" PRIu64 ": %d %s", plan->seed, plan->size, placements[plan->placement]);
    for (int rank = 0; plan->placement == HOSTS && rank < plan->size; rank++)
        fprintf(file, "%d", plan->hosts[rank]);
    if (plan->placement >= LOOPBACK)
        fprintf(file, " over %s", plan->ucx ? "UCX" : "TCP");
    if (plan->chunk_bytes)
        fprintf(file, ", chunks of %zu B", plan->chunk_bytes);
    if (*plan->algorithm)
        fprintf(file, ", forcing %s", plan->algorithm);
    fprintf(file, "%s%s%s", plan->progress_thread ? ", progress thread" : "",
            plan->always_copy ? ", always copying" : "", tracings[plan->tracing]);
    for (int i = 0; i < plan->loss_count; i++)
        print_fault(file, &plan->losses[i]);
    for (int i = 0; i < plan->pause_count; i++)
        print_fault(file, &plan->pauses[i]);
    fprintf(file, "\n");
}
