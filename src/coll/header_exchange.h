/* A round of headers: every rank publishes one, and reads all the others'. On one host they lie in
 * shared memory; between hosts they travel by doubling. */
#pragma once

#include "coll/engine.h"

struct am__header *am__header_slot(struct am__engine *all);
void am__open_round(struct am__engine *all, size_t bytes);

/* Points peers at their headers, and counts them in all->heard. Returns whether anything moved. */
bool am__hear_headers(struct am__engine *all);
