/* Algorithm selection. It takes two steps, because a rank does not know the size of every other's
 * input, nor whether that can be read in place. First each rank offers its own input in its header.
 * Then all ranks see the same flags, and so select the same row of one table. */
#pragma once

#include "coll/collective.h"

enum am__offer { AM__OFFER_NOTHING, AM__OFFER_INLINE, AM__OFFER_ZERO_COPY };

enum am__offer am__choose_offer(const struct am__collective *call);
/* With an exported input: whether peers should read the results in place too. */
bool am__should_export_output(const struct am__collective *call);

/* After the header exchange. Also names the algorithm in the call's statistics. */
const struct am__algorithm *am__select_algorithm(const struct am__collective *call);

/* With teams, the longest reduction that travels inline. */
size_t am__most_inline_elements(const struct am__link *link, const struct am__reduction *reduction);

/* Both before the header exchange. The first tells that no rank will read all tables of counts. */
bool am__finds_own_counts(const struct am__collective *call);
bool am__has_short_parts(const struct am__collective *call);

/* Between hosts, before the header exchange: whether to set AM__NEAR_PEERS. */
bool am__has_near_peers(const struct am__collective *call);

/* What this rank's header would carry inline: its input, or the partials of its parts. */
size_t am__inline_bytes(const struct am__collective *call);
