#include "os/cpu.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allmesh/info.h"
#include "os/cgroup.h"
#include "util/compiler.h"

enum { PATH_BYTES = 1024 };

void am__read_numbers(const char *folder, const char *name, long numbers[2])
{
    char path[2 * PATH_BYTES], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    numbers[0] = numbers[1] = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        numbers[0] = strtol(line, &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    fclose(file);
}

static long cpus_in(const char *folder, bool unified, const void *unused)
{
    (void)unused;
    long quota[2], period[2];
    am__read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] > 0 && !unified) {
        am__read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (quota[0] + quota[1] - 1) / quota[1] : LONG_MAX;
}

static void read_cpus_of(pid_t thread, struct am__cpus *cpus)
{
    /* This fails only with more CPUs than a cpu_set_t holds, which is plenty. */
    if (sched_getaffinity(thread, sizeof cpus->allowed, &cpus->allowed) != 0)
        memset(&cpus->allowed, 0xFF, sizeof cpus->allowed);
    cpus->quota = (int)am__cgroup_least("cpu", cpus_in, NULL, INT_MAX);
}

void am__cpus_read(struct am__cpus *cpus)
{
    read_cpus_of(0, cpus);
}

void am__process_cpus_read(struct am__cpus *cpus)
{
    read_cpus_of(getpid(), cpus);
}

void am__cpus_merge(struct am__cpus *cpus, const struct am__cpus *other)
{
    CPU_OR(&cpus->allowed, &cpus->allowed, &other->allowed);
    cpus->quota = other->quota > cpus->quota ? other->quota : cpus->quota;
}

int am__cpus_count(const struct am__cpus *cpus)
{
    int allowed = CPU_COUNT(&cpus->allowed);
    return allowed < cpus->quota ? allowed : cpus->quota;
}

int am_usable_cpus(void)
{
    struct am__cpus cpus;
    am__cpus_read(&cpus);
    return am__cpus_count(&cpus);
}

/* Not sysconf, which on AMD adds up all of a socket's caches, and on Arm knows none. */
static size_t cache_bytes(const char *index, size_t typical)
{
    long kibibytes[2];
    am__read_numbers("/sys/devices/system/cpu/cpu0/cache", index, kibibytes);
    return kibibytes[0] > 0 ? (size_t)kibibytes[0] << 10 : typical;
}

size_t am__core_cache_bytes(void)
{
    return cache_bytes("index2/size", 1 << 20);
}

size_t am__last_cache_bytes(void)
{
    return cache_bytes("index3/size", 32 << 20);
}

bool am__has_chiplets(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}
