#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct am__text message;
static _Thread_local int errno_then; /* when the message was set */

static void append_list(struct am__text *text, const char *format, va_list arguments)
{
    size_t room = sizeof text->chars - text->length;
    int wanted = vsnprintf(text->chars + text->length, room, format, arguments);
    if (wanted > 0)
        text->length += am__min((size_t)wanted, room - 1);
}

void am__append(struct am__text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(text, format, arguments);
    va_end(arguments);
}

void am__set_error(const char *format, ...)
{
    errno_then = errno;
    struct am__text text = {0};
    va_list arguments;
    va_start(arguments, format);
    append_list(&text, format, arguments);
    va_end(arguments);
    message = text;
}

bool am__append_errno(void)
{
    am__append(&message, ": %s", strerror(errno_then));
    return errno_then == ENOMEM;
}

const char *am__last_error(void)
{
    return message.chars;
}

#define STATUS_ROW(name, value, text) [value] = {#name, text},
static const struct {
    const char *name, *text;
} statuses[] = {AM_STATUS_MAP(STATUS_ROW)};

const char *am_status_name(am_status status)
{
    return (size_t)status < AM__COUNT(statuses) ? statuses[status].name : "invalid";
}

const char *am_status_text(am_status status)
{
    return (size_t)status < AM__COUNT(statuses) ? statuses[status].text : "an unknown status";
}
