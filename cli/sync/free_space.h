/* Checks that the file systems of DEST have room. */
#pragma once

#include "sync/destination.h"

/* Whether the free space lasts through all files; same-sized older versions are taken to match. */
bool has_room_for_all(struct destination *destination);

bool has_room_for(struct destination *destination, const struct staging *staging, uint64_t bytes);
