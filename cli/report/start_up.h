/* Tells a job's start-up from its steady work, so that a rank that is late once does not hide one
 * that is slow in every step. */
#pragma once

#include "report/records.h"

/* Sets each call's `repeats` and each rank's `running_from`. */
void find_start_up(struct records *records);
