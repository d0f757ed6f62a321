/* The header exchange between the leaders of hosts, by recursive doubling: at each step a leader
 * exchanges the bundle that it holds for a partner's. The pattern does not depend on the call, so
 * ranks that disagree about the call still complete the exchange. For header_tree.c alone. */
#pragma once

#include "coll/header_bundle.h"
#include "topo/doubling.h"
#include "transport/chunk_transfer.h"

/* A bundle in this rank's own memory. */
struct am__bundle_buffer {
    struct am__bundle *bundle;
    size_t room;
};

/* Loses the contents. If memory is short, it fails the communicator and returns false. */
bool am__make_room(struct am__link *link, struct am__bundle_buffer *buffer, size_t bytes);

struct am__header_doubling {
    struct am__link *link;
    struct am__doubling_step steps[AM__MOST_STEPS]; /* between ranks */
    size_t sent[AM__MOST_STEPS], received;          /* bytes of partials, for the statistics */
    int count, at;
    struct am__bundle_buffer held, incoming, joined;
    struct am__chunk_transfer sending, receiving; /* in the step at hand */
};

void am__doubling_init(struct am__header_doubling *state, struct am__link *link);
void am__doubling_release(struct am__header_doubling *state);

/* `held` has the bundle of this host at the start, and that of all ranks once `at` is `count`. */
void am__doubling_start(struct am__header_doubling *state);
bool am__doubling_step(struct am__header_doubling *state, struct am__term *terms,
                       const struct am__inline_reduction *inlined);
