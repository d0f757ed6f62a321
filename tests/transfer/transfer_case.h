/* A rank's buffer in a chunked broadcast, beside the root's, and what its callbacks have seen. */
#pragma once

#include <stdlib.h>

#include "support/calls.h"
#include "support/job.h"
#include "support/rng.h"

enum { MOST_REPORTS = 8, WIDTH = sizeof(uint32_t) };

struct transfer_case {
    am_transfer transfer;
    am_stats stats;
    uint32_t *held, *wanted;
    am_progress reports[MOST_REPORTS], last;
    int report_count;
    int failing_report; /* counted from 1 */
    size_t bytes_written;
};

/* Whatever is reported must be in place. */
static inline am_status note_progress(const am_progress *progress, void *context)
{
    struct transfer_case *test = context;
    size_t start = test->report_count ? test->last.elements : progress->elements;
    CHECK(!test->report_count || progress->chunks == test->last.chunks + 1);
    if (!test->transfer.bystander)
        CHECK_BYTES(test->held + start, test->wanted + start, (progress->elements - start) * WIDTH);
    if (test->report_count < MOST_REPORTS)
        test->reports[test->report_count] = *progress;
    test->last = *progress;
    return ++test->report_count == test->failing_report ? AM_ERR_CAPACITY : AM_OK;
}

/* The root holds noise, and the others zeros. */
static inline struct transfer_case *new_transfer_case(const am_comm *comm, int root, size_t count,
                                                      size_t budget)
{
    struct transfer_case *test = allocate(sizeof *test + 2 * count * WIDTH);
    test->held = (uint32_t *)(test + 1);
    test->wanted = test->held + count;
    fill_with_noise(test->wanted, count * WIDTH, count);
    if (am_rank(comm) == root)
        memcpy(test->held, test->wanted, count * WIDTH);
    test->stats.struct_size = sizeof test->stats;
    test->transfer = (am_transfer){sizeof test->transfer,
                                   test->held,
                                   count,
                                   AM_U32,
                                   root,
                                   .on_progress = note_progress,
                                   .context = test,
                                   .stats = &test->stats};
    CHECK_OK(am_plan_init(count, WIDTH, budget, &test->transfer.plan));
    return test;
}

static inline am_status run_transfer(am_comm *comm, struct transfer_case *test)
{
    test->report_count = 0;
    return am_broadcast_chunked(comm, &test->transfer);
}

static inline void check_arrived_and_free(struct transfer_case *test)
{
    CHECK_BYTES(test->held, test->wanted, test->transfer.count * WIDTH);
    free(test);
}

static inline void check_zero_from(const struct transfer_case *test, size_t first)
{
    for (size_t i = first; i < test->transfer.count; i++)
        CHECK_EQUAL(test->held[i], 0);
}
