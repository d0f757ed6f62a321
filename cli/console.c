#include "console.h"

#include <allmesh.h>
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void complain_with(const char *format, va_list arguments)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    dprintf(STDERR_FILENO, "%s: %s\n", program_invocation_short_name, message);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);
}

void die(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain_with(format, arguments);
    va_end(arguments);
    _exit(status);
}

void *allocated(void *memory)
{
    if (!memory)
        die(EXIT_FAILURE, "out of memory");
    return memory;
}

static int compare_doubles(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

void sort_doubles(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
}

void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
}

void print_json(json_t *value)
{
    json_dumpf(allocated(value), stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    flush_output();
    json_decref(value);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help)
{
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == '?')
        die(EXIT_USAGE, "--help lists the options");
    if (option == 'h') {
        fputs(help, stdout);
        flush_output();
        exit(EXIT_SUCCESS);
    }
    return option;
}

void refuse_operands(int argc, char **argv)
{
    if (optind < argc)
        die(EXIT_USAGE, "unexpected argument \"%s\"", argv[optind]);
}

int parse_integer(const char *option, const char *text, int least, int most)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " \t")] || number < least || number > most)
        die(EXIT_USAGE, "%s needs a whole number from %d to %d, not \"%s\"", option, least, most,
            text);
    return (int)number;
}

int parse_ranks(const char *text)
{
    return parse_integer("-n", text, 1, AM_MAX_RANKS);
}

double parse_seconds(const char *option, const char *text)
{
    char *unit;
    double number = strtod(text, &unit);
    bool milli = is_word(unit, "ms");
    bool known = milli || is_word(unit, "s") || is_word(unit, "");
    if (unit == text || !known || !isfinite(number) || number < 0)
        die(EXIT_USAGE, "%s needs a time such as 2, 0.5s or 20ms, not \"%s\"", option, text);
    return milli ? number / 1e3 : number;
}

bool parse_bind(const char *text)
{
    bool cores = is_word(text, "cores") || is_word(text, "core");
    if (!cores && !is_word(text, "none"))
        die(EXIT_USAGE, "--bind needs cores or none, not \"%s\"", text);
    return cores;
}

bool is_word(const char *text, const char *word)
{
    static const char ignored[] = " \t-_";
    for (;; text++, word++) {
        text += strspn(text, ignored);
        word += strspn(word, ignored);
        if (tolower((unsigned char)*text) != tolower((unsigned char)*word))
            return false;
        if (!*word)
            return true;
    }
}
