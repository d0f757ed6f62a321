/* The variables from which a rank learns about its job: allmesh's own, and torchrun's. */
#pragma once

#include "launch/launch.h"

/* As in the library, a blank one counts as none. */
bool has_secret(void);

/* Returns the secret that it made, or NULL if there was one. */
const char *export_secret(void);

/* The names that ALLMESH_ALGORITHM takes, "auto" first; NULL after the last. */
const char *algorithm_at(int index);

/* Makes the library use that algorithm. Dies if there is none of that name. */
void export_algorithm(const char *name);

void export_job(const struct job *job);
void export_rank(const struct job *job, int local_rank);
