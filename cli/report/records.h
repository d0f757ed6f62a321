/* What a job's trace files hold. Times are microseconds by the job's clock. */
#pragma once

#include <allmesh.h>
#include <jansson.h>
#include <math.h>

enum { NOBODY = -1 };

struct span {
    int rank;
    double start, end, waiting;
};

static inline double compute_in(const struct span *span, double transfer)
{
    return fmax(0, span->end - span->start - span->waiting - transfer);
}

/* It waits from its start, and then transfers. */
struct call {
    struct span span;
    const char *name, *label;
    uint64_t communicator, number, bytes_sent;
    double lead; /* from its posting until all its ranks had come */
    int participants, peer;
    int awaited;  /* the rank that came last */
    bool repeats; /* its rank has many of the same name, label and communicator */
    bool failed;
};

struct layer {
    struct span span;
    const char *name;
    int64_t index;
    uint64_t order, communicator; /* the latter only if it stands for a call */
    uint64_t items_in, items_out, collectives, bytes_sent;
    double transfer;
    bool remote;
};

struct rank {
    json_t *metadata; /* NULL if the rank left no trace */
    struct span span;
    double transfer;
    bool has_dropped_calls;
    bool is_lost;          /* another rank failed for want of it, and it had not failed itself */
    double blame;          /* the others' waiting that it caused */
    double running_from;   /* the end of its start-up */
    double start_up_blame; /* the waiting that it caused before then, which `blame` leaves out */
    struct call *calls;    /* by start, as are the layers */
    struct layer *layers;
    size_t call_count, layer_count;
};

struct records {
    int size;
    struct rank *ranks;
    json_t *names; /* holds each name once */
    uint64_t dropped_calls, dropped_layers;
    double link_time; /* in calls, over all ranks, that no rank's computing explains */
    bool has_slow_link;
    bool marked; /* the program marked layers; if not, calls stand for them */
};

/* Each path also brings in the parts that ranks saved beside it. Of several jobs' files, the latest
 * job's count. Dies on a bad file, or on one that `page`, if not NULL, would overwrite. */
struct records load_records(char *const *paths, int count, const char *page);
void free_records(struct records *records);

const char *intern(struct records *records, const char *text);

/* Grows an array at each power of two, and returns its new last element, zeroed. */
#define APPEND(array, count) \
    ((array) = room_for_one_more(array, count, sizeof *(array)), &(array)[(count)++])
void *room_for_one_more(void *array, size_t count, size_t width);

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
