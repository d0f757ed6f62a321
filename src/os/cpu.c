#include "os/cpu.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "allmesh/info.h"
#include "os/cgroup.h"
#include "util/compiler.h"

static long cpus_in(const char *folder, bool unified, const void *unused)
{
    (void)unused;
    long quota = am__read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0, 0);
    if (quota <= 0)
        return LONG_MAX;
    long period = am__read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified, 0);
    return period > 0 ? (quota + period - 1) / period : LONG_MAX;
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
    long kibibytes = am__read_number("/sys/devices/system/cpu/cpu0/cache", index, 0, 0);
    return kibibytes > 0 ? (size_t)kibibytes << 10 : typical;
}

size_t am__core_cache_bytes(void)
{
    return cache_bytes("index2/size", 1 << 20);
}

size_t am__last_cache_bytes(void)
{
    return cache_bytes("index3/size", 32 << 20);
}

static struct am__cpu_location locate(int cpu)
{
    char folder[64], pattern[80];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d", cpu);
    snprintf(pattern, sizeof pattern, "%s/node*/cpulist", folder);
    glob_t node = {0};
    const char *lists[] = {"topology/core_siblings_list",
                           glob(pattern, 0, NULL, &node) == 0 ? node.gl_pathv[0] + strlen(folder)
                                                              : "",
                           "cache/index3/shared_cpu_list", "cache/index2/shared_cpu_list",
                           "topology/thread_siblings_list"};
    struct am__cpu_location location = {.domains[AM__CPU_LEVELS - 1] = cpu};
    for (size_t level = 0; level < AM__COUNT(lists); level++)
        location.domains[level] = (int)am__read_number(folder, lists[level], 0, 0);
    globfree(&node);
    return location;
}

/* Reads a list such as "0-7,64-71". Returns its lowest CPU if it has all of `cpus`. */
static int domain_with_all(FILE *list, const cpu_set_t *cpus)
{
    int lowest = AM__NO_DOMAIN, found = 0;
    for (int first, last, count; (count = fscanf(list, "%d-%d", &first, &last)) > 0; fgetc(list)) {
        lowest = lowest == AM__NO_DOMAIN ? first : lowest;
        for (int cpu = first; cpu <= (count > 1 ? last : first) && cpu < CPU_SETSIZE; cpu++)
            found += CPU_ISSET(cpu, cpus) != 0;
    }
    return found == CPU_COUNT(cpus) ? lowest : AM__NO_DOMAIN;
}

/* By the last list that matches the pattern in the folder of the first of the CPUs. */
static int find_domain(const cpu_set_t *cpus, const char *lists, int without_list)
{
    int first = 0;
    while (first < CPU_SETSIZE - 1 && !CPU_ISSET(first, cpus))
        first++;
    char pattern[96];
    snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/%s", first, lists);
    glob_t found = {0};
    FILE *list = glob(pattern, 0, NULL, &found) == 0
                     ? fopen(found.gl_pathv[found.gl_pathc - 1], "re")
                     : NULL;
    globfree(&found);
    if (!list)
        return without_list;
    int domain = domain_with_all(list, cpus);
    fclose(list);
    return domain;
}

/* A kernel without NUMA lists no node. */
struct am__domain am__domain_of(const struct am__cpus *cpus)
{
    return (struct am__domain){
        find_domain(&cpus->allowed, "node*/cpulist", 0),
        find_domain(&cpus->allowed, "cache/index*/shared_cpu_list", AM__NO_DOMAIN)};
}

/* Only x86-64 tells, and only there does the answer change a copy. */
static bool is_virtual(void)
{
#ifdef __x86_64__
    enum { HYPERVISOR_BIT = 31 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx >> HYPERVISOR_BIT;
#else
    return false;
#endif
}

struct am__domain am__location_of(const struct am__cpus *cpus)
{
    struct am__domain domain = am__domain_of(cpus);
    return (struct am__domain){domain.node, is_virtual() ? AM__NO_DOMAIN : domain.cache};
}

static int compare_locations(const void *one, const void *other)
{
    const int *a = one, *b = other;
    int level = 0;
    while (level < AM__CPU_LEVELS - 1 && a[level] == b[level])
        level++;
    return a[level] - b[level];
}

/* As hwloc_distrib, which a core that needs only libc cannot call. Each domain of a level gets
 * parts in proportion to its CPUs. One that gets none joins the share before it. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the levels */
static void divide(const struct am__cpu_location *cpus, int count, int level, int parts,
                   cpu_set_t *shares)
{
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && cpus[end].domains[level] == cpus[start].domains[level])
            end++;
        int first = (start * parts + count - 1) / count, last = (end * parts - 1) / count;
        if (last > first)
            divide(cpus + start, end - start, level + 1, last - first + 1, shares + first);
        else
            for (int i = start; i < end; i++)
                CPU_SET(cpus[i].domains[AM__CPU_LEVELS - 1], &shares[last]);
    }
}

void am__divide_locations(struct am__cpu_location *cpus, int count, int parts, cpu_set_t *shares)
{
    qsort(cpus, (size_t)count, sizeof *cpus, compare_locations);
    memset(shares, 0, (size_t)parts * sizeof *shares);
    divide(cpus, count, 0, parts, shares);
}

bool am__divide_cpus(int parts, cpu_set_t *shares)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || parts > CPU_COUNT(&allowed))
        return false;
    struct am__cpu_location cpus[CPU_SETSIZE];
    int count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[count++] = locate(cpu);
    am__divide_locations(cpus, count, parts, shares);
    return true;
}
