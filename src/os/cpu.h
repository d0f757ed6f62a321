/* The CPUs and caches that this process may use. */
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

/* Bytes in one core's level 2 cache, and in the last level; typical values if they are unknown. */
size_t am__core_cache_bytes(void);
size_t am__last_cache_bytes(void);

/* Whether another core's cache may be as far away as memory. A virtual machine does not tell. */
bool am__has_chiplets(void);

void am__processor_name(char *name, size_t room);

/* Gives each part neighbouring CPUs of this thread's, by package and core; false if too few. */
bool am__divide_cpus(int parts, cpu_set_t *shares);

/* Up to two numbers from the start of a file; what is missing or is a word reads as 0. */
void am__read_numbers(const char *folder, const char *name, long numbers[2]);
