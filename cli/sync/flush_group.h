/* Partial files that are whole, and wait to be flushed together and then renamed into place. One
 * flush for each small file would cost far more than writing it. */
#pragma once

#include "sync/destination.h"

enum { GROUP_FILES = 4096, GROUP_OPEN_FILES = 64 };

struct flush_group {
    struct destination *destination;
    size_t staging; /* of all its files */
    const struct entry *entries[GROUP_FILES];
    int files[GROUP_OPEN_FILES]; /* the first ones; with more, the whole file system is flushed */
    size_t count;
    uint64_t bytes;
    bool flushed_whole; /* an earlier flush was of the whole file system */
};

/* Takes over the open partial file. May flush. */
void group_add(struct flush_group *group, const struct entry *entry, int partial);

/* Gives the group's files their names. It does so even after an error with another file. */
void group_flush(struct flush_group *group);

/* Flushes DEST and its folders, so that the new names survive a crash. */
void flush_folders(const struct flush_group *group);
