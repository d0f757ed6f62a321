/* Fills in and posts this rank's header for a collective: the signature, the arguments that differ
 * between ranks, and the input itself if it is small, or else where peers may read it. */
#pragma once

#include "coll/collective.h"

/* Sets call->flags and call->exported. Posts nothing if the input's device fails. */
void am__post_header(struct am__collective *call);

/* A header with nothing but a signature. */
void am__post_bare_header(struct am__collective *call, uint64_t signature);
