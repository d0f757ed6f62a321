/* Variable counts: the lengths of a gather, scatter or ragged call, which not every rank knows in
 * advance, and which all read from the headers. */
#pragma once

#include "coll/collective.h"

/* Gather and scatter: AM_ERR_MISMATCH unless each rank's piece is its share by the root's split.
 * Ragged calls: lays out the output, or gives AM_ERR_CAPACITY. An exchange in which a rank is not
 * sent the lengths that it expects is a mismatch too. All ranks get the same status. */
am_status am__resolve_counts(struct am__collective *call);

/* For the header of an exchange. 0 if this rank takes any lengths. */
uint64_t am__hash_of_expected(const struct am__coll_args *args);

/* Among many ranks, reading every table would cost each rank O(N^2). So an exchange finds only the
 * lengths in its own receive_ranges, and then takes these three steps. The first lays those parts
 * out and returns their total. A header exchange then tells every rank if one lacks room. Parts
 * that are given are in place already, so their total counts as 0, or as SIZE_MAX if a length
 * differs. */
size_t am__place_received_parts(struct am__collective *call);
void am__post_room(struct am__collective *call, size_t due);
am_status am__check_exchanged_room(struct am__collective *call);
