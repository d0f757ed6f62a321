#pragma once

#include "comm/comm.h"

/* Frees all that am_alloc gave this rank on the communicator. */
void am__free_allocations(am_comm *comm);
