#include "random/leaks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/check.h"
#include "support/clock.h"

/* malloc counts its caches and arenas as in use. Smaller leaks are for LeakSanitizer to find. */
enum { HEAP_SLACK = 512 << 10 };
enum { MOST_RANGES = 64 };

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

void check_no_leaks(struct usage before, bool loaded_a_module)
{
    /* The kernel lists a thread for a moment after it has been joined. */
    struct usage after = usage_now();
    for (double end = now() + patience; after.threads > before.threads && now() < end;
         pause_for(1e-3))
        after = usage_now();
    CHECK_BELOW(after.threads, before.threads + 1);
    CHECK_EQUAL(after.descriptors, before.descriptors);
    CHECK_EQUAL(after.shared_bytes, before.shared_bytes);
    if (!loaded_a_module) /* whose libraries stay loaded, with their tables */
        CHECK_BELOW(after.heap_bytes, before.heap_bytes + HEAP_SLACK);
}

struct ranges {
    int count;
    struct {
        off_t start, end;
    } at[MOST_RANGES]; /* in the file */
};

/* Each line starts "START-END rw-s OFFSET". */
static struct ranges mapped_ranges(void)
{
    struct ranges ranges = {0};
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (char line[4352], *rest; fgets(line, sizeof line, file);) {
        if (!strstr(line, "/memfd:allmesh"))
            continue;
        size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        off_t offset = strtoll(rest + strlen(" rw-s"), NULL, 16);
        CHECK_BELOW(ranges.count, MOST_RANGES);
        ranges.at[ranges.count].start = offset;
        ranges.at[ranges.count++].end = offset + (off_t)(end - start);
    }
    fclose(file);
    return ranges;
}

/* A freed allocation can stay mapped for a while, but has no data. Data that this process does
 * not map at all counts as too many ranges. The kernel lists neighbouring ranges as one if their
 * addresses happen to follow each other too, so two counts cannot be compared. */
static int count_shared_ranges(void)
{
    struct ranges ranges = mapped_ranges();
    int with_data = 0, file = shared_file();
    for (off_t data = 0; (data = lseek(file, data, SEEK_DATA)) >= 0;) {
        off_t end = data;
        for (int i = 0; i < ranges.count; i++)
            if (ranges.at[i].start <= data && ranges.at[i].end > end)
                end = ranges.at[i].end;
        if (end == data)
            return MOST_RANGES + 1;
        with_data++;
        data = end;
    }
    return with_data;
}

void check_shared_memory(int most_ranges)
{
    /* A lost rank that was not killed may still be on its way out. */
    for (double end = now() + patience; count_shared_ranges() > most_ranges && now() < end;)
        pause_for(1e-3);
    CHECK(count_shared_ranges() > 0);
    CHECK_BELOW(count_shared_ranges(), most_ranges + 1);
}
