/* The control gather: the all-gather that the library's own operations, such as a split, are built
 * from. Every rank contributes a status and a few bytes, and all learn all of them. */
#pragma once

#include "comm/comm.h"

struct am__contribution {
    union {
        struct {
            int color, key;
            uint64_t id; /* for its group, should this rank come first in it */
        };
        int shape[3];
        uint64_t words[8];
        struct {
            uint64_t number, memory;
        };
        struct am__segment_desc desc;
    };
    am_status status;
    char error[148];
};

struct am__control_gather {
    am_comm *comm;
    const char *purpose;
    double timeout;  /* 0: the communicator's */
    bool lenient;    /* a bad argument is a failure like any other */
    uint64_t number; /* of the latest gather */
    struct am__contribution own;
    struct am__contribution
        *answers; /* by rank; made by the first gather, and for the caller to free */
};

/* A bad status goes with this thread's error. AM_ERR_ARGUMENT counts as a bad argument to any
 * collective does; another fails the gather on all ranks, and leaves the communicator usable. */
am_status am__control_gather(struct am__control_gather *gather, am_status status);
