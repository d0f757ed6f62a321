/* The allocator of a job's shared-memory file. A table at the start of the file lists the ranges in
 * use, and for each the processes that hold it. A range that no living process holds is cleared
 * and used again, so what a dead process held is not lost.
 *
 * The table is lock-free between processes: one that is stopped or killed half way through a call
 * holds up nobody. Within a process, the caller serialises all calls but am__range_back.
 *
 * A range is named by a handle, which is never 0 and is never used for another range. */
#pragma once

#include "allmesh/status.h"

/* One process's view of the table. */
struct am__range_table {
    int file;
    uint32_t process; /* this one's number */
    struct am__range_header *header;
    size_t bytes;
    void *anchor; /* of the lock that shows this process alive */
};

/* Writes an empty table, for up to so many processes, into a new file. */
am_status am__range_table_format(int file, int processes);
/* Gives this process its number. Closing is safe after a failed open. */
am_status am__range_table_open(struct am__range_table *table, int file);
void am__range_table_close(struct am__range_table *table);
bool am__process_is_alive(const struct am__range_table *table, uint32_t process);

/* A new range of zeros, held by this process. It has no pages yet. */
am_status am__range_claim(struct am__range_table *table, size_t bytes, uint64_t *range);
/* False if the range has been freed. A process holds a range at most once. */
bool am__range_hold(struct am__range_table *table, uint64_t range);
void am__range_release(struct am__range_table *table, uint64_t range);
bool am__range_exists(const struct am__range_table *table, uint64_t range);

/* The rest is for a range that this process holds. */
uint64_t am__range_offset(const struct am__range_table *table, uint64_t range);
size_t am__range_bytes(const struct am__range_table *table, uint64_t range);
/* Keeps a range for as long as any process holds `pinned_by`; 0 undoes that. */
void am__range_pin(struct am__range_table *table, uint64_t range, uint64_t pinned_by);
/* Gives part of a range pages, unless that would pass the memory of the host or the cgroup. */
am_status am__range_back(struct am__range_table *table, uint64_t range, size_t start, size_t bytes);
