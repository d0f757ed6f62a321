#include "os/clock.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * AM__SECOND + now.tv_nsec;
}

int64_t am__now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t am__coarse_now(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

int64_t am__wall_clock(void)
{
    return read_clock(CLOCK_REALTIME);
}
