/* The header exchange: every rank posts one header, and gets every other rank's. On one host the
 * headers lie in shared memory. Between hosts they travel by recursive doubling. */
#pragma once

#include "coll/header.h"
#include "reduce/reduce.h"
#include "task/task.h"

struct am__header_exchange {
    struct am__link *link;
    const struct am__header **headers;    /* by rank; valid until this rank posts its next */
    int arrived;                          /* the ranks below this have given theirs */
    struct am__header_doubling *doubling; /* NULL on one host */
};

bool am__exchange_init(struct am__header_exchange *exchange, struct am__link *link);
void am__exchange_release(struct am__header_exchange *exchange);

/* Where to write the next header. */
struct am__header *am__header_slot(struct am__header_exchange *exchange);

/* Posts it. `partials` is NULL, or says how to merge the partial results that follow its word. */
void am__exchange_post(struct am__header_exchange *exchange, size_t bytes,
                       const struct am__reduction *partials);

/* Returns whether anything moved. It is complete once `arrived` is the number of ranks. */
bool am__exchange_step(struct am__header_exchange *exchange, struct am__task *task);
