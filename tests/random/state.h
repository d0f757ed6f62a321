/* The state of one rank's program: its communicators, and the loss that the job is heading for. */
#ifndef TESTS_RANDOM_STATE_H
#define TESTS_RANDOM_STATE_H

#include <stdatomic.h>

#include "random/program.h"
#include "support/scene.h"

/* Groups lie in slots. All ranks fill and empty the same slots in the same steps. */
enum { WORLD, TP, PP, DP, FIRST_SPLIT, SLOTS = FIRST_SPLIT + 4 };

struct group {
    bool used;     /* alike on all ranks */
    am_comm *comm; /* NULL if this rank is in no group of the slot */
    int size;
    int ranks[MOST_JOB_RANKS]; /* in the job as it started */
    struct arena memory;       /* from am_alloc */
};

struct state {
    const struct plan *plan;
    const struct driver *driver;
    int rank;
    struct group groups[SLOTS];
    const am_place *place;
    const struct fault *loss; /* the first whose rank is still in the world, or NULL */
    bool doomed;              /* this rank's own loss is under way */
    int shrinks, step;
    atomic_int results;
    atomic_bool failed; /* some call has, since the last shrink */
};

/* One operation on one group. */
struct turn {
    struct state *state;
    struct group *group;
    struct draw draw;
    double timeout; /* for general calls; 0: none */
};

/* `seed` is alike on all ranks. Operations that overlap need different numbers below MOST_AT_ONCE,
 * which keeps their buffers apart. */
struct turn begin_turn(struct state *state, int slot, uint64_t seed, int number);

/* Dice that roll alike on all ranks, for the step at hand. */
struct dice step_dice(const struct state *state);
void note(const struct state *state, const char *what, int slot);

/* Takes every status. A failure must be one that the plan explains; it sets state->failed, and
 * releases the ranks that wait for this one in other groups. */
bool succeeded(struct state *state, const struct group *group, am_status status);
void abort_groups(struct state *state);

/* The group's number for a rank of the job, or -1. */
int rank_in(const struct group *group, int job_rank);
/* The communicator has this rank where the oracle has it, among as many. */
void check_membership(const struct state *state, const struct group *group);

#endif
