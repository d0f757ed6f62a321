/* Keeps the library's descriptors off the numbers of the standard streams. A program that has
 * closed one of those may still print to it, and would write into our file or socket. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Wraps the call that opens a descriptor. Gives it, or its close-on-exec replacement; or -1, with
 * errno set and nothing left open. */
static inline int am__avoid_standard_streams(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), cause = errno;
    close(descriptor);
    errno = cause;
    return moved;
}
