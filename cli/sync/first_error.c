#include "sync/first_error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool set_error(struct first_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!error->text[0])
        vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

bool set_error_errno(struct first_error *error, const char *format, ...)
{
    const char *reason = strerror(errno);
    char what[sizeof error->text - 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return set_error(error, "%s: %s", what, reason);
}
