#include "bootstrap/launcher.h"

#include <string.h>

#include "util/parse.h"

const char *am__format_run_marker(const struct am__run_marker *run, char to[AM__RUN_MARKER_BYTES])
{
    snprintf(to, AM__RUN_MARKER_BYTES, "%d,%d,[%s]:%d", run->node, run->size, run->host, run->port);
    return to;
}

bool am__read_run_marker(struct am__run_marker *run)
{
    const char *text = am__setting(AM__RUN_MARKER);
    char copy[AM__RUN_MARKER_BYTES], *rest = copy;
    snprintf(copy, sizeof copy, "%s", text ? text : "");
    const char *node = strsep(&rest, ","), *size = strsep(&rest, ",");
    return rest && am__parse_int(node, &run->node) && am__parse_int(size, &run->size) &&
           am__parse_host_port(rest, true, run->host, &run->port);
}

bool am__first_launcher_is_here(void)
{
    struct am__run_marker run;
    if (!am__read_run_marker(&run))
        return false;
    run.node = 0;
    return am__unix_is_listening(am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
}

void am__report_join(const struct am__bootstrap_config *config, am_status status, bool is_known)
{
    struct am__run_marker run;
    if (config->exit.happened || !am__read_run_marker(&run))
        return;
    struct am__join_report report = {.rank = am__number_in("ALLMESH_RANK"), .is_known = is_known};
    am__outcome_set(&report, status);
    int socket = am__unix_connect(am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
    if (socket >= 0)
        am__unix_send(socket, &report, sizeof report, -1);
    am__unix_close(socket);
}
