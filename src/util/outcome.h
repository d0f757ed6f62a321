/* A status together with its error text, to be kept for later or sent to another rank. */
#pragma once

#include <stdio.h>

#include "util/error.h"

/* Each message format chooses how much text it has room for. All zero is success. */
#define AM__OUTCOME(error_bytes) \
    struct {                     \
        int32_t status;          \
        char error[error_bytes]; \
    }

/* Stores a status and, if it is bad, this thread's error. */
#define am__outcome_set(outcome, result)                                                         \
    ((outcome)->status = (int32_t)(result),                                                      \
     snprintf((outcome)->error, sizeof(outcome)->error, "%.*s", (int)sizeof(outcome)->error - 1, \
              (outcome)->status ? am__last_error() : ""))

/* Yields the status and, if it is bad, makes the text this thread's error. */
#define am__outcome_get(outcome)                                                 \
    ((outcome)->status ? am__fail((am_status)(outcome)->status, "%.*s",          \
                                  (int)sizeof(outcome)->error, (outcome)->error) \
                       : AM_OK)

/* The same for one of the outcomes of an all-gather; the error then names the rank. */
#define am__outcome_of_rank(outcome, rank) \
    (am__outcome_get(outcome) ? am__fail_on_rank((am_status)(outcome)->status, rank) : AM_OK)
