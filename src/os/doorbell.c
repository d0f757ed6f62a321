#include "os/doorbell.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/clock.h"

/* futex_waitv came with Linux 5.16; its number and entry are spelled out for older headers. */
enum { WAIT_FOR_ANY = 449, WORD_OF_32_BITS = 2 };

struct any_entry {
    uint64_t value, address;
    uint32_t flags, reserved;
};

#define POLL_INTERVAL (2 * AM__MILLISECOND)

void am__futex_wake(am__doorbell *doorbell)
{
    syscall(SYS_futex, doorbell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool sleep_on_all(const struct am__doorbell_set *doorbells, int64_t nanoseconds)
{
    struct any_entry entries[AM__MOST_DOORBELLS];
    for (int i = 0; i < doorbells->count; i++)
        entries[i] = (struct any_entry){doorbells->armed[i], (uintptr_t)doorbells->doorbell[i],
                                        WORD_OF_32_BITS, 0};
    struct timespec until = am__timespec(am__now() + nanoseconds);
    return syscall(WAIT_FOR_ANY, entries, doorbells->count, 0, &until, CLOCK_MONOTONIC) >= 0 ||
           (errno != ENOSYS && errno != EPERM);
}

void am__doorbells_sleep(const struct am__doorbell_set *doorbells, int64_t nanoseconds)
{
    if (doorbells->count > 1) {
        if (doorbells->count <= AM__MOST_DOORBELLS && sleep_on_all(doorbells, nanoseconds))
            return;
        nanoseconds = nanoseconds < POLL_INTERVAL ? nanoseconds : POLL_INTERVAL;
    }
    struct timespec nap = am__timespec(nanoseconds);
    if (doorbells->count)
        syscall(SYS_futex, doorbells->doorbell[0], FUTEX_WAIT, doorbells->armed[0], &nap, NULL, 0);
}
