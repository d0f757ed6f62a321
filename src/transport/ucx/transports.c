#include "transport/ucx/transports.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What UCX prints of the endpoint, or else of the context, to be freed. NULL without memory. */
static char *print_report(ucp_ep_h ep, ucp_context_h context)
{
    char *report = NULL;
    FILE *stream = open_memstream(&report, &(size_t){0});
    if (!stream)
        return NULL;
    if (ep)
        ucp_ep_print_info(ep, stream);
    else
        ucp_context_print_info(context, stream);
    if (fclose(stream) == 0)
        return report;
    free(report);
    return NULL;
}

static bool is_listed(const char *text, const char *name)
{
    const char *found = strstr(text, name);
    return found && (found[strlen(name)] == ',' || found[strlen(name)] == '\0');
}

/* The report has lines such as "#   lane[0]:  1:tcp/eth0.0 md[1] ...", where ".0" is a path. */
void append_transports(ucp_ep_h ep, char *text, size_t room)
{
    char separator = ':', name[64], *report = print_report(ep, NULL);
    for (const char *lane = report; lane && (lane = strstr(lane, " lane[")); lane++) {
        if (sscanf(lane, " lane[%*[0-9]]: %*[0-9]:%63s", name) != 1)
            continue;
        char *path = strrchr(name, '.');
        if (path)
            *path = '\0';
        size_t used = strlen(text);
        if (!is_listed(text, name))
            snprintf(text + used, room - used, "%c%s", separator, name);
        separator = ',';
    }
    free(report);
}

/* The context's report names each port that it uses as "transport/device:port". */
static bool ignores_rdma_devices(const char *report)
{
    DIR *folder = opendir("/sys/class/infiniband");
    bool present = false, used = false;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char device[sizeof entry->d_name + 2];
        snprintf(device, sizeof device, "/%s:", entry->d_name);
        present |= entry->d_name[0] != '.';
        used |= strstr(report, device) != NULL;
    }
    if (folder)
        closedir(folder);
    return present && !used;
}

/* Shared memory and GPUs, which settings for a whole cluster often list. */
static bool is_unused_transport(const char *name)
{
    static const char *const prefixes[] = {"sm",   "shm",   "mm",   "posix", "sysv", "cma",
                                           "knem", "xpmem", "cuda", "gdr",   "rocm", "ze"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* The warning is "transports 'rc','cuda' are not available, ...", even for a list to leave out. */
static bool lacks_transport(const char *warnings)
{
    const char *setting = getenv("UCX_TLS"), *rest = strstr(warnings, "; transport");
    if (!rest || (setting && *setting == '^'))
        return false;
    char name[64];
    rest += strlen("; transport");
    for (int used; sscanf(rest, "%*[s ,]'%63[^']%n", name, &used) == 1; rest += used + 1)
        if (!is_unused_transport(name))
            return true;
    return false;
}

const char *check_transports(ucp_context_h context, const char *warnings)
{
    /* UCX only warns of a name in UCX_TLS or UCX_NET_DEVICES that it does not find. */
    if (strstr(warnings, "; network device") || lacks_transport(warnings))
        return "it lacks what its settings name";
    if (getenv("UCX_TLS") || getenv("UCX_NET_DEVICES"))
        return NULL;
    char *report = print_report(NULL, context);
    const char *why = report ? NULL : "out of memory";
    if (report && ignores_rdma_devices(report))
        why = "it can use no RDMA device of this host (UCX_TLS=tcp accepts TCP instead)";
    free(report);
    return why;
}
