/* The list of what SOURCE holds, which rank 0 makes and sends to all. */
#pragma once

#include <allmesh.h>

#include "sync/first_error.h"
#include "sync/identity.h"

/* Where unfinished files wait: this in a folder's DEST, and this with a suffix beside a file's. */
#define STAGING ".allmesh-partial"

enum { LARGEST_CHUNK = 1 << 30 };

struct entry {
    struct stamp stamp;
    struct volume volume;
    uint64_t data_bytes; /* of a file: its size, less its holes */
    uint32_t mode;
    uint32_t name_bytes; /* with its terminator and padding */
    char name[];         /* within SOURCE; of the first entry, SOURCE's own last component */
};

static inline bool is_sparse(const struct entry *entry)
{
    return entry->data_bytes < entry->stamp.size;
}

/* The first entry is SOURCE itself, and a folder comes before what it holds. */
struct manifest {
    char *entries;
    uint64_t bytes;
    uint64_t chunk;   /* rank 0's budget */
    uint64_t payload; /* of all files */
};

/* Follows symbolic links. */
bool manifest_scan(struct manifest *manifest, const char *source, struct first_error *error);

/* Scans again, and sets an error if a file has come, gone or changed. */
bool manifest_confirm(const struct manifest *manifest, const char *source,
                      struct first_error *error);

/* Collective. If rank 0 has an error, the others get its text. */
am_status manifest_share(struct manifest *manifest, am_comm *comm, struct first_error *error);

/* Checks that the entries are well-formed and that no name leads out of DEST; sets `payload`. */
bool manifest_check(struct manifest *manifest, struct first_error *error);

/* The entry after another, or with NULL the first. */
const struct entry *manifest_next(const struct manifest *manifest, const struct entry *entry);
