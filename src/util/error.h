/* This thread's last failure, and the building of messages. */
#pragma once

#include "allmesh/status.h"
#include "util/compiler.h"

enum { AM__ERROR_BYTES = 768 };

/* Sets this thread's error. The arguments may include am__last_error(), to add context. */
void am__set_error(const char *format, ...) AM__PRINTF(1, 2) __attribute__((cold));
const char *am__last_error(void);

/* Sets the message, and yields the status. A macro, so that analysers see which. */
#define am__fail(status, ...) (am__set_error(__VA_ARGS__), (status))
#define am__fail_memory() am__fail(AM_ERR_MEMORY, "out of memory")

/* Both yield the status. If it is bad, they put a text, or the rank, before this thread's error. */
#define am__in_context(status, format, ...) \
    ((status) == AM_OK ? AM_OK : am__fail(status, format ": %s", __VA_ARGS__, am__last_error()))
#define am__fail_on_rank(status, rank) am__fail(status, "on rank %d, %s", rank, am__last_error())

/* Unless the condition holds, these fail and return from the caller. */
#define AM__CHECK_ARG(holds, ...) AM__TRY((holds) ? AM_OK : am__fail(AM_ERR_ARGUMENT, __VA_ARGS__))
#define AM__CHECK_FORMAT(holds, ...) AM__TRY((holds) ? AM_OK : am__fail(AM_ERR_FORMAT, __VA_ARGS__))
#define AM__CHECK_ALLOC(holds) AM__TRY((holds) ? AM_OK : am__fail_memory())

/* Like am__fail, after a failed system call: appends errno's text. */
#define am__fail_errno(...) \
    am__fail(am__append_errno() ? AM_ERR_MEMORY : AM_ERR_SYSTEM, __VA_ARGS__)
/* Returns whether errno told of a lack of memory. */
bool am__append_errno(void);

/* A message under construction; what does not fit is dropped. Start from {0}. */
struct am__text {
    size_t length;
    char chars[AM__ERROR_BYTES];
};

void am__append(struct am__text *text, const char *format, ...) AM__PRINTF(2, 3);
