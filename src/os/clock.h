/* Monotonic time in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define AM__MICROSECOND INT64_C(1000)
#define AM__MILLISECOND INT64_C(1000000)
#define AM__SECOND INT64_C(1000000000)
#define AM__NEVER (INT64_MAX / 4) /* 73 years: leaves room to add to it */

int64_t am__now(void);
/* Several times cheaper, and up to a timer tick behind. */
int64_t am__coarse_now(void);
/* Not monotonic: since 1970. */
int64_t am__wall_clock(void);

static inline int64_t am__clamp(int64_t time, int64_t least, int64_t most)
{
    return time < least ? least : time > most ? most : time;
}

/* A timeout in seconds; a negative or huge one means never. */
static inline int64_t am__duration(double seconds)
{
    return seconds >= 0 && seconds < 1e9 ? (int64_t)(seconds * 1e9) : AM__NEVER;
}

static inline struct timespec am__timespec(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / AM__SECOND, nanoseconds % AM__SECOND};
}
