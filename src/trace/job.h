/* Tracing a whole job to the file that ALLMESH_TRACE names. A rank adds its part when it destroys
 * its last communicator. If it cannot, because the job has failed or rank 0 is not there, it saves
 * the part as FILE.rankN. */
#pragma once

#include <limits.h>

#include "trace/collection.h"

enum { AM__LONGEST_TRACE_PATH = PATH_MAX - 49 }; /* leaves room for suffixes */

/* The file that one process's ranks add to. It gets its name when the last has released it. */
struct am__trace_file {
    char path[PATH_MAX], temporary[PATH_MAX];
    struct am__trace_metadata metadata;
    int references;
    FILE *stream; /* from the first part on */
};

/* Rank 0 checks that it can write there. Release the result, which may be NULL, on failure too.
 * `group` is -1, or for a part of a larger job, the first of its ranks there. */
am_status am__trace_file_create(const char *setting, int group, int rank, int ranks,
                                struct am__trace_file **result);
void am__trace_file_release(struct am__trace_file *file);

/* Starts the part's tracer. The job owns the collector once `tracer->job` is set. */
am_status am__trace_job_begin(struct am__trace_file *file, const struct am__trace_part *part,
                              struct am__collector collector);

/* Saves the part at the first failure, since the program may not live to destroy anything. */
void am__trace_job_fail(struct am__trace_job *job, const struct am__trace_failure *failure);
void am__trace_job_save(struct am__trace_job *job);
void am__trace_job_end(struct am__trace_job *job);
