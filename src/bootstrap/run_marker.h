/* What `allmesh run` and its ranks tell each other. The launcher sets one variable that describes
 * its job, by which a rank tells the launcher's settings from the user's. Its text also names a
 * Unix socket of the launcher, to which a rank reports how its joining ended. */
#pragma once

#include "bootstrap/settings.h"

#define AM__RUN_MARKER "ALLMESH_RUN"

enum { AM__RUN_MARKER_BYTES = AM__HOST_BYTES + 48 };

struct am__run_marker {
    int node, size, port;
    char host[AM__HOST_BYTES];
};

struct am__join_report {
    int32_t rank, status;
    int32_t is_known; /* whoever waits for this rank has been told of its failure */
    char failure[220];
};

const char *am__spell_run_marker(const struct am__run_marker *run, char text[AM__RUN_MARKER_BYTES]);
/* False if this process is not under `allmesh run`. */
bool am__read_run_marker(struct am__run_marker *run);

/* A bad status goes with this thread's message. Without a launcher, it does nothing. */
void am__report_join(am_status status, bool is_known);
/* Whether this process is under `allmesh run`, and the job's node 0 runs on this host. */
bool am__first_launcher_is_here(void);
