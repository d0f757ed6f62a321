/* Keeps a receiver of `allmesh sync` from writing to SOURCE, which may be on the same disk. Through
 * links, its files and folders can lie anywhere, so they are recognised by inode. */
#pragma once

#include "sync/manifest.h"

/* A manifest's entries, by inode. */
struct source_guard {
    const struct entry **entries;
    size_t count;
};

struct source_guard source_guard_create(const struct manifest *manifest);

/* A quick test, which most files that are not SOURCE's fail. */
bool has_inode(const struct source_guard *guard, uint64_t inode);

/* Both ask about a name in an open folder, and follow no link. */
bool is_source_entry(const struct entry *entry, int folder, const char *name);
bool belongs_to_source(const struct source_guard *guard, int folder, const char *name);

/* Whether an open folder, or one above it, belongs to SOURCE. */
bool lies_in_source(const struct source_guard *guard, int folder);
