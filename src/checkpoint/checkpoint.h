/* An open checkpoint: one file or several (shards), all safetensors or all GGUF. It holds one
 * descriptor, of its folder, however many shards there are: each read opens its shard afresh. */
#pragma once

#include <limits.h>

#include "allmesh/checkpoint.h"
#include "checkpoint/shard.h"

struct am_checkpoint {
    int folder;
    char prefix[PATH_MAX];    /* the folder as the caller spelled it: empty, or ending in a slash */
    char name[NAME_MAX + 1];  /* of the file or index that was named or chosen */
    struct am__shard *shards; /* a list */
    struct am__stored_tensor *tensors; /* sorted by name; the shards own the names */
    size_t count;
    const struct am__shard *first; /* whose metadata is the checkpoint's */
};

/* Sets folder, prefix and name from the path of a file or of a folder. */
am_status am__checkpoint_resolve(am_checkpoint *checkpoint, const char *path);

/* If the folder has `name` only in another letter case, changes it to that spelling. */
void am__checkpoint_match_case(const am_checkpoint *checkpoint, char *name);

/* Loads the shards that the index lists, and marks the tensors that it assigns to them. */
am_status am__checkpoint_load_index(am_checkpoint *checkpoint);

/* Loads the named GGUF file, and all other parts if it is one of a split model. */
am_status am__checkpoint_load_gguf(am_checkpoint *checkpoint);

/* Fails for a tensor that cannot be read, too. */
am_status am__checkpoint_find(const am_checkpoint *checkpoint, const char *name,
                              const struct am__stored_tensor **stored);
