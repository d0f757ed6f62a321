/* Finds, from the traces of all ranks, which rank each call waited for, and so the slowest rank. */
#pragma once

#include "report/records.h"

#define NOTICEABLE 1e5 /* microseconds of waiting */

/* Sets each call's `awaited` and each rank's `blame`. Returns the most blamed rank, or NOBODY. */
int assign_blame(struct records *records);
