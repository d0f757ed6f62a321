#include "measure/report.h"

#include <stdio.h>

#include "console.h"

static void print_heading(const struct bench_options *options, const struct backend *backend)
{
    printf("# %s %s, %d %s", backend->name, options->collective->name, backend->ranks,
           options->threads ? "thread" : "process");
    if (backend->ranks > 1)
        printf(options->threads ? "s" : "es");
    if (options->collective->kind != AM_BARRIER)
        printf(", %s", am_dtype_name(options->dtype));
    if (options->op)
        printf(" %s", am_op_name(options->op));
    if (options->inner)
        printf(", runs of %zu bytes", options->inner);
    if (options->chunk)
        printf(", chunks of %zu bytes", options->chunk);
    if (options->via)
        printf(", via %s", via_name(options->via));
    printf("%s%s%s%s\n", options->progress_thread ? ", progress thread" : "",
           options->alloc ? ", am_alloc" : "", options->in_place ? ", in place" : "",
           options->end_to_end ? ", end to end" : "");
    printf("#%11s %12s %12s %12s  %s\n", "bytes", "time (us)", "algbw (GB/s)", "busbw (GB/s)",
           "algorithm");
    flush_output();
}

void report_begin(struct report *report)
{
    if (report->options->json)
        report->rows = allocated(json_array());
    else
        print_heading(report->options, report->backend);
}

void report_add(struct report *report, const struct result *result)
{
    double microseconds = result->seconds * 1e6;
    double algbw = (double)result->bytes / result->seconds / 1e9;
    double busbw = algbw * bus_factor(report->options->collective, report->backend->ranks);
    if (!report->options->json) {
        printf("%12zu %12.3f %12.3f %12.3f  %s\n", result->bytes, microseconds, algbw, busbw,
               result->algorithm ? result->algorithm : "-");
        flush_output();
        return;
    }
    json_t *row = json_pack("{sI sf sf sf ss? sI si}", "bytes", (json_int_t)result->bytes,
                            "time_us", microseconds, "algbw_gb_s", algbw, "busbw_gb_s", busbw,
                            "algorithm", result->algorithm, "calls_per_batch",
                            (json_int_t)result->calls, "batches", result->batches);
    json_array_append_new(report->rows, allocated(row));
}

void report_end(struct report *report)
{
    const struct bench_options *options = report->options;
    if (!options->json) {
        puts("# results verified");
        flush_output();
        return;
    }
    print_json(json_pack("{ss ss si ss ss? sb sb sb sb sI sI ss sb so}", "library",
                         report->backend->name, "collective", options->collective->name, "ranks",
                         report->backend->ranks, "type", am_dtype_name(options->dtype), "op",
                         options->op ? am_op_name(options->op) : NULL, "threads", options->threads,
                         "alloc", options->alloc, "in_place", options->in_place, "end_to_end",
                         options->end_to_end, "inner", (json_int_t)options->inner, "chunk",
                         (json_int_t)options->chunk, "via", via_name(options->via),
                         "progress_thread", options->progress_thread, "results", report->rows));
}
