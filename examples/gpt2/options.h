/* gpt2's command line. */
#pragma once

#include "support.h"

struct options {
    const char *model;
    int tp, pp;
    bool threads;
    int32_t *prompt; /* the caller frees it */
    size_t prompt_length;
    size_t steps;
};

struct options parse_options(int argc, char **argv);
