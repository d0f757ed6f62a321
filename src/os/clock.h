/* Monotonic time in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define AM__MICROSECOND INT64_C(1000)
#define AM__MILLISECOND INT64_C(1000000)
#define AM__SECOND INT64_C(1000000000)
#define AM__NEVER (INT64_MAX / 4) /* 73 years: leaves room to add to it */

static inline int64_t am__now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * AM__SECOND + now.tv_nsec;
}

/* Several times cheaper, and up to a timer tick behind. */
static inline int64_t am__coarse_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * AM__SECOND + now.tv_nsec;
}

/* A timeout in seconds; a negative or huge one means never. */
static inline int64_t am__duration(double seconds)
{
    return seconds >= 0 && seconds < 1e9 ? (int64_t)(seconds * 1e9) : AM__NEVER;
}

/* For poll: rounded up, and at most an hour. */
static inline int am__milliseconds_until(int64_t time)
{
    int64_t left = (time - am__now() + AM__MILLISECOND - 1) / AM__MILLISECOND;
    return left < 0 ? 0 : left < 3600000 ? (int)left : 3600000;
}

static inline struct timespec am__timespec(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / AM__SECOND, nanoseconds % AM__SECOND};
}
