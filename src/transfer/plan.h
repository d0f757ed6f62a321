/* Arithmetic on an am_plan, which cuts a buffer into chunks of equal length, but for the last. */
#pragma once

#include "allmesh/transfer.h"

am_status am__check_plan(const am_plan *plan);

/* These need a valid plan. */
am_status am__check_boundary(const am_plan *plan, size_t elements, const char *role);
am_range am__chunk_bytes(const am_plan *plan, size_t chunk);
am_progress am__progress_at(const am_plan *plan, size_t elements, size_t restored);
