/* What one rank of a random job does. It uses the public interface and the oracle, and leaves
 * signals, threads and time to the driver that runs it. */
#pragma once

#include "random/config.h"

enum { MOST_AT_ONCE = 4 }; /* operations that a rank has under way */

/* Each function but `sleep` takes the rank's number in the job as it started. */
struct driver {
    /* Kills or stops the calling rank after the fault's delay. */
    void (*inject)(int rank, const struct fault *fault);
    /* Lets a stalled rank run again. Every survivor asks for it. */
    void (*resume)(int rank);
    /* Runs the function on a thread for each argument, and waits for all. */
    void (*run_threads)(int rank, void (*function)(void *), void *const *arguments, int count);
    void (*sleep)(double seconds);
    /* Says where the rank is, for the report of a failure or a hang. */
    void (*note)(int rank, const char *where);
    /* Unless NULL, called at the start and near the end, while each rank has one communicator. */
    void (*measure_memory)(void);
};

struct outcome {
    int results; /* that were compared with the oracle */
    int shrinks;
    bool exits_at_once; /* the rank's last call was a send, and its process should now end */
};

/* Destroys `world`. A wrong result or error ends the process, as a failed CHECK does. */
struct outcome run_program(const struct job_config *config, const struct driver *driver,
                           am_comm *world);
