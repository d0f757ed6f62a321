#include "os/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { PATH_BYTES = 1024 };

long am__read_number(const char *folder, const char *name, bool second, long otherwise)
{
    char path[PATH_MAX];
    long numbers[2];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    int count = fscanf(file, "%ld %ld", &numbers[0], &numbers[1]);
    fclose(file);
    return count > second ? numbers[second] : otherwise;
}

/* A limit may be set on any ancestor, and a container sees its own group as the root. */
static long least_above(const char *controller, const char *group, am__cgroup_reader *read,
                        const void *context, long least)
{
    char folder[PATH_BYTES + 32];
    int root =
        snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", *controller ? "/" : "", controller);
    snprintf(folder + root, sizeof folder - (size_t)root, "%s", group);
    for (;; *strrchr(folder, '/') = '\0') {
        long limit = read(folder, !*controller, context);
        least = limit < least ? limit : least;
        if (strlen(folder) <= (size_t)root)
            return least;
    }
}

/* Lines read "0::GROUP" in version 2, and "N:CONTROLLER,CONTROLLER:GROUP" in version 1. */
long am__cgroup_least(const char *controller, am__cgroup_reader *read, const void *context,
                      long least)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return least;
    for (char line[PATH_BYTES]; fgets(line, sizeof line, groups);) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        for (char *names = strsep(&group, ":"); group && names;) {
            const char *name = strsep(&names, ",");
            if (!*name || strcmp(name, controller) == 0)
                least = least_above(name, group, read, context, least);
        }
    }
    fclose(groups);
    return least;
}
