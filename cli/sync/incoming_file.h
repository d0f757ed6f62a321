/* One file on its way into DEST. What this rank holds of it is a partial file's whole chunks, and
 * beyond those the older version's. The partial file grows from its start, with no holes, and
 * only once something differs; when whole and flushed it takes the older version's place. */
#pragma once

#include <sys/types.h>

#include "sync/destination.h"

struct incoming_file {
    struct destination *destination;
    const struct entry *entry;
    const char *name;
    char partial_name[PARTIAL_NAME_BYTES];
    int parent, old, partial;
    struct stat old_status;
    uint64_t old_bytes, partial_bytes; /* that count */
};

/* After an error these do nothing, so that the rank can still pass chunks on. */
void incoming_open(struct incoming_file *incoming, struct destination *destination,
                   const struct entry *entry);
void incoming_read(struct incoming_file *incoming, void *chunk, am_range bytes);
void incoming_write(struct incoming_file *incoming, const void *chunk, am_range bytes);
void incoming_close(struct incoming_file *incoming, bool whole);

void make_folder(struct destination *destination, const struct entry *entry);

/* Makes the names in DEST and in its folders last. */
void flush_folders(struct destination *destination);

/* Reads until the range or the file ends. Returns the bytes read, or -1. */
ssize_t read_range(int file, void *to, am_range bytes);
