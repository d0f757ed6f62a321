/* What a receiver holds of one file: a partial file's whole chunks, and beyond those the older
 * version's. A batch has too many files to keep open, so each is looked at first, and recognised
 * when it is opened later. */
#pragma once

#include "sync/batch.h"
#include "sync/destination.h"

struct held_file {
    uint64_t old_bytes, partial_bytes; /* of each, the leading bytes that may be reused */
    uint64_t old_inode, old_size;
    struct timespec old_modified;
    mode_t old_mode; /* 0 if there is no older version */
    bool has_partial;
    bool is_source; /* the older version is SOURCE's own file, so it is left alone */
};

/* Sets an error if something is in the file's place that must not be replaced. */
struct held_file look_at_file(struct destination *destination, const struct entry *entry);

/* These give -1 on failure, and set no error. */
int open_old(struct destination *destination, const struct entry *entry);
int open_partial(struct destination *destination, const struct entry *entry);

/* Whether an open file is the older version that was looked at, and has not been written since. */
bool is_old_version(const struct held_file *held, int file);

/* False if the piece cannot be read, which is as good as damaged. */
bool digest_held(struct destination *destination, const struct held_file *held,
                 const struct piece *piece, XXH128_hash_t *digest);
