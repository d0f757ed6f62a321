/* The CPUs that this process may use, their caches, and how to divide them among ranks. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

struct am__cpus {
    cpu_set_t allowed; /* the calling thread's affinity */
    int quota;         /* whole CPUs that the cgroup grants, rounded up; INT_MAX if unlimited */
};

void am__cpus_read(struct am__cpus *cpus);
void am__process_cpus_read(struct am__cpus *cpus); /* with the first thread's affinity */

/* Widens `cpus` to what two ranks may use between them. */
void am__cpus_merge(struct am__cpus *cpus, const struct am__cpus *other);
int am__cpus_count(const struct am__cpus *cpus);

/* The NUMA node and the last-level cache that have all of a thread's CPUs, each named by its lowest
 * CPU; AM__NO_DOMAIN where those lie in several, and for a cache that the kernel does not list. */
struct am__domain {
    int node, cache;
};

enum { AM__NO_DOMAIN = -1 };

struct am__domain am__domain_of(const struct am__cpus *cpus);

/* The same, but with no cache in a virtual machine: a hypervisor shows its guest one cache, while
 * it runs the guest's CPUs on any cores. */
struct am__domain am__location_of(const struct am__cpus *cpus);

/* Bytes in one core's level 2 cache, and in the last level; typical values if they are unknown. */
size_t am__core_cache_bytes(void);
size_t am__last_cache_bytes(void);

/* Divides this thread's affinity mask into disjoint shares; false if it has too few CPUs. Shares
 * follow packages, NUMA nodes, caches and cores, and neighbouring shares lie close together. */
bool am__divide_cpus(int parts, cpu_set_t *shares);

/* The lowest CPU of its package, NUMA node, level 3 cache, level 2 cache and core; then itself. */
enum { AM__CPU_LEVELS = 6 };
struct am__cpu_location {
    int domains[AM__CPU_LEVELS];
};

/* The arithmetic of that, for at least as many CPUs as parts. It sorts them. */
void am__divide_locations(struct am__cpu_location *cpus, int count, int parts, cpu_set_t *shares);
