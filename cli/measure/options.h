/* The command line of `allmesh bench`, and of the programs that time other libraries alike. */
#pragma once

#include "measure/collective.h"
#include "measure/sizes.h"

/* Which of allmesh's functions make a call: such as am_all_reduce; am_run; am_post and am_wait. */
enum via { VIA_FLAT, VIA_RUN, VIA_POST };

struct bench_options {
    const struct collective *collective;
    am_dtype dtype;
    am_op op; /* 0 if the collective does not reduce */
    struct sizes sizes;
    size_t inner;   /* bytes in a run of an all-gather along an inner dimension; otherwise 0 */
    size_t chunk;   /* bytes in a chunk of a chunked broadcast; otherwise 0 */
    double seconds; /* to spend on each size */
    bool in_place;
    bool end_to_end;
    bool json;

    /* For the program around the loop. */
    int ranks; /* 0 without -n */
    bool join;
    bool threads;
    bool alloc;
    enum via via;
    bool progress_thread;
    bool bind;
    bool cuda;
    bool sweep;
    bool every_collective; /* a sweep for which none was named */
    const char *algorithm; /* to force; or NULL */
};

const char *via_name(enum via via);

/* These die with a usage error. */
struct bench_options parse_bench_options(int argc, char **argv);
void check_rank_count(const struct bench_options *options, int ranks);
