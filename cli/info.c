#include <allmesh.h>
#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "console.h"
#include "launch/affinity.h"

static const char help[] = "Usage: allmesh info [OPTION]...\n"
                           "Shows this build, and the part of the machine that it may use.\n\n"
                           "  -n, --ranks N   also show the CPUs that run would bind N ranks to\n"
                           "      --json      print one JSON object\n"
                           "  -h, --help      show this\n";

static const struct option options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"json", no_argument, NULL, 'J'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static json_t *link_names(void)
{
    json_t *names = json_array();
    for (const char *name = am_links(); *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");
        json_array_append_new(names, json_stringn(name, length));
        name += length;
    }
    return names;
}

/* The library is linked into this program, so it looks for the module in the same places. */
static json_t *encryption_names(void)
{
    return dlopen("liballmesh_tls.so", RTLD_NOW) ? json_pack("[s]", "tls") : json_array();
}

static json_t *cpu_list(hwloc_const_cpuset_t cpus)
{
    char *text = NULL;
    hwloc_bitmap_list_asprintf(&text, cpus);
    json_t *list = json_string(allocated(text));
    free(text);
    return list;
}

/* Cut down to this process's affinity mask. */
static hwloc_topology_t load_own_topology(void)
{
    hwloc_topology_t topology;
    hwloc_cpuset_t mask = allocated(hwloc_bitmap_alloc());
    if (hwloc_topology_init(&topology) != 0 || hwloc_topology_load(topology) != 0 ||
        hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) != 0 ||
        hwloc_topology_restrict(topology, mask, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) != 0)
        die(EXIT_FAILURE, "cannot read the machine's topology: %s", strerror(errno));
    hwloc_bitmap_free(mask);
    return topology;
}

static json_t *binding(int ranks)
{
    struct cpu_shares shares = divide_cpus(ranks);
    hwloc_cpuset_t cpus = allocated(hwloc_bitmap_alloc());
    json_t *lists = json_array();
    for (int rank = 0; rank < shares.count; rank++) {
        hwloc_cpuset_from_glibc_sched_affinity(NULL, cpus, &shares.sets[rank], sizeof *shares.sets);
        json_array_append_new(lists, cpu_list(cpus));
    }
    hwloc_bitmap_free(cpus);
    free(shares.sets);
    return lists;
}

static json_t *collect_info(int ranks)
{
    hwloc_topology_t topology = load_own_topology();
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;

    json_t *info = json_object();
    json_object_set_new(info, "version", json_string(am_version()));
    json_object_set_new(info, "kernels", json_string(am_kernels()));
    json_object_set_new(info, "links", link_names());
    json_object_set_new(info, "encryption", encryption_names());
    json_object_set_new(info, "processor", json_string(model ? model : "unknown"));
    json_object_set_new(info, "cpus", cpu_list(hwloc_topology_get_topology_cpuset(topology)));
    json_object_set_new(info, "usable_cpus", json_integer(am_usable_cpus()));
    json_object_set_new(info, "cores",
                        json_integer(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE)));
    json_object_set_new(info, "numa_nodes",
                        json_integer(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE)));
    if (ranks)
        json_object_set_new(info, "binding", binding(ranks));
    hwloc_topology_destroy(topology);
    return info;
}

static void print_entry(const char *name, const json_t *value)
{
    printf("%-12s", name);
    if (json_is_integer(value))
        printf(" %" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_string(value))
        printf(" %s", json_string_value(value));
    else if (json_array_size(value) == 0)
        printf(" none");
    for (size_t i = 0; i < json_array_size(value); i++)
        printf(" %s", json_string_value(json_array_get(value, i)));
    putchar('\n');
}

static void print_text(json_t *info)
{
    for (void *at = json_object_iter(info); at; at = json_object_iter_next(info, at))
        print_entry(json_object_iter_key(at), json_object_iter_value(at));
    flush_output();
    json_decref(info);
}

int info_command(int argc, char **argv)
{
    int ranks = 0;
    void (*print)(json_t *) = print_text;
    for (int option; (option = next_option(argc, argv, "n:h", options, help)) != -1;) {
        if (option == 'n')
            ranks = parse_ranks(optarg);
        else if (option == 'J')
            print = print_json;
    }
    refuse_operands(argc, argv);
    print(collect_info(ranks));
    return EXIT_SUCCESS;
}
