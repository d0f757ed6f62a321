/* Collectives whose ranks span hosts. They use only the lane AM__COLL_DATA, to few peers. */
#pragma once

#include "coll/engine.h"
#include "coll/header_batch.h"
#include "topo/patterns.h"

struct am__meeting {
    struct am__swap swaps[AM__MOST_TURNS];
    int count, at;
    struct am__batch held, incoming;
    size_t largest_header;
    size_t sent, received; /* in the swap at hand */
};

/* Counts are in elements, within the segment at hand. */
struct am__halving {
    struct am__halving_pattern pattern;
    int at; /* up through the turns, then back down */
    size_t done, count;
    size_t sent, received; /* bytes, in the turn at hand */
    struct am__view in, out;
    const char *own; /* this rank's partial: the input itself until something is merged */
    char *merged, *relayed, *result;
    char *scratch;
};

struct am__spanning {
    struct am__meeting meeting;
    struct am__halving halving;
    struct am__reduction reduction;
    int *order; /* the ranks by host */
    int hosts, place;
    struct am__branch branch;
    int pieces_sent, pieces_received; /* around the ring */
};

struct am__spanning *am__spanning_create(const struct am__link *link);
void am__spanning_destroy(struct am__spanning *spanning);

/* The round of headers, for round.c. */
void am__open_meeting(struct am__engine *all, size_t header_bytes);
bool am__step_meeting(struct am__engine *all);

/* A reduction's header: its signature, and a small input as a partial. */
void am__announce_partial(struct am__engine *all, struct am__header *header);

/* Chooses among the algorithms below, and those of one host that use only AM__COLL_DATA. */
am_status am__start_spanning(struct am__engine *all);

am_status am__finish_doubling(struct am__engine *all);
am_status am__start_halving(struct am__engine *all);
void am__start_relay(struct am__engine *all);
void am__start_ring(struct am__engine *all);
