/* What every command shares: reading arguments, printing, and giving up. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { EXIT_USAGE = 2 };

/* One line on standard error, in one write, so that ranks' messages do not interleave. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Complains and ends the process. Safe from several threads at once. */
_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns its argument, or dies if that is NULL. */
void *allocated(void *memory) __attribute__((returns_nonnull));

void sort_doubles(double *values, size_t count);

void flush_output(void);
void print_json(json_t *value); /* takes the reference */

/* getopt_long, except that a bad option ends the process, and 'h' prints `help` and ends it. */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help);
void refuse_operands(int argc, char **argv);

/* These die on bad text, naming the option. */
int parse_integer(const char *option, const char *text, int least, int most);
int parse_ranks(const char *text);
double parse_seconds(const char *option, const char *text);
bool parse_bind(const char *text);

/* Ignores letter case, spaces, hyphens and underscores: "AllReduce" is "all_reduce". */
bool is_word(const char *text, const char *word);
