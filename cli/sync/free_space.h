/* Checks that the file systems of DEST have room. */
#pragma once

#include "sync/destination.h"

/* Sets an error unless all files will fit. An older version of the same size is taken to match. */
void check_free_space(struct destination *destination);

bool has_room_for(struct destination *destination, const struct staging *staging, uint64_t bytes);
