/* The state of one rank's program: its communicators, and the loss that the job is heading for. */
#pragma once

#include <stdatomic.h>

#include "random/program.h"
#include "support/general_case.h"

/* Groups lie in slots. All ranks fill and empty the same slots in the same steps. */
enum { WORLD, TP, PP, DP, FIRST_SPLIT, SLOTS = FIRST_SPLIT + 4 };

enum { RANDOM_TAGS = 1 << 30 }; /* an operation's tags lie below, and a standing receive's not */

struct group {
    bool used;     /* alike on all ranks */
    am_comm *comm; /* NULL if this rank is in no group of the slot */
    int size;
    int ranks[MOST_JOB_RANKS]; /* in the job as it started */
    struct arena memory;       /* from am_alloc */
};

struct state {
    const struct job_config *config;
    const struct driver *driver;
    int rank;
    struct group groups[SLOTS];
    const am_place *place;
    const struct fault *loss; /* the first whose rank is still in the world, or NULL */
    bool is_victim;           /* this rank's own loss is under way */
    int shrinks, step;
    bool threads_share_groups; /* in the step at hand */
    struct standing_receive {
        am_request *request; /* on the world, or NULL */
        int tag, value;
    } standing;
    atomic_int results;
    atomic_bool failed; /* some call has, since the last shrink */
};

/* One run of an operation on one group. */
struct invocation {
    struct state *state;
    struct group *group;
    struct generator gen;
    double timeout; /* for general calls; 0: none */
};

/* `seed` is alike on all ranks. Operations that overlap need different numbers below MOST_AT_ONCE,
 * which keeps their buffers apart. */
struct invocation begin_invocation(struct state *state, int slot, uint64_t seed, int number);

/* A generator that is the same on all ranks, for the step at hand. */
struct rng step_rng(const struct state *state);
void note(const struct state *state, const char *what, int slot);

/* Takes every status. A failure must be one that the config explains; it sets state->failed, and
 * releases the ranks that wait for this one in other groups. */
bool succeeded(struct state *state, const struct group *group, am_status status);
void abort_groups(struct state *state);

/* The group's number for a rank of the job, or -1. */
int rank_in(const struct group *group, int job_rank);
/* The communicator has this rank where the oracle has it, among as many. */
void check_membership(const struct state *state, const struct group *group);
