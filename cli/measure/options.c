#include "measure/options.h"

#include "console.h"

static const char help[] =
    "Usage: allmesh bench [OPTION]... [COLLECTIVE]\n"
    "Times a collective and verifies its results. COLLECTIVE is all_reduce (default), reduce,\n"
    "all_gather, gather, reduce_scatter, scatter, all_to_all, broadcast, barrier, or one of these\n"
    "tests of messages: ping_pong, halo or message_rate.\n\n"
    "  -n, --ranks N      start N ranks; without this, join the job that started the program\n"
    "      --threads      make those ranks threads, not processes\n"
    "      --bind WHAT    cores (default) or none, as in allmesh run\n"
    "  -s, --sizes LIST   the whole vector's bytes, such as 4MiB, or 8,1K, or the range 8..64M\n"
    "                     (default 8,1K,16K,256K,4M,64M)\n"
    "  -f, --factor N     from one size in a range to the next (default 2)\n"
    "  -d, --type TYPE    f32 (default), bf16, f16, i64, ...\n"
    "  -o, --op OP        sum (default), mean, max, ...\n"
    "      --algorithm A  force an algorithm, such as two-shot or ring, wherever it can run\n"
    "      --sweep        compare all algorithms, on every collective unless one is named; "
    "outside\n"
    "                     a job and without -n, start a rank for each usable CPU\n"
    "      --device KIND  cpu (default), or cuda: threads on GPUs, beside NCCL and a plain copy\n"
    "      --alloc        take the buffers from am_alloc\n"
    "      --via WAY      flat (default): such as am_all_reduce; run: am_run with a label;\n"
    "                     post: am_post and am_wait\n"
    "      --progress-thread  give each rank a progress thread\n"
    "      --in-place     use one buffer for input and output\n"
    "      --inner SIZE   all_gather along an inner dimension, in runs of SIZE bytes\n"
    "      --chunk SIZE   broadcast in chunks of SIZE bytes\n"
    "      --end-to-end   time writing the input, the call and reading the output together\n"
    "  -t, --time TIME    how long to measure each size (default 0.1s)\n"
    "      --json         print one JSON object\n"
    "  -h, --help         show this\n";

static const struct option long_options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"threads", no_argument, NULL, 'T'},
    {"bind", required_argument, NULL, 'B'},
    {"sizes", required_argument, NULL, 's'},
    {"factor", required_argument, NULL, 'f'},
    {"type", required_argument, NULL, 'd'},
    {"op", required_argument, NULL, 'o'},
    {"alloc", no_argument, NULL, 'A'},
    {"via", required_argument, NULL, 'V'},
    {"progress-thread", no_argument, NULL, 'P'},
    {"in-place", no_argument, NULL, 'I'},
    {"end-to-end", no_argument, NULL, 'E'},
    {"time", required_argument, NULL, 't'},
    {"json", no_argument, NULL, 'J'},
    {"inner", required_argument, NULL, 'N'},
    {"chunk", required_argument, NULL, 'C'},
    {"algorithm", required_argument, NULL, 'L'},
    {"sweep", no_argument, NULL, 'W'},
    {"device", required_argument, NULL, 'D'},
    {"join", no_argument, NULL, 'R'}, /* unlisted: given to the ranks that -n starts */
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char default_sizes[] = "8,1K,16K,256K,4M,64M";
/* Each buffer holds many messages. */
static const char message_rate_sizes[] = "8,1K,16K,256K";
/* Powers of two, and between them odd numbers of elements. */
static const char sweep_sizes[] =
    "8,60,256,1500,4K,12004,32K,100004,256K,750004,2M,6000004,16M,40000004,64M";

/* Options whose sizes are still text, since --factor may follow --sizes. */
struct draft {
    struct bench_options options;
    const char *sizes;
    int factor;
};

static void check_argument(am_status status)
{
    if (status != AM_OK)
        die(EXIT_USAGE, "%s", am_error(NULL));
}

static size_t parse_bytes(const char *option, const char *text)
{
    size_t bytes = parse_size(text);
    if (!bytes)
        die(EXIT_USAGE, "%s needs a size above 0", option);
    return bytes;
}

static bool parse_device(const char *text)
{
    if (!is_word(text, "cpu") && !is_word(text, "cuda"))
        die(EXIT_USAGE, "--device needs cpu or cuda, not \"%s\"", text);
    return is_word(text, "cuda");
}

const char *via_name(enum via via)
{
    return via == VIA_FLAT ? "flat" : via == VIA_RUN ? "run" : "post";
}

static enum via parse_via(const char *text)
{
    for (enum via via = VIA_FLAT; via <= VIA_POST; via++)
        if (is_word(text, via_name(via)))
            return via;
    die(EXIT_USAGE, "--via needs flat, run or post, not \"%s\"", text);
}

