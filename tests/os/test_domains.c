/* Finding the NUMA node and the last-level cache of a set of CPUs, in a made-up /sys. */
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "os/cpu.h"
#include "support/check.h"
#include "support/mounts.h"

#define CPU_FOLDER "/sys/devices/system/cpu"

enum { CORES = 16, NONE = AM__NO_DOMAIN };

/* Lists the domain of `width` cores that has the CPU. A core's second thread is CORES further. */
static void write_list(int cpu, const char *name, int width)
{
    char path[128], list[64];
    int first = cpu % CORES / width * width, last = first + width - 1;
    snprintf(path, sizeof path, CPU_FOLDER "/cpu%d/%s", cpu, name);
    for (char *slash = path + strlen(CPU_FOLDER); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    if (width == 1)
        snprintf(list, sizeof list, "%d,%d\n", first, first + CORES);
    else
        snprintf(list, sizeof list, "%d-%d,%d-%d\n", first, last, first + CORES, last + CORES);
    CHECK(write_file(path, list));
}

/* In cores; 0 leaves the lists out. */
static void describe_machine(int node, int level_3, int level_2)
{
    mount_private(CPU_FOLDER, "size=8m");
    for (int cpu = 0; cpu < 2 * CORES; cpu++) {
        if (node)
            write_list(cpu, cpu % CORES < node ? "node0/cpulist" : "node1/cpulist", node);
        if (level_3)
            write_list(cpu, "cache/index3/shared_cpu_list", level_3);
        if (level_2)
            write_list(cpu, "cache/index2/shared_cpu_list", level_2);
    }
}

static struct am__cpus cpus_in(uint32_t mask)
{
    struct am__cpus cpus = {0};
    for (int cpu = 0; cpu < 2 * CORES; cpu++)
        if (mask >> cpu & 1)
            CPU_SET(cpu, &cpus.allowed);
    return cpus;
}

static void check_domain(uint32_t mask, int node, int cache)
{
    describe("CPUs %#x", mask);
    struct am__cpus cpus = cpus_in(mask);
    CHECK_EQUAL(am__domain_of(&cpus).node, node);
    CHECK_EQUAL(am__domain_of(&cpus).cache, cache);
}

static void two_nodes_of_two_caches(void **state)
{
    (void)state;
    describe_machine(8, 4, 1);
    check_domain(0x00000002, 0, 0);
    check_domain(0x00F000F0, 0, 4);
    check_domain(0x20000000, 8, 12);
    check_domain(0x00001800, 8, NONE);
    check_domain(0x00000180, NONE, NONE);
    check_domain(0xFFFFFFFF, NONE, NONE);
    CHECK(umount(CPU_FOLDER) == 0);
}

static void one_cache_for_two_nodes(void **state)
{
    (void)state;
    describe_machine(8, 16, 1);
    check_domain(0x00000100, 8, 0);
    check_domain(0x00000180, NONE, 0);
    CHECK(umount(CPU_FOLDER) == 0);
}

static void level_2_is_the_last(void **state)
{
    (void)state;
    describe_machine(16, 0, 1);
    check_domain(0x00080008, 0, 3);
    check_domain(0x00000003, 0, NONE);
    CHECK(umount(CPU_FOLDER) == 0);
}

static void nothing_is_listed(void **state)
{
    (void)state;
    describe_machine(0, 0, 0);
    check_domain(0x00000003, 0, NONE);
    CHECK(umount(CPU_FOLDER) == 0);
}

static bool kernel_reports_a_hypervisor(void)
{
    FILE *file = fopen("/proc/cpuinfo", "r");
    CHECK(file);
    bool found = false;
    for (char word[64]; !found && fscanf(file, "%63s", word) == 1;)
        found = strcmp(word, "hypervisor") == 0;
    fclose(file);
    return found;
}

static void a_hypervisor_is_not_believed_about_caches(void **state)
{
    (void)state;
#ifndef __x86_64__
    skip_because("only x86-64 tells of a hypervisor");
#endif
    describe_machine(8, 4, 1);
    struct am__cpus cpus = cpus_in(0x3000);
    CHECK_EQUAL(am__location_of(&cpus).node, 8);
    CHECK_EQUAL(am__location_of(&cpus).cache, kernel_reports_a_hypervisor() ? NONE : 12);
    CHECK(umount(CPU_FOLDER) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_nodes_of_two_caches),
        cmocka_unit_test(one_cache_for_two_nodes),
        cmocka_unit_test(level_2_is_the_last),
        cmocka_unit_test(nothing_is_listed),
        cmocka_unit_test(a_hypervisor_is_not_believed_about_caches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
