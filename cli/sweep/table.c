#include "sweep/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "sweep/machine.h"
#include "units.h"

/* A smaller gain over the automatic choice is taken for noise. */
static const double least_gain = 1.1;

/* How many of the other ranks this one reaches over each link. */
static json_t *count_peers(const am_comm *comm)
{
    json_t *counts = json_object();
    for (int peer = 0; peer < am_size(comm); peer++) {
        const char *link = am_comm_link(comm, peer);
        json_int_t count = json_integer_value(json_object_get(counts, link));
        if (peer != am_rank(comm))
            json_object_set_new(counts, link, json_integer(count + 1));
    }
    return counts;
}

static json_t *sizes_above(const struct sizes *sizes, size_t most_bytes)
{
    json_t *list = json_array();
    for (int i = 0; i < sizes->count; i++)
        if (sizes->bytes[i] > most_bytes)
            json_array_append_new(list, json_integer((json_int_t)sizes->bytes[i]));
    return list;
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_machine(const json_t *machine)
{
    printf("# %s, %s, Linux %s\n", text_of(machine, "processor"), text_of(machine, "architecture"),
           text_of(machine, "linux"));
    printf("# packages %lld, NUMA nodes %lld, cores %lld, CPUs %lld, memory %s\n",
           number_of(machine, "packages"), number_of(machine, "numa_nodes"),
           number_of(machine, "cores"), number_of(machine, "cpus"),
           bytes_text((double)number_of(machine, "memory_bytes")).text);
    const json_t *caches = json_object_get(machine, "caches");
    for (size_t i = 0; i < json_array_size(caches); i++) {
        const json_t *cache = json_array_get(caches, i);
        long long cpus = number_of(cache, "cpus");
        printf("# L%lld caches: %lld x %s, each for %lld CPU%s\n", number_of(cache, "level"),
               number_of(cache, "count"), bytes_text((double)number_of(cache, "bytes")).text, cpus,
               cpus == 1 ? "" : "s");
    }
}

static void print_job(const struct table *table)
{
    const struct bench_options *options = table->options;
    printf("# ranks %d", table->ranks);
    json_t *peers = json_object_get(table->whole, "peers_by_link");
    for (void *at = json_object_iter(peers); at; at = json_object_iter_next(peers, at))
        printf(", peers over %s %lld", json_object_iter_key(at),
               number_of(peers, json_object_iter_key(at)));
    if (text_of(table->whole, "domain_ranks"))
        printf(", ALLMESH_DOMAIN_RANKS=%s", text_of(table->whole, "domain_ranks"));
    printf("; %s%s%s%s%s\n", am_dtype_name(options->dtype), options->op ? " " : "",
           options->op ? am_op_name(options->op) : "", options->in_place ? ", in place" : "",
           options->end_to_end ? ", end to end" : "");
    const json_t *left_out = json_object_get(table->whole, "sizes_left_out");
    for (size_t i = 0; i < json_array_size(left_out); i++)
        printf("# left out, as the buffers would take over a quarter of the memory: %s\n",
               bytes_text(json_number_value(json_array_get(left_out, i))).text);
}

void table_begin(struct table *table, const struct bench_options *options, const am_comm *comm,
                 size_t most_bytes)
{
    *table = (struct table){.options = options, .ranks = am_size(comm)};
    table->whole = allocated(json_pack(
        "{ss ss so si so ss? ss ss? sb sb so s[]}", "version", am_version(), "kernels",
        am_kernels(), "machine", describe_machine(), "ranks", table->ranks, "peers_by_link",
        count_peers(comm), "domain_ranks", getenv("ALLMESH_DOMAIN_RANKS"), "type",
        am_dtype_name(options->dtype), "op", options->op ? am_op_name(options->op) : NULL,
        "in_place", options->in_place, "end_to_end", options->end_to_end, "sizes_left_out",
        sizes_above(&options->sizes, most_bytes), "results"));
    if (options->json)
        return;
    printf("# allmesh %s, %s kernels\n", am_version(), am_kernels());
    print_machine(json_object_get(table->whole, "machine"));
    print_job(table);
    printf("# %-12s %10s  %-6s  %-12s %12s %12s %8s\n", "collective", "bytes", "choice",
           "algorithm", "time (us)", "busbw (GB/s)", "speedup");
    flush_output();
}

/* Returns whether the row beats the automatic choice. Forcing the algorithm that it chose cannot.
 */
static bool add_row(struct table *table, const struct collective *collective,
                    const struct result *result, const struct result *automatic)
{
    double microseconds = result->seconds * 1e6, speedup = automatic->seconds / result->seconds;
    double busbw =
        (double)result->bytes / result->seconds / 1e9 * bus_factor(collective, table->ranks);
    bool forced = result != automatic;
    bool beats = speedup > least_gain && strcmp(result->algorithm, automatic->algorithm) != 0;
    if (!table->options->json) {
        printf("%-14s %10zu  %-6s  %-12s %12.3f %12.3f %8.2f%s\n", collective->name, result->bytes,
               forced ? "forced" : "auto", result->algorithm, microseconds, busbw, speedup,
               beats ? "  beats auto" : "");
        return beats;
    }
    json_t *row = json_pack("{ss sI sb ss sf sf sf sb}", "collective", collective->name, "bytes",
                            (json_int_t)result->bytes, "forced", forced, "algorithm",
                            result->algorithm, "time_us", microseconds, "busbw_gb_s", busbw,
                            "speedup", speedup, "beats_auto", beats);
    json_array_append_new(json_object_get(table->whole, "results"), allocated(row));
    return beats;
}

void table_add(struct table *table, const struct collective *collective, const struct trial *trials,
               int count)
{
    bool loses = false;
    for (int i = 0; i < count; i++)
        loses |= add_row(table, collective, &trials[i].result, &trials[0].result);
    table->cases++;
    table->losses += loses;
    flush_output();
}

void table_end(struct table *table)
{
    if (table->options->json) {
        print_json(table->whole);
        return;
    }
    printf("# the automatic choice loses in %d of %d cases\n# results verified\n", table->losses,
           table->cases);
    flush_output();
    json_decref(table->whole);
}
