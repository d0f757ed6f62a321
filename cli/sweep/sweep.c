#include "sweep/sweep.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "console.h"
#include "measure/measure.h"
#include "sweep/machine.h"
#include "sweep/table.h"

/* An algorithm that declines a call of this size declines all larger ones, and asking it again
 * would cost a whole call each time. */
enum { LARGE_BYTES = 1 << 20 };

struct sweep {
    struct bench_options options; /* for the collective at hand */
    const struct choice *choices;
    int count;
    bool reports;
    struct table table;
    size_t most_bytes;
    size_t *declined;     /* by choice: the large size that it did not run, or 0 */
    struct trial *trials; /* with room for every choice */
};

static int ranks_on_own_machine(const struct backend *backend)
{
    char own[HOST_NAME_MAX + 1] = "";
    char(*names)[sizeof own] = allocated(calloc((size_t)backend->ranks, sizeof own));
    gethostname(own, sizeof own - 1);
    backend->run(backend->context,
                 &(struct call){AM_ALL_GATHER, own, names, sizeof own, .dtype = AM_U8});
    int count = 0;
    for (int rank = 0; rank < backend->ranks; rank++)
        count += strcmp(names[rank], own) == 0;
    free(names);
    return count;
}

/* The size at which two buffers for each rank take a quarter of some machine's memory. */
static size_t most_bytes(const struct backend *backend)
{
    double own = (double)memory_bytes() / 4 / 2 / ranks_on_own_machine(backend);
    return (size_t)-largest_of_ranks(backend, -own);
}

/* Makes one call to find out. */
static bool runs(struct workload *work, const struct choice *choice)
{
    const struct backend *backend = work->backend = &choice->backend;
    workload_produce(work);
    workload_call(work);
    bool ran_another = strcmp(backend->algorithm(backend->context), choice->name) != 0;
    return largest_of_ranks(backend, ran_another) == 0;
}

static void compare_choices(struct sweep *sweep, struct workload *work)
{
    int count = 0;
    sweep->trials[count++].backend = &sweep->choices[0].backend;
    for (int i = 1; i < sweep->count; i++) {
        if (sweep->declined[i] && sweep->declined[i] <= work->bytes)
            continue;
        if (runs(work, &sweep->choices[i]))
            sweep->trials[count++].backend = &sweep->choices[i].backend;
        else if (work->bytes >= LARGE_BYTES)
            sweep->declined[i] = work->bytes;
    }
    measure_trials(&sweep->options, work, sweep->trials, count);
    if (sweep->reports)
        table_add(&sweep->table, sweep->options.collective, sweep->trials, count);
}

static void sweep_collective(struct sweep *sweep, const struct bench_options *given,
                             const struct collective *collective)
{
    struct bench_options *options = &sweep->options;
    *options = *given;
    options->collective = collective;
    if (collective->source != FROM_REDUCTION)
        options->op = 0;
    if (collective->kind == AM_BARRIER)
        options->sizes = (struct sizes){.count = 1};
    memset(sweep->declined, 0, (size_t)sweep->count * sizeof *sweep->declined);

    size_t previous = SIZE_MAX;
    for (int i = 0; i < options->sizes.count; i++) {
        if (options->sizes.bytes[i] > sweep->most_bytes)
            continue;
        struct workload work;
        workload_open(&work, options, &sweep->choices[0].backend, options->sizes.bytes[i]);
        if (work.bytes != previous) /* on many ranks, small sizes round up to the same */
            compare_choices(sweep, &work);
        previous = work.bytes;
        workload_close(&work);
    }
}

void sweep(const struct bench_options *options, am_comm *comm, const struct choice *choices,
           int count)
{
    struct sweep sweep = {
        .choices = choices,
        .count = count,
        .reports = am_rank(comm) == ROOT,
        .most_bytes = most_bytes(&choices[0].backend),
        .declined = allocated(calloc((size_t)count, sizeof *sweep.declined)),
        .trials = allocated(calloc((size_t)count, sizeof *sweep.trials)),
    };
    if (sweep.reports)
        table_begin(&sweep.table, options, comm, sweep.most_bytes);
    wake_cpus(options, &choices[0].backend);
    const struct collective *each;
    for (size_t i = 0; (each = collective_at(i)); i++)
        if (options->every_collective ? each->kind != AM_SEND : each == options->collective)
            sweep_collective(&sweep, options, each);
    if (sweep.reports)
        table_end(&sweep.table);
    free(sweep.declined);
    free(sweep.trials);
}
