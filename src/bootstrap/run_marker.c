#include "bootstrap/run_marker.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/environment.h"
#include "os/unix_socket.h"
#include "util/parse.h"

const char *am__spell_run_marker(const struct am__run_marker *run, char text[AM__RUN_MARKER_BYTES])
{
    snprintf(text, AM__RUN_MARKER_BYTES, "%d,%d,[%s]:%d", run->node, run->size, run->host,
             run->port);
    return text;
}

bool am__read_run_marker(struct am__run_marker *run)
{
    const char *text = am__setting(AM__RUN_MARKER);
    char copy[AM__RUN_MARKER_BYTES], *rest = copy;
    snprintf(copy, sizeof copy, "%s", text ? text : "");
    const char *node = strsep(&rest, ","), *size = strsep(&rest, ",");
    return rest && am__parse_int(node, &run->node) && am__parse_int(size, &run->size) &&
           am__parse_endpoint(rest, true, run->host, &run->port);
}

static int call_launcher(const struct am__run_marker *run)
{
    int socket = am__unix_connect(am__spell_run_marker(run, (char[AM__RUN_MARKER_BYTES]){0}));
    if (socket < 0 || am__unix_is_own_user(socket))
        return socket;
    close(socket);
    return -1;
}

void am__report_join(am_status status, bool is_known)
{
    struct am__run_marker run;
    int socket = am__read_run_marker(&run) ? call_launcher(&run) : -1;
    if (socket < 0)
        return;
    struct am__join_report report = {am__number_in("ALLMESH_RANK"), (int32_t)status, is_known, ""};
    if (status != AM_OK)
        snprintf(report.failure, sizeof report.failure, "%.219s", am__last_error());
    am__unix_send(socket, &report, sizeof report, -1);
    close(socket);
}

bool am__first_launcher_is_here(void)
{
    struct am__run_marker run;
    if (!am__read_run_marker(&run))
        return false;
    run.node = 0;
    int socket = call_launcher(&run);
    return socket >= 0 && close(socket) == 0;
}
