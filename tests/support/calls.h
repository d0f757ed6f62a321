/* Short forms of calls that many tests make. */
#pragma once

#include "support/check.h"

/* A pointer to a general call with the given kind and fields. */
#define CALL(...) (&(am_call){.struct_size = sizeof(am_call), .kind = __VA_ARGS__})

am_request *post(am_comm *comm, const am_call *call);
am_request *post_int(am_comm *comm, am_kind kind, int32_t *value, int peer, int tag);
am_status test_until_finished(am_request *request);
am_comm *split(am_comm *comm, int color, int key);
void *alloc_shared(am_comm *comm, size_t bytes);
am_stats last_stats(const am_comm *comm);

/* Collective: the communicator still carries a correct all-reduce. */
void check_usable(am_comm *comm);
/* Later calls of every sort fail with this status. */
void check_stuck(am_comm *comm, am_status status);
/* Collective: every rank can send to every other. */
void check_all_pairs(am_comm *comm);

/* Sets of ranks are masks. Shrinking checks the survivors' old and new numbers. */
void check_failed_ranks(am_comm *comm, uint64_t expected);
am_comm *shrink_without(am_comm *comm, uint64_t lost, double timeout);
