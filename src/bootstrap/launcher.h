/* All of the library's private code that the launcher, `allmesh run`, uses.
 *
 * The launcher sets one variable that describes its job, by which a rank tells the launcher's
 * settings from the user's. Its text also names a Unix socket of the launcher, to which a rank
 * reports how its bootstrap ended. The launcher tells the job of a rank that exits before then. */
#pragma once

#include "bootstrap/settings.h"
#include "os/cpu.h"
#include "os/unix_socket.h"

#define AM__RUN_MARKER "ALLMESH_RUN"

enum { AM__RUN_MARKER_BYTES = AM__HOST_BYTES + 48 };

struct am__run_marker {
    int node, size, port;
    char host[AM__HOST_BYTES];
};

struct am__join_report {
    int32_t rank, status;
    int32_t is_known; /* whoever waits for this rank has been told of its failure */
    char error[220];
};

const char *am__format_run_marker(const struct am__run_marker *run, char to[AM__RUN_MARKER_BYTES]);
/* False if this process is not under `allmesh run`. */
bool am__read_run_marker(struct am__run_marker *run);
/* Whether it is, and the job's node 0 runs on this host. */
bool am__first_launcher_is_here(void);

/* A bad status goes with this thread's error. Without a launcher, it does nothing. */
void am__report_join(const struct am__bootstrap_config *config, am_status status, bool is_known);

/* Acts for a rank that exited before joining. For rank 0, it gives every rank that connects the
 * error in `last_report`, or else the exit. For another, it returns once rank 0 has been told. */
void am__bootstrap_as_proxy(struct am__bootstrap_config *config, int wait_status,
                            const struct am__join_report *last_report);
