/* A shard is one safetensors file: an 8-byte little-endian length, that much JSON, then the
 * tensors' bytes. Errors name the tensor and the cause; callers add the file. */
#pragma once

#include "os/file.h"
#include "tensor/layout.h"

struct am__stored_tensor {
    char *name;
    am_tensor tensor; /* with NULL data */
    size_t offset;    /* from the start of the file */
    size_t bytes;
    const struct am__shard *shard;
    char *unsupported; /* why it cannot be read, or NULL */
    bool listed;       /* in the checkpoint's index */
};

struct am__shard {
    char *name; /* within the checkpoint's folder */
    struct stat as_opened;
    struct am__stored_tensor *tensors; /* sorted by name */
    size_t count;
    struct am__shard *next; /* of its checkpoint */
};

/* Reads and validates the header. The shard joins the front of the list, on failure too. */
am_status am__shard_load(struct am__shard **list, int folder, const char *name);
void am__shard_free(struct am__shard *shard);

/* Opens the file again, refusing one that has changed since its header was read. */
am_status am__shard_reopen(const struct am__shard *shard, int folder, int *file);

/* Fills in the shard's tensors from the JSON at `offset`, which describes all bytes after it. */
am_status am__parse_header(struct am__shard *shard, int file, size_t offset, size_t length);

/* Fails if two share a name. */
am_status am__sort_by_name(struct am__stored_tensor *tensors, size_t count);
struct am__stored_tensor *am__find_stored(struct am__stored_tensor *tensors, size_t count,
                                          const char *name);
