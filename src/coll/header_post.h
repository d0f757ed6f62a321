/* Fills in and posts this rank's header for a collective: the signature, the arguments that differ
 * between ranks, and the input itself if it is small, or else where peers may read it. */
#pragma once

#include "coll/collective.h"

/* Sets call->flags and call->exported. Posts nothing if the input's device fails. */
void am__post_header(struct am__collective *call);

/* A header with nothing but a signature. */
void am__post_bare_header(struct am__collective *call, uint64_t signature);

/* The bytes of the table of shares in a rank's header; 0 if all ranks know its shares. */
size_t am__table_of(const struct am__coll_args *args, int rank);
