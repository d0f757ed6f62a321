/* The header exchange between hosts, by recursive doubling: at each step a rank exchanges the batch
 * of headers that it holds for a partner's. The pattern does not depend on the call, so ranks that
 * disagree about the call still complete the exchange. For header_exchange.c alone. */
#pragma once

#include "coll/header_exchange.h"

struct am__header_doubling *am__header_doubling_create(struct am__link *link);
void am__header_doubling_destroy(struct am__header_doubling *state);

struct am__header *am__header_doubling_slot(const struct am__header_doubling *state);
void am__header_doubling_start(struct am__header_doubling *state, size_t header_bytes,
                               const struct am__reduction *partials);
bool am__header_doubling_step(struct am__header_exchange *exchange, struct am__task *task);
