/* stored_forms write|print: makes a plan, a progress and three ranks' trace exports in the working
 * folder, or prints all that they hold. It uses only the release's public interface. */
#include <allmesh.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 3, LAYERS = 3, MOST_BYTES = 4096 };
static const char *const exports[RANKS] = {"export-0.bin", "export-1.bin", "export-2.bin"};

static void need(bool condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "stored_forms: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check(am_status status, const am_comm *comm)
{
    need(status == AM_OK, am_error(comm));
}

static void save(const char *name, const void *data, size_t bytes)
{
    FILE *file = fopen(name, "we");
    need(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0, name);
}

static size_t load(const char *name, char data[MOST_BYTES])
{
    FILE *file = fopen(name, "re");
    need(file, name);
    size_t bytes = fread(data, 1, MOST_BYTES, file);
    fclose(file);
    return bytes;
}

static void write_plan_and_progress(void)
{
    unsigned char stored[AM_PROGRESS_STORED_BYTES];
    am_plan plan;
    check(am_plan_init(5000000003, 2, 4 << 20, &plan), NULL);
    check(am_plan_store(&plan, stored), NULL);
    save("plan.bin", stored, AM_PLAN_STORED_BYTES);
    am_progress progress = {2100 * plan.chunk_elements, plan.elements, 2100, am_plan_chunks(&plan),
                            7 * plan.chunk_elements};
    check(am_progress_store(&progress, &plan, stored), NULL);
    save("progress.bin", stored, AM_PROGRESS_STORED_BYTES);
}

static void run_layer(am_comm *comm, int layer)
{
    int rank = am_rank(comm);
    float in[RANKS * LAYERS] = {0}, out[RANKS * LAYERS];
    check(am_layer_begin(comm, layer ? "block" : "embedding", 10 + layer, 100 + 7 * rank), comm);
    check(am_layer_note(comm, AM_VALUE_SHARED, "width", 768), comm);
    check(am_layer_note(comm, AM_VALUE_COUNTER, "misses", rank - layer), comm);
    check(am_layer_note(comm, AM_VALUE_FLAG, "cached", rank == 1), comm);
    if (rank == 2) {
        check(am_layer_note(comm, AM_VALUE_DEVICE_COUNTER, "launches", 5), comm);
        check(am_layer_note(comm, AM_VALUE_DEVICE_FLAG, "fused", 1), comm);
    }
    check(am_all_reduce(comm, in, out, RANKS, AM_F32, AM_SUM), comm);
    if (layer)
        check(am_all_to_all(comm, in, out, (size_t)layer, AM_F32), comm);
    check(am_layer_end(comm, 50 + rank), comm);
}

static am_status write_export(const am_place *place, void *context)
{
    (void)context;
    void *rows;
    size_t bytes;
    check(am_trace_start(place->tp, 0), place->tp);
    for (int layer = 0; layer < LAYERS; layer++)
        run_layer(place->tp, layer);
    check(am_trace_export(place->tp, &rows, &bytes), place->tp);
    save(exports[place->rank], rows, bytes);
    free(rows);
    return AM_OK;
}

static void write_exports(void)
{
    am_group *group;
    am_mesh mesh = {sizeof mesh, .tp = RANKS};
    am_group_config config = {sizeof config, &mesh, .workers = true};
    check(am_group_create(&config, &group), NULL);
    check(am_group_run(group, write_export, NULL), NULL);
    am_group_destroy(group);
}

#define PRINT(record, field) printf(" " #field "=%.15g", (double)(record)->field)

static void print_plan_and_progress(void)
{
    char stored[MOST_BYTES];
    am_plan plan;
    am_progress progress;
    check(am_plan_load(stored, load("plan.bin", stored), &plan), NULL);
    check(am_progress_load(stored, load("progress.bin", stored), &plan, &progress), NULL);
    printf("plan: %zu elements of %zu bytes, %zu in a chunk\n", plan.elements, plan.width,
           plan.chunk_elements);
    printf("progress: %zu of %zu elements, %zu of %zu chunks, %zu restored\n", progress.elements,
           progress.total_elements, progress.chunks, progress.total_chunks, progress.restored);
}

static void print_values(const am_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf(" %s(%d)=%" PRId64, values[i].name, (int)values[i].kind, values[i].value);
}

static void print_row(const am_trace_row *row)
{
    PRINT(row, items_in), PRINT(row, items_out);
    PRINT(row, rows_received), PRINT(row, chunks_received);
    PRINT(row, rows_sent_outside), PRINT(row, bytes_sent_outside);
    PRINT(row, seconds), PRINT(row, waiting_seconds);
    print_values(row->counters, row->counter_count);
    print_values(row->device_counters, row->device_counter_count);
}

static void print_layer(const am_trace *trace, size_t index)
{
    const am_trace_layer *layer = am_trace_get_layer(trace, index);
    printf("\nlayer %s:", layer->name);
    PRINT(layer, index), PRINT(layer, order), PRINT(layer, collectives), PRINT(layer, exchanges);
    PRINT(layer, remote), PRINT(layer, imbalance);
    print_values(layer->shared, layer->shared_count);
    for (int pair = 0; pair < RANKS * RANKS; pair++)
        printf(" %" PRIu64 "/%" PRIu64, layer->rows_sent[pair], layer->bytes_sent[pair]);
    for (int rank = 0; rank < RANKS; rank++) {
        printf("\nrank %d:", rank);
        print_row(am_trace_get_row(trace, index, rank));
    }
}

static void print_exports(void)
{
    static char stored[RANKS][MOST_BYTES];
    const void *rows[RANKS];
    size_t bytes[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        rows[rank] = stored[rank];
        bytes[rank] = load(exports[rank], stored[rank]);
    }
    am_trace *trace;
    check(am_trace_assemble(rows, bytes, RANKS, &trace), NULL);
    const am_trace_summary *summary = am_trace_get_summary(trace);
    printf("trace:");
    PRINT(summary, ranks), PRINT(summary, layers), PRINT(summary, local_layers);
    PRINT(summary, remote_layers), PRINT(summary, dropped_layers), PRINT(summary, peak_items);
    PRINT(summary, rows_exchanged), PRINT(summary, collectives);
    for (size_t layer = 0; layer < summary->layers; layer++)
        print_layer(trace, layer);
    printf("\n");
    am_trace_destroy(trace);
}

int main(int argc, char **argv)
{
    need(argc == 2, "usage: stored_forms write|print");
    if (strcmp(argv[1], "write") == 0) {
        write_plan_and_progress();
        write_exports();
    } else {
        print_plan_and_progress();
        print_exports();
    }
    return EXIT_SUCCESS;
}
