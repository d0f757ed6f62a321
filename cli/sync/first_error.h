/* The first error of one rank of `allmesh sync`. A rank that has one writes no more, but stays in
 * the job to pass chunks on and to tell the others. */
#pragma once

#include <stdbool.h>

struct first_error {
    char text[512]; /* "" if there is none */
};

/* Both return false. */
bool set_error(struct first_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool set_error_errno(struct first_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
