/* Makes a link for a subgroup of another link's ranks: those of a split, the survivors of a
 * failure, or a whole job from the ranks of one host. */
#pragma once

#include "transport/remote.h"

struct am__subgroup {
    int rank, size;
    int parents[AM_MAX_RANKS]; /* each rank's number in the parent; -1 if it has none */
    uint64_t id;
};

/* An id that no other communicator of the job has or will have: this rank's number in the job,
 * and a count of this process's draws. One member draws it and tells the rest. It is below 2^62. */
uint64_t am__draw_id(int job_rank);

/* The first of the ranks that share this one's host, in the parent's numbers. */
int am__first_on_host(const struct am__link *parent, const struct am__subgroup *subgroup);

/* Lays out this host's segment, with its ranks known as arrived, so that a death is never missed.
 * `segment` is as in am__segment_create. */
am_status am__subgroup_segment(struct am__segment_desc *desc, const struct am__link *parent,
                               const struct am__subgroup *subgroup, struct am__mapping **segment);

/* The same when the ranks cannot talk: each lays one out, and the first holds. A link has one. */
am_status am__successor_segment(struct am__segment_desc *desc, const struct am__link *parent,
                                const struct am__subgroup *subgroup);

/* Attaches, and inherits the parent's network and exportable memory. */
am_status am__subgroup_attach(struct am__link *link, const struct am__link *parent,
                              const struct am__subgroup *subgroup,
                              const struct am__segment_desc *desc);
