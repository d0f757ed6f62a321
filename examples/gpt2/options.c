#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "team.h"

#define DEFAULT_PROMPT "464,3139,286" /* "The capital of" */
#define SEPARATORS ", \t\r\n[]"       /* a list pasted from Python works too */

static const char usage[] =
    "usage: gpt2 MODEL.safetensors [OPTION]...\n"
    "Greedy generation with GPT-2 on T x P ranks: under `allmesh run`, or as threads.\n"
    "  --tp T          ranks that share each layer: 1 to 4 (default 1)\n"
    "  --pp P          pipeline stages (default 1)\n"
    "  --threads       run the ranks as threads of this process\n"
    "  --tokens LIST   the prompt's token ids (default " DEFAULT_PROMPT ")\n"
    "  --steps N       tokens to generate (default 16)\n";

static void parse_prompt(struct options *options, char *list)
{
    options->prompt = new_objects(strlen(list), sizeof *options->prompt);
    for (char *id = strtok(list, SEPARATORS); id; id = strtok(NULL, SEPARATORS))
        options->prompt[options->prompt_length++] = parse_number("--tokens", id, 0, INT32_MAX);
    if (options->prompt_length == 0)
        fail("--tokens needs at least one token id");
}

struct options parse_options(int argc, char **argv)
{
    enum { TP = 1, PP, THREADS, TOKENS, STEPS, HELP };
    static const struct option known[] = {
        {"tp", required_argument, NULL, TP},
        {"pp", required_argument, NULL, PP},
        {"threads", no_argument, NULL, THREADS},
        {"tokens", required_argument, NULL, TOKENS},
        {"steps", required_argument, NULL, STEPS},
        {"help", no_argument, NULL, HELP},
        {0},
    };
    struct options options = {.tp = 1, .pp = 1, .steps = 16};
    char default_prompt[] = DEFAULT_PROMPT, *prompt = default_prompt;
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == TP)
            options.tp = parse_number("--tp", optarg, 1, ATTENTION_PARTIALS);
        else if (option == PP)
            options.pp = parse_number("--pp", optarg, 1, AM_MAX_RANKS / ATTENTION_PARTIALS);
        else if (option == THREADS)
            options.threads = true;
        else if (option == TOKENS)
            prompt = optarg;
        else if (option == STEPS)
            options.steps = (size_t)parse_number("--steps", optarg, 1, INT32_MAX);
        else if (option == HELP)
            exit(fputs(usage, stdout) < 0);
        else
            fail("see --help");
    }
    if (optind != argc - 1)
        fail("name one model; see --help");
    options.model = argv[optind];
    parse_prompt(&options, prompt);
    return options;
}
