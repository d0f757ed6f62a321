#include "sweep/machine.h"

#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "console.h"

size_t memory_bytes(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

/* The first data cache of each level stands for the others. */
static json_t *describe_caches(hwloc_topology_t topology)
{
    static const hwloc_obj_type_t types[] = {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE,
                                             HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L4CACHE};
    json_t *caches = json_array();
    for (size_t i = 0; i < COUNT(types); i++) {
        hwloc_obj_t cache = hwloc_get_obj_by_type(topology, types[i], 0);
        if (!cache)
            continue;
        json_array_append_new(caches, json_pack("{si si sI si}", "level", (int)i + 1, "count",
                                                hwloc_get_nbobjs_by_type(topology, types[i]),
                                                "bytes", (json_int_t)cache->attr->cache.size,
                                                "cpus", hwloc_bitmap_weight(cache->cpuset)));
    }
    return caches;
}

static void add_count(json_t *machine, const char *name, hwloc_topology_t topology,
                      hwloc_obj_type_t type)
{
    json_object_set_new(machine, name, json_integer(hwloc_get_nbobjs_by_type(topology, type)));
}

json_t *describe_machine(void)
{
    hwloc_topology_t topology;
    struct utsname system;
    if (hwloc_topology_init(&topology) != 0 || hwloc_topology_load(topology) != 0 ||
        uname(&system) != 0)
        die(EXIT_FAILURE, "cannot read the machine's topology: %s", strerror(errno));
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;

    json_t *machine =
        allocated(json_pack("{ss ss ss sI so}", "processor", model ? model : "unknown",
                            "architecture", system.machine, "linux", system.release, "memory_bytes",
                            (json_int_t)memory_bytes(), "caches", describe_caches(topology)));
    add_count(machine, "packages", topology, HWLOC_OBJ_PACKAGE);
    add_count(machine, "numa_nodes", topology, HWLOC_OBJ_NUMANODE);
    add_count(machine, "cores", topology, HWLOC_OBJ_CORE);
    add_count(machine, "cpus", topology, HWLOC_OBJ_PU);
    hwloc_topology_destroy(topology);
    return machine;
}
