/* A file's metadata in memory: values by key, in one form for both formats. */
#pragma once

#include "allmesh/checkpoint.h"
#include "util/error.h"

/* Owns what it points to. All zero is safe to free. */
struct am__value {
    am_metadata_kind kind, element_kind;
    am_dtype dtype;
    size_t length;    /* as in am_metadata */
    char *bytes;      /* the numbers, or the strings one after another, each with a zero byte */
    uint32_t *starts; /* of an array of strings: where each begins in `bytes`, and the last ends */
    struct am__value *arrays; /* of an array of arrays */
};

struct am__metadata_entry {
    char *key;
    size_t order; /* in the file */
    struct am__value value;
};

struct am__metadata {
    struct am__metadata_entry *entries;
    size_t count;
    char *incomplete; /* why further keys could not be read, or NULL */
};

/* Appends an entry with no key yet. It stays in place until the next is added. */
am_status am__metadata_add(struct am__metadata *metadata, struct am__metadata_entry **entry);

/* Sorts by key, and keeps the last of several equal keys. Returns one that was repeated, or NULL.
 */
const char *am__metadata_sort(struct am__metadata *metadata);

/* In sorted metadata. Returns false if there is no such key. */
bool am__metadata_find(const struct am__metadata *metadata, const char *key, am_metadata *value);

/* Leaves it empty. */
void am__metadata_free(struct am__metadata *metadata);
