/* What a random job does on one communicator. Each operation checks its own results. */
#ifndef TESTS_RANDOM_OPERATIONS_H
#define TESTS_RANDOM_OPERATIONS_H

#include "random/state.h"

/* Has one of the two functions. An operation that is one general call only prepares it, so that it
 * can be run or posted. */
struct operation {
    const char *name;
    int weight; /* how often it is chosen */
    void (*prepare)(struct draw *draw, struct scene *scene);
    void (*run)(struct turn *turn);
};

const struct operation *roll_operation(struct dice *dice);
const struct operation *roll_general_call(struct dice *dice);
/* The one operation that makes no collective call. */
extern const struct operation *const messages;

void run_operation(struct turn *turn, const struct operation *operation);
/* Checks and frees a general call that has ended with this status. */
void finish_scene(struct turn *turn, struct scene *scene, am_status status);

#endif
