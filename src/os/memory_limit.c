#include "os/memory_limit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "os/cgroup.h"

struct known {
    long held, free_swap;
};

static long host_bytes(void)
{
    return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

/* Adds up the numbers of the two lines that start so. */
static long add_fields(const char *folder, const char *name, const char *one, const char *other)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long sum = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, one, strlen(one)) == 0 || strncmp(line, other, strlen(other)) == 0)
            sum += strtol(strchr(line, ' '), NULL, 10);
    fclose(file);
    return sum;
}

static long limit_in(const char *folder, bool unified, const void *unused)
{
    (void)unused;
    return am__read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0, LONG_MAX);
}

static long room_in(const char *folder, bool unified, const void *context)
{
    const struct known *known = context;
    long limit = limit_in(folder, unified, NULL);
    if (limit > LONG_MAX / 2) /* version 1 writes "none" as a huge number */
        return LONG_MAX;
    long used = unified ? add_fields(folder, "memory.stat", "anon ", "shmem ")
                        : add_fields(folder, "memory.stat", "total_rss ", "total_shmem ");
    long swap = !known->free_swap ? 0
                : unified
                    ? am__read_number(folder, "memory.swap.max", 0, LONG_MAX)
                    : am__read_number(folder, "memory.memsw.limit_in_bytes", 0, LONG_MAX) - limit;
    return limit - (used ? used : known->held) +
           (swap < known->free_swap ? swap : known->free_swap);
}

size_t am__memory_bytes(void)
{
    return (size_t)am__cgroup_least("memory", limit_in, NULL, host_bytes());
}

/* Not MemAvailable, which leaves out caches such as ZFS's and so would refuse what fits. */
size_t am__memory_room(size_t held)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    struct known known = {(long)held, (long)(system.freeswap * system.mem_unit)};
    long used = 1024 * add_fields("/proc", "meminfo", "AnonPages: ", "Shmem: ");
    long room = am__cgroup_least("memory", room_in, &known, host_bytes() - used + known.free_swap);
    return room > 0 ? (size_t)room : 0;
}
