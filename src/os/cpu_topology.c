/* What the host is, and how its CPUs lie. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "os/cpu.h"
#include "util/parse.h"

void am__processor_name(char *name, size_t room)
{
    /* On aarch64 the kernel tells no model, so the architecture stands in. */
    struct utsname system;
    uname(&system);
    snprintf(name, room, "%s", system.machine);
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        const char *colon = strchr(line, ':');
        if (colon && strncmp(line, "model name", strlen("model name")) == 0) {
            size_t length;
            const char *model = am__trim(colon + 1, &length);
            snprintf(name, room, "%.*s", (int)length, model);
            break;
        }
    }
    fclose(file);
}

/* Sorts by package, then by core, with the CPU's number in the lowest bits. */
static long position_of(int cpu)
{
    char folder[64];
    long package[2], first_sibling[2];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", cpu);
    am__read_numbers(folder, "physical_package_id", package);
    am__read_numbers(folder, "thread_siblings_list", first_sibling);
    return ((package[0] > 0 ? package[0] : 0) * CPU_SETSIZE + first_sibling[0]) * CPU_SETSIZE + cpu;
}

static int compare_positions(const void *one, const void *other)
{
    return (*(const long *)one > *(const long *)other) -
           (*(const long *)one < *(const long *)other);
}

bool am__divide_cpus(int parts, cpu_set_t *shares)
{
    struct am__cpus cpus;
    am__cpus_read(&cpus);
    if (parts > am__cpus_count(&cpus))
        return false;
    long positions[CPU_SETSIZE];
    int count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus.allowed))
            positions[count++] = position_of(cpu);
    qsort(positions, (size_t)count, sizeof *positions, compare_positions);
    memset(shares, 0, (size_t)parts * sizeof *shares);
    for (int i = 0; i < count; i++)
        CPU_SET(positions[i] % CPU_SETSIZE, &shares[i * parts / count]);
    return true;
}
