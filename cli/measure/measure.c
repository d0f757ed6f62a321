/* The input is rewritten before every call: left unchanged, it would sit in its readers' caches
 * and flatter any library. A size's figure is the median, over batches, of the slowest rank. */
#include "measure/measure.h"

#include <math.h>
#include <stdlib.h>

#include "clock.h"
#include "console.h"

enum {
    /* Below this a call is too short to time alone, and the rewrite is timed with it. */
    TIMED_ALONE_BYTES = 32 * 1024,
    MIN_BATCHES = 5,
    MAX_BATCHES = 25,
};

static void barrier(const struct backend *backend)
{
    backend->run(backend->context, &(struct call){.kind = AM_BARRIER});
}

double largest_of_ranks(const struct backend *backend, double own)
{
    double largest;
    struct call call = {AM_ALL_REDUCE, &own, &largest, 1, AM_F64, .op = AM_MAX};
    backend->run(backend->context, &call);
    return largest;
}

static double time_together(struct workload *work, long calls, bool consume)
{
    barrier(work->backend);
    double start = seconds_now();
    for (long i = 0; i < calls; i++) {
        workload_produce(work);
        workload_call(work);
        if (consume)
            workload_consume(work);
    }
    return seconds_now() - start;
}

static double time_calls_alone(struct workload *work, long calls)
{
    double seconds = 0;
    for (long i = 0; i < calls; i++) {
        workload_produce(work);
        barrier(work->backend);
        double start = seconds_now();
        workload_call(work);
        seconds += seconds_now() - start;
    }
    return seconds;
}

/* Returns the slowest rank's seconds for the batch, and notes the algorithm in the result. */
static double run_batch(const struct bench_options *options, struct workload *work,
                        struct result *result)
{
    const struct backend *backend = work->backend;
    double own_seconds = options->end_to_end || work->vectors * work->bytes < TIMED_ALONE_BYTES
                             ? time_together(work, result->calls, options->end_to_end)
                             : time_calls_alone(work, result->calls);
    if (backend->algorithm)
        result->algorithm = backend->algorithm(backend->context);
    /* Agree first: on a shared CPU, checking would delay a rank that is still being timed. */
    double seconds = largest_of_ranks(backend, own_seconds);
    workload_consume(work);
    return seconds;
}

/* Warms up while it finds a batch length. Two long batches in a row are needed, since the first
 * call or a preemption can make one long. */
static void size_batches(const struct bench_options *options, struct workload *work,
                         struct result *result)
{
    double seconds = 0;
    result->calls = 1;
    for (int long_batches = 0; long_batches < 2;) {
        seconds = run_batch(options, work, result);
        long_batches = seconds >= options->seconds / MAX_BATCHES ? long_batches + 1 : 0;
        if (!long_batches)
            result->calls *= 2;
    }
    result->batches = (int)fmin(fmax(options->seconds / seconds, MIN_BATCHES), MAX_BATCHES);
}

static double median(double *values, int count)
{
    sort_doubles(values, (size_t)count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* A time is that of one message: half of a round trip, or its share of those posted together. */
static int messages_in_turn(const struct collective *collective)
{
    if (collective->kind != AM_SEND)
        return 1;
    return collective->posted ? collective->posted : 2;
}

void measure_trials(const struct bench_options *options, struct workload *work,
                    struct trial *trials, int count)
{
    double(*seconds)[MAX_BATCHES] = allocated(calloc((size_t)count, sizeof *seconds));
    for (int i = 0; i < count; i++) {
        work->backend = trials[i].backend;
        trials[i].result = (struct result){.bytes = work->bytes};
        size_batches(options, work, &trials[i].result);
    }
    for (int batch = 0; batch < MAX_BATCHES; batch++)
        for (int i = 0; i < count; i++) {
            work->backend = trials[i].backend;
            if (batch < trials[i].result.batches)
                seconds[i][batch] = run_batch(options, work, &trials[i].result);
        }
    for (int i = 0; i < count; i++) {
        struct result *result = &trials[i].result;
        result->seconds = median(seconds[i], result->batches) / (double)result->calls /
                          messages_in_turn(options->collective);
    }
    free(seconds);
    barrier(work->backend); /* so that nothing is reported until every rank has checked */
}

static struct result measure_size(const struct bench_options *options,
                                  const struct backend *backend, size_t bytes)
{
    struct workload work;
    struct trial trial = {.backend = backend};
    workload_open(&work, options, backend, bytes);
    measure_trials(options, &work, &trial, 1);
    workload_close(&work);
    return trial.result;
}

/* A hypervisor may wake two idle CPUs on one core, and takes some time to move them apart. */
void wake_cpus(const struct bench_options *options, const struct backend *backend)
{
    double start = seconds_now();
    while (largest_of_ranks(backend, seconds_now() - start) < fmin(10 * options->seconds, 0.25))
        continue;
}

void measure(const struct bench_options *options, const struct backend *backend)
{
    check_rank_count(options, backend->ranks);
    bool reports = backend->rank == ROOT;
    struct report report = {.options = options, .backend = backend};
    if (reports)
        report_begin(&report);
    wake_cpus(options, backend);
    for (int i = 0; i < options->sizes.count; i++) {
        struct result result = measure_size(options, backend, options->sizes.bytes[i]);
        if (reports)
            report_add(&report, &result);
    }
    if (reports)
        report_end(&report);
}
