/* Runs one function on every rank of a job, and fails the cmocka test if a rank fails or hangs. */
#pragma once

#include "support/check.h"
#include "support/clock.h"

enum { MOST_RANKS = 64 };

struct rank {
    int index;
    int size;
    int round;
    bool is_thread;
    am_options options;
    am_comm *comm; /* destroyed when the rank's function returns */
};

struct job {
    void (*run)(struct rank *self);
    bool threads;
    int sizes[12];     /* the job starts afresh for each of these that is not 0 */
    const char *hosts; /* instead of sizes: a layout, as in placement.h */
    int rounds;        /* times for each size; default 1 */
    am_options options;
    /* Optional: runs once in each process before it joins, and may change self->options. */
    void (*configure)(struct rank *self);
    bool unjoined; /* processes only: `run` starts with options but no communicator */
};

/* The oracle's cost grows with the length and with the square of the ranks. So builds that run
 * several times slower take a sample of each, and leave the full range to the plain build. */
#if SANITIZED || defined(EMULATED)
#define SLOW_BUILD 1
#define UP_TO_NINE 1, 2, 5
#define SEVERAL 2, 3, 7
#else
#define SLOW_BUILD 0
#define UP_TO_NINE 1, 2, 3, 4, 5, 6, 7, 8, 9
#define SEVERAL 2, 3, 4, 5, 6, 7, 8, 9, 16, 17
#endif

void run_job(const struct job *job);
void run_job_in_state(void **state);

/* Rows of a cmocka table: a rank's function, then other fields of struct job. */
#define JOB_ROW(title, ...)                             \
    {                                                   \
        .name = (title), .test_func = run_job_in_state, \
        .initial_state = &(struct job){__VA_ARGS__},    \
    }
#define ON_THREADS(function, ...) \
    JOB_ROW(#function " (threads)", .run = (function), .threads = true, __VA_ARGS__)
#define ON_PROCESSES(function, ...) \
    JOB_ROW(#function " (processes)", .run = (function), __VA_ARGS__)
/* The layout comes first among the fields. */
#define ON_HOSTS(function, ...)                                                    \
    JOB_ROW(#function " (hosts " LAYOUT_IN(__VA_ARGS__, 0) ")", .run = (function), \
            .hosts = __VA_ARGS__)
#define LAYOUT_IN(first, ...) first
#define ON_BOTH(...) ON_THREADS(__VA_ARGS__), ON_PROCESSES(__VA_ARGS__)

void join(struct rank *self);
void leave(struct rank *self);
void check_join_refused(struct rank *self, am_status status, const char *words);

/* What follows goes around the library, so it works when a communicator has failed. */

/* A barrier of the ranks that are not victims. */
void harness_barrier(const struct rank *self);

/* One rank records when something happens; the others wait until it has, and read it. */
void set_event_time(double time);
double event_time(void);

/* Processes only. The job neither waits for a victim nor minds how it ends. */
void become_victim(const struct rank *self);
/* Also has the kernel signal the rank after the delay, and records that as the event time. */
void become_victim_of_signal(const struct rank *self, int signal, double delay);
/* Has the kernel signal this process at that time of now(), even if it is stopped. */
void signal_self_at(int signal, double time);
void signal_rank(int index, int signal);
