/* The simulated job of one run: where its ranks are, how they start, and what they have done. All
 * ranks share one address space, so a check can compare what a rank says with what happened. */
#pragma once

#include "sim/kernel/network.h"
#include "sim/kernel/scheduler.h"

/* The bounds of docs/failure.md. */
#define KILL_BOUND AM__SECOND
#define CUT_BOUND (10 * AM__SECOND)
#define DEADLINE_SLACK (300 * AM__MILLISECOND)

struct job_rank {
    int host;
    struct process *process;
    bool is_touched;         /* by a fault, so that it may be blamed or excluded */
    bool lacks_parallel_for; /* whatever the job's options say */
    char where[128], description[256];
};

/* What a run hands back. */
struct report {
    int size;
    const char *program;
    uint64_t digest;
    int64_t time, switches, kills, shrinks, results;
    struct traffic traffic[TRAFFIC_KINDS];
    struct cost {
        int64_t time, messages;
    } detection, shrink; /* from the programs in costs.c */
};

extern struct simulated_job {
    uint64_t seed;
    int size, host_count;
    am_options options;
    struct job_rank ranks[AM_MAX_RANKS];
    struct report *report;
    char story[2048];
} sim;

/* Adds to the description of the run, which a failure prints. */
void tell(const char *format, ...) PRINTF(1);
void note_place(int rank, const char *where);

/* A program calls these to set its run up. Each rank joins, and runs a function that must destroy
 * the communicator. Its process then exits, and must have left no thread or descriptor. */
void place_in_blocks(int ranks_per_host);
void place_at_random(void);
/* A few hosts of unequal sizes, perhaps interleaved, and mostly with described domains. */
void place_in_teams(struct rng *rng, bool allows_one_host);
void describe_domains(int ranks);
void start_ranks(void (*run)(int rank, am_comm *world));

/* Waits, without any traffic, until every living rank has come. The last runs `then`, if any. */
void meet(void (*then)(void));

int random_rank(void);
void touch_host(int host);
/* Whether the text names that rank, and not one whose number begins alike. */
bool names_rank(const char *text, int rank);
/* Over all ranks. */
struct traffic total_traffic(enum traffic_kind kind);

static inline int ceil_log2(int value)
{
    return value > 1 ? 32 - __builtin_clz((unsigned)value - 1) : 0;
}

static inline int64_t later(int64_t one, int64_t other)
{
    return one > other ? one : other;
}
