/* Calls repeated until one fails, so that a death or an abort lands at an arbitrary point. */
#pragma once

#include "support/contiguous_case.h"
#include "support/job.h"

/* Rounds of a job that go once through the patterns: the collectives, then the rings. */
enum { COLLECTIVE_PATTERNS = 9, TRAFFIC_PATTERNS = 12 };

struct traffic {
    struct contiguous_case test;
    bool ring; /* sends and receives in place of the collective */
    bool posted;
};

/* Collective. The round picks the kind, length and memory. Returns once every rank is ready. */
void traffic_prepare(struct traffic *traffic, struct rank *self);
/* Returns the failure, having checked that only the output was written. */
am_status traffic_run(struct traffic *traffic);

/* Seconds, up to a few long calls' worth; the same on every rank. */
double random_delay(const struct rank *self);
