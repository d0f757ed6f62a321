/* A process's rank and its job's size, from the options or from the launcher that started it. */
#pragma once

#include "bootstrap/settings.h"

/* Fills in rank, size, local_rank, spread, under_srun and nested. */
am_status am__read_place(const am_options *options, struct am__bootstrap_config *config);
