/* What the measuring loop needs from a library. A function that fails ends the process. */
#pragma once

#include <allmesh.h>

enum { ROOT = 0, MOST_POSTED = 16 };

/* The arguments of one of allmesh's contiguous calls. A broadcast's buffer is `out`. */
struct call {
    am_kind kind;
    void *in;
    void *out;
    size_t count;
    am_dtype dtype;
    am_op op;
    int peer;
    /* If not 0, an all-gather's pieces are matrices of so many columns, joined side by side. */
    size_t columns;
    size_t budget; /* if not 0, a broadcast goes in chunks of so many bytes */
    int posted;    /* for send_and_receive: 1 to MOST_POSTED */
};

struct backend {
    const char *name;
    void *context; /* each function's first argument */
    int rank;
    int ranks;
    void (*run)(void *context, const struct call *call);
    /* Posts call->posted receives, then as many sends, and waits for all. Each message has `count`
     * elements, and follows the one before it in its buffer. */
    void (*send_and_receive)(void *context, const struct call *call);
    const char *(*algorithm)(void *context); /* of the last call; NULL if the library cannot tell */
    void *(*allocate)(void *context, size_t bytes); /* all ranks call it together */
    void (*release)(void *context, void *memory);
};

/* Ordinary page-aligned memory. */
void *allocate_private(void *context, size_t bytes);
void release_private(void *context, void *memory);

/* A rank's factor in AM_SCALED_SUM. */
static inline int scale_factor(int rank)
{
    return 1 + rank % 2;
}
