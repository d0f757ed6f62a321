/* What a random job does on one communicator. Each operation checks its own results. */
#pragma once

#include "random/state.h"

/* Has one of the two functions. An operation that is one general call only prepares it, so that it
 * can be run or posted. */
struct operation {
    const char *name;
    int weight; /* how often it is chosen */
    void (*prepare)(struct generator *gen, struct general_case *test);
    void (*run)(struct invocation *invocation);
    bool only_messages; /* it makes no collective call */
};

const struct operation *random_operation(struct rng *rng);
const struct operation *random_general_call(struct rng *rng);
const struct operation *random_messages(struct rng *rng);

void run_operation(struct invocation *invocation, const struct operation *operation);
/* As `succeeded`, and counts a result. */
bool went_well(struct invocation *invocation, am_status status);
/* A split can fail on a sender alone, and a receive from any source would outwait that. */
bool has_sure_senders(const struct invocation *invocation);
/* Checks and frees a general call that has ended with this status. */
void finish_case(struct invocation *invocation, struct general_case *test, am_status status);