static void take_option(struct draft *draft, int option)
{
    struct bench_options *options = &draft->options;
    options->threads |= option == 'T';
    options->alloc |= option == 'A';
    options->in_place |= option == 'I';
    options->end_to_end |= option == 'E';
    options->progress_thread |= option == 'P';
    options->json |= option == 'J';
    options->sweep |= option == 'W';
    options->join |= option == 'R';
    if (option == 'n')
        options->ranks = parse_ranks(optarg);
    else if (option == 'B')
        options->bind = parse_bind(optarg);
    else if (option == 'D')
        options->cuda = parse_device(optarg);
    else if (option == 'V')
        options->via = parse_via(optarg);
    else if (option == 'L')
        options->algorithm = optarg;
    else if (option == 's')
        draft->sizes = optarg;
    else if (option == 'N')
        options->inner = parse_bytes("--inner", optarg);
    else if (option == 'C')
        options->chunk = parse_bytes("--chunk", optarg);
    else if (option == 'f')
        draft->factor = parse_integer("--factor", optarg, 2, 1 << 20);
    else if (option == 'd')
        check_argument(am_dtype_parse(optarg, &options->dtype));
    else if (option == 'o')
        check_argument(am_op_parse(optarg, &options->op));
    else if (option == 't')
        options->seconds = parse_seconds("--time", optarg);
}

/* Asks the library now, so that a bad pair is reported once and not by every rank. */
static void check_reduction(am_dtype dtype, am_op op)
{
    uint64_t element = 0;
    const void *input = &element;
    am_status status = op == AM_SCALED_SUM
                           ? am_reduce_local_scaled(&input, &(double){1}, 1, &element, 1, dtype)
                           : am_reduce_local(&input, 1, &element, 1, dtype, op);
    if (status != AM_OK)
        die(EXIT_USAGE, "%s is not defined on %s elements", am_op_name(op), am_dtype_name(dtype));
}

static void check_inner(const struct bench_options *options)
{
    if (options->collective->kind != AM_ALL_GATHER || options->in_place)
        die(EXIT_USAGE, "--inner is for all_gather alone, and has no --in-place form");
    if (options->inner % am_dtype_size(options->dtype))
        die(EXIT_USAGE, "--inner needs whole %s elements, not %zu bytes",
            am_dtype_name(options->dtype), options->inner);
}

static void check_sweep(const struct bench_options *options)
{
    if (options->algorithm || options->threads || options->alloc || options->cuda ||
        options->inner || options->chunk)
        die(EXIT_USAGE,
            "--sweep takes no --algorithm, --threads, --alloc, --device cuda, --inner or --chunk");
    if (options->collective->kind == AM_SEND)
        die(EXIT_USAGE, "%s has no algorithms for --sweep to compare", options->collective->name);
}

static void check_via(const struct bench_options *options)
{
    if ((options->via || options->progress_thread) && (options->sweep || options->cuda))
        die(EXIT_USAGE, "--via and --progress-thread do not go with --sweep or --device cuda");
    if (options->via && options->chunk)
        die(EXIT_USAGE, "--chunk has no --via %s form", via_name(options->via));
    if (options->via == VIA_RUN && options->collective->posted)
        die(EXIT_USAGE, "%s posts its messages, so it has no --via run form",
            options->collective->name);
}

static void check_combination(const struct bench_options *options)
{
    const struct collective *collective = options->collective;
    if (options->sweep)
        check_sweep(options);
    check_via(options);
    if (collective->source == FROM_REDUCTION)
        check_reduction(options->dtype, options->op);
    else if (options->op)
        die(EXIT_USAGE, "%s does not reduce, so it takes no --op", collective->name);
    if (options->in_place && (collective->kind == AM_SEND || collective->kind == AM_BARRIER))
        die(EXIT_USAGE, "%s has no --in-place form", collective->name);
    if (options->inner)
        check_inner(options);
    if (options->chunk && collective->kind != AM_BROADCAST)
        die(EXIT_USAGE, "--chunk is for broadcast alone");
    if (options->cuda && (collective->kind != AM_ALL_REDUCE || options->op != AM_SUM ||
                          options->dtype != AM_F32 || options->alloc || options->end_to_end))
        die(EXIT_USAGE,
            "--device cuda times the f32 sum all_reduce alone, with no --alloc or --end-to-end");
    if (options->cuda && options->algorithm)
        die(EXIT_USAGE, "--algorithm is for --device cpu alone");
    if (options->threads && !options->ranks)
        die(EXIT_USAGE, "--threads needs the number of ranks: -n N");
    if (options->ranks)
        check_rank_count(options, options->ranks);
}

struct bench_options parse_bench_options(int argc, char **argv)
{
    struct draft draft = {.options = {.dtype = AM_F32, .seconds = 0.1, .bind = true}, .factor = 2};
    for (int option; (option = next_option(argc, argv, "n:s:f:d:o:t:h", long_options, help)) != -1;)
        take_option(&draft, option);

    struct bench_options options = draft.options;
    options.every_collective = options.sweep && optind == argc;
    options.collective = find_collective(optind < argc ? argv[optind++] : "all_reduce");
    refuse_operands(argc, argv);
    if (!draft.sizes && options.collective->posted > 1)
        draft.sizes = message_rate_sizes;
    if (!draft.sizes)
        draft.sizes = options.sweep ? sweep_sizes : default_sizes;
    options.sizes = parse_sizes(draft.sizes, draft.factor);
    if (options.collective->kind == AM_BARRIER)
        options.sizes = (struct sizes){.count = 1};
    if (options.collective->source == FROM_REDUCTION && !options.op)
        options.op = AM_SUM;
    check_combination(&options);
    return options;
}

void check_rank_count(const struct bench_options *options, int ranks)
{
    if (options->collective->kind == AM_SEND && ranks % 2)
        die(EXIT_USAGE, "%s needs an even number of ranks, not %d", options->collective->name,
            ranks);
}
