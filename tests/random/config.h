/* What a seed decides about a job before it starts: where its ranks run, their options, and the
 * faults that they meet. */
#pragma once

#include <stdio.h>

#include "support/check.h"

enum { MOST_JOB_RANKS = 64, MOST_LOSSES = 4, MOST_PAUSES = 2 };

enum placement { THREADS, PROCESSES, LOOPBACK, HOSTS };
enum tracing { NO_TRACE, TRACE_IN_MEMORY, TRACE_TO_FILE };

enum fault_kind {
    KILL,
    STALL, /* stopped past the deadline, and resumed once the others have gone on */
    LEAVE, /* aborts and destroys its communicators */
    PAUSE, /* stopped briefly, which must fail nothing */
    FAULT_KINDS
};

struct fault {
    enum fault_kind kind;
    int rank;       /* in the job as it started */
    int step;       /* counted from the last shrink */
    double delay;   /* seconds from the start of that step */
    double seconds; /* of a pause */
    bool in_shrink; /* counts from the shrink that the loss before it causes, not from a step */
};

struct job_config {
    uint64_t seed;
    int size;
    enum placement placement;
    int hosts[MOST_JOB_RANKS];
    bool ucx, encrypts;
    size_t chunk_bytes, eager_budget;
    int small_bytes, large_bytes; /* about the most in a tensor, usually and now and then */
    const char *algorithm;        /* that is forced, or "" */
    const char *domain_ranks;     /* that describe each host, or "" */
    bool progress_thread, always_copy;
    int parallel_threads; /* 0: no parallel-for */
    int serial_rank;      /* a process that lacks it all the same, or -1 */
    enum tracing tracing;
    int steps; /* after the last loss */

    /* Each loss takes a rank out of the job. They come one after another. */
    struct fault losses[MOST_LOSSES], pauses[MOST_PAUSES];
    int loss_count, pause_count;
};

/* What the machine offers. A config does without what is missing, and is otherwise the same. */
struct abilities {
    bool hosts, ucx;
    bool ucx_survives_kills;
};

/* With a size of 0 the seed picks one, of at most 12. */
struct job_config make_config(uint64_t seed, int size, struct abilities abilities);
/* Sets the variables of the environment that the config decides, but for tracing. */
void export_config(const struct job_config *config);
void print_config(FILE *file, const struct job_config *config);

/* NULL if the rank stays to the end. */
const struct fault *loss_of(const struct job_config *config, int rank);
