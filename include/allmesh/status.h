/* How a function reports failure. The library never prints, exits or handles a signal. */
#ifndef ALLMESH_STATUS_H
#define ALLMESH_STATUS_H

#include "api.h"

#define AM_STATUS_MAP(X)                                                             \
    X(AM_OK, 0, "success")                                                           \
    X(AM_ERR_ARGUMENT, 1, "a bad argument or setting")                               \
    X(AM_ERR_MISMATCH, 2, "ranks disagree about a call")                             \
    X(AM_ERR_DEAD, 3, "a rank exited without destroying its communicator")           \
    X(AM_ERR_LEFT, 4, "the call needs a rank that destroyed its communicator")       \
    X(AM_ERR_TIMEOUT, 5, "no progress until the deadline")                           \
    X(AM_ERR_ABORTED, 6, "a rank aborted the communicator")                          \
    X(AM_ERR_CAPACITY, 7, "an output is too small for a ragged call")                \
    X(AM_ERR_MEMORY, 8, "out of memory")                                             \
    X(AM_ERR_SYSTEM, 9, "the operating system refused")                              \
    X(AM_ERR_FORMAT, 10, "a damaged or foreign file, or garbled traffic")            \
    X(AM_ERR_UNSUPPORTED, 11, "not supported by this build")                         \
    X(AM_ERR_CLOSED, 12, "the handle is closed, or belongs to the parent of a fork") \
    X(AM_ERR_UNREACHABLE, 13, "the network does not reach a rank")                   \
    X(AM_ERR_EXCLUDED, 14, "this rank is not among the survivors")                   \
    X(AM_ERR_DEVICE, 15, "a device is missing, or has failed")                       \
    X(AM_ERR_CANCELLED, 16, "the receive was cancelled")

#define AM_STATUS_ENUMERATOR(name, value, text) name = (value),
typedef enum am_status { AM_STATUS_MAP(AM_STATUS_ENUMERATOR) } am_status;
#undef AM_STATUS_ENUMERATOR

typedef struct am_comm am_comm;

AM_API const char *am_status_name(am_status status); /* "AM_ERR_TIMEOUT" */
AM_API const char *am_status_text(am_status status); /* "no progress until the deadline" */

/* The message of the communicator's last failure, or with NULL of this thread's; "" if there was
 * none. The text stays valid until this thread's next call into the library. */
AM_API const char *am_error(const am_comm *comm);

#endif
