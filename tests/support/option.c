#include "support/option.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

long long read_number(const char *option, long long least, long long most)
{
    char *end;
    errno = 0;
    long long number = strtoll(optarg, &end, 10);
    if (errno || end == optarg || *end || number < least || number > most) {
        fprintf(stderr, "%s needs a whole number from %lld to %lld, not \"%s\"\n", option, least,
                most, optarg);
        exit(EXIT_USAGE);
    }
    return number;
}
