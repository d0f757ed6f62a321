/* allmesh report: what a trace says about who is slow, where and why. */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>

#include "commands.h"
#include "console.h"
#include "report/blame.h"
#include "report/summary.h"

static const char help[] =
    "Usage: allmesh report [OPTION]... FILE...\n"
    "Summarises the trace that a job left with ALLMESH_TRACE=FILE. The parts that ranks\n"
    "saved beside it after a failure, FILE.rankN, are merged in.\n\n"
    "      --top N      how many of the costliest layers to list (default 10)\n"
    "      --json       print one JSON object\n"
    "      --html OUT   also write a page with timelines, traffic and imbalance\n"
    "  -h, --help       show this\n";

static const struct option options[] = {
    {"top", required_argument, NULL, 'T'},
    {"json", no_argument, NULL, 'J'},
    {"html", required_argument, NULL, 'H'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

enum { LAYERS_ON_PAGE = 400 };

int report_command(int argc, char **argv)
{
    const char *page = NULL;
    bool as_json = false;
    int top = 10;
    for (int option; (option = next_option(argc, argv, "h", options, help)) != -1;) {
        as_json |= option == 'J';
        page = option == 'H' ? optarg : page;
        top = option == 'T' ? parse_integer("--top", optarg, 0, INT_MAX) : top;
    }
    if (optind == argc)
        die(EXIT_USAGE, "report needs a trace: allmesh report FILE");
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error like a full disk */

    struct records records = load_records(argv + optind, argc - optind, page);
    int slowest = assign_blame(&records);
    struct layer_totals totals = sum_layers(&records, slowest);
    if (page) {
        json_t *fuller = summarise(&records, &totals, slowest, LAYERS_ON_PAGE);
        write_page(page, fuller, &records);
        json_decref(fuller);
    }
    json_t *summary = summarise(&records, &totals, slowest, (size_t)top);
    if (as_json)
        print_json(json_incref(summary));
    else
        print_summary(summary);
    json_decref(summary);
    free(totals.costs);
    free_records(&records);
    return EXIT_SUCCESS;
}
