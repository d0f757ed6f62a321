#include <allmesh.h>

#include "commands.h"
#include "console.h"
#include "launch/environment.h"
#include "launch/launch.h"

static const char help[] =
    "Usage: allmesh run -n N [OPTION]... [--] COMMAND [ARGUMENT]...\n"
    "Starts N ranks of COMMAND on this host, and exits with the first failure's status.\n\n"
    "  -n, --ranks N       the number of ranks on this host\n"
    "      --nodes K       the number of hosts, each with its own allmesh run (default 1)\n"
    "      --node-rank I   which of them this is (default 0, which prints the others' command)\n"
    "      --addr ADDRESS  HOST:PORT of node 0 (default there: its name and a free port)\n"
    "      --bind WHAT     cores (default): a share of the cores each, if they fit; or none\n"
    "      --grace TIME    how long the others may run after a rank fails (default 3s)\n"
    "      --keep-going    let the others run to their end\n"
    "      --replace-gloo  have PyTorch use allmesh wherever the program asks for Gloo\n"
    "  -h, --help          show this\n";

static const struct option options[] = {
    {"ranks", required_argument, NULL, 'n'},
    {"bind", required_argument, NULL, 'B'},
    {"grace", required_argument, NULL, 'G'},
    {"keep-going", no_argument, NULL, 'K'},
    {"replace-gloo", no_argument, NULL, 'R'},
    {"nodes", required_argument, NULL, 'N'},
    {"node-rank", required_argument, NULL, 'I'},
    {"addr", required_argument, NULL, 'A'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static void check_nodes(const struct job *job)
{
    if (job->nodes * job->ranks > AM_MAX_RANKS)
        die(EXIT_USAGE, "%d nodes of %d ranks are %d ranks, but a job has at most %d", job->nodes,
            job->ranks, job->nodes * job->ranks, AM_MAX_RANKS);
    if (job->node >= job->nodes)
        die(EXIT_USAGE, "--node-rank is %d, but must be less than --nodes, which is %d", job->node,
            job->nodes);
    if (job->node > 0 && !job->address.port)
        die(EXIT_USAGE, "node %d needs node 0's host and port: --addr HOST:PORT", job->node);
    if (job->node > 0 && !has_secret())
        die(EXIT_USAGE,
            "node %d needs the job's secret: set ALLMESH_SECRET to node 0's, as in the command "
            "that it printed",
            job->node);
}

int run_command(int argc, char **argv)
{
    struct job job = {.nodes = 1, .bind = true, .grace = DEFAULT_GRACE};
    /* The plus stops at COMMAND, whose options are its own. */
    for (int option; (option = next_option(argc, argv, "+n:h", options, help)) != -1;) {
        if (option == 'n')
            job.ranks = parse_ranks(optarg);
        else if (option == 'N')
            job.nodes = parse_integer("--nodes", optarg, 1, AM_MAX_RANKS);
        else if (option == 'I')
            job.node = parse_integer("--node-rank", optarg, 0, AM_MAX_RANKS - 1);
        else if (option == 'A')
            job.address = parse_address(optarg);
        else if (option == 'B')
            job.bind = parse_bind(optarg);
        else if (option == 'G')
            job.grace = parse_seconds("--grace", optarg);
        else if (option == 'K')
            job.keep_going = true;
        else if (option == 'R')
            job.replace_gloo = true;
    }
    if (!job.ranks)
        die(EXIT_USAGE, "run needs the number of ranks: allmesh run -n N COMMAND");
    if (optind == argc)
        die(EXIT_USAGE, "run needs a command: allmesh run -n N COMMAND");
    check_nodes(&job);
    job.command = argv + optind;
    return launch(&job);
}
