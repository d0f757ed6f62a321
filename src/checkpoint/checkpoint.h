/* An open checkpoint: one safetensors file, or several (shards) with a JSON index. It holds one
 * descriptor, of its folder, however many shards there are: each read opens its shard afresh. */
#pragma once

#include <limits.h>

#include "allmesh/checkpoint.h"
#include "checkpoint/safetensors.h"

struct am_checkpoint {
    int folder;
    char prefix[PATH_MAX];    /* the folder as the caller spelled it: empty, or ending in a slash */
    char name[NAME_MAX + 1];  /* of the only file, or of the index */
    struct am__shard *shards; /* a list */
    struct am__stored_tensor *tensors; /* sorted by name; the shards own the names */
    size_t count;
};

/* Sets folder, prefix and name from the path of a file or of a folder. */
am_status am__checkpoint_locate(am_checkpoint *checkpoint, const char *path);

/* Loads the shards that the index lists, and marks the tensors that it assigns to them. */
am_status am__checkpoint_load_index(am_checkpoint *checkpoint);

/* Fails for a tensor that cannot be read, too. */
am_status am__checkpoint_find(const am_checkpoint *checkpoint, const char *name,
                              const struct am__stored_tensor **stored);
