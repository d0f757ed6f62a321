/* Publishing a collective's header. */
#pragma once

#include "coll/engine.h"

/* Sets all->flags to this rank's, and all->lent. */
void am__announce(struct am__engine *all);

/* A header with nothing but a signature. */
void am__announce_bare(struct am__engine *all, uint64_t signature);

/* The bytes of the table in a rank's header. */
size_t am__table_of(const struct am__coll_args *args, int rank);
