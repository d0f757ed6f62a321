/* The collective that the library's own operations are built from: every rank says how it fared
 * and offers a few bytes, and all learn all of it. */
#ifndef AM_COMM_POLL_H
#define AM_COMM_POLL_H

#include "comm/comm.h"

struct am__answer {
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
        struct am__site site;
    };
    am_status status;
    char complaint[148];
};

struct am__poll {
    am_comm *comm;
    const char *purpose;
    double timeout;  /* 0: the communicator's */
    bool lenient;    /* a bad argument is a failure like any other */
    uint64_t number; /* of the latest round */
    struct am__answer own;
    struct am__answer *answers; /* by rank; made by the first round, and for the caller to free */
};

/* A bad status goes with this thread's message. AM_ERR_ARGUMENT counts as a bad argument to any
 * collective does; another fails the round on all ranks, and leaves the communicator usable. */
am_status am__poll(struct am__poll *poll, am_status status);

#endif
