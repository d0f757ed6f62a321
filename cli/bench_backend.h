/* allmesh as a backend of the measuring loop. */
#pragma once

#include "measure/backend.h"
#include "measure/options.h"

struct backend backend_of(const struct bench_options *options, am_comm *comm);

/* Dies with the library's words, unless the status is AM_OK. */
void check_status(am_status status, const am_comm *comm);
