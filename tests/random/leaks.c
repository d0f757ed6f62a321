#include "random/leaks.h"

#include <math.h>
#include <pthread.h>

#include "support/check.h"
#include "support/clock.h"

/* malloc counts its caches and arenas as in use. Smaller leaks are for LeakSanitizer to find. */
enum { HEAP_SLACK = 512 << 10 };
/* Control pages are taken on first use. A communicator's buffers are larger than this. */
enum { SHARED_SLACK = 192 << 10 };

static const double patience = 10;

static void *do_nothing(void *argument)
{
    return argument;
}

struct usage usage_at_start(void)
{
    pthread_t thread; /* ThreadSanitizer starts a thread of its own with the first */
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    pthread_join(thread, NULL);
    return usage_now();
}

void check_no_leaks(struct usage before, bool used_ucx)
{
    /* The kernel lists a thread for a moment after it has been joined. */
    struct usage after = usage_now();
    for (double end = now() + patience; after.threads > before.threads && now() < end;
         pause_for(1e-3))
        after = usage_now();
    CHECK_BELOW(after.threads, before.threads + 1);
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.shared_bytes, before.shared_bytes);
    if (!used_ucx) /* whose libraries stay loaded, with their tables */
        CHECK_BELOW(after.heap_bytes, before.heap_bytes + HEAP_SLACK);
}

struct shared_memory shared_memory_now(void)
{
    return (struct shared_memory){(double)shared_file_bytes(), (double)usage_now().shared_bytes};
}

/* Fewer ranks get longer slots, so a shrunk communicator can be a little larger than the first.
 * Pages must then have grown only as the mappings have. */
void check_shared_memory(struct shared_memory start)
{
    double growth = fmin(shared_memory_now().mapped - start.mapped, start.pages / 4);
    double limit = start.pages + growth + SHARED_SLACK;
    /* A lost rank that was not killed may still be on its way out. */
    for (double end = now() + patience; (double)shared_file_bytes() >= limit && now() < end;)
        pause_for(1e-3);
    CHECK_BELOW(shared_file_bytes(), limit);
}
