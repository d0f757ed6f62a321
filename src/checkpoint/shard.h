/* A shard is one file of a checkpoint, in either format, with what its header says. Errors name the
 * tensor and the cause; callers add the file. */
#pragma once

#include "checkpoint/metadata.h"
#include "os/file.h"
#include "tensor/layout.h"

struct am__stored_tensor {
    char *name;
    am_tensor tensor; /* with NULL data */
    size_t offset;    /* from the start of the file */
    size_t bytes;
    char type_name[24];
    int64_t ggml_type; /* or -1 */
    const struct am__shard *shard;
    char *unsupported; /* why it cannot be read, or NULL */
    bool listed;       /* in the checkpoint's index */
};

struct am__shard {
    char *name; /* within the checkpoint's folder */
    char *path; /* absolute */
    struct stat as_opened;
    struct am__stored_tensor *tensors; /* sorted by name */
    size_t count;
    struct am__metadata metadata;
    struct am__shard *next; /* of its checkpoint */
};

/* Fills in the shard's tensors and metadata from its open file. */
typedef am_status am__header_reader(struct am__shard *shard, int file, void *context);

/* The shard joins the front of the list, on failure too. */
am_status am__shard_load(struct am__shard **list, int folder, const char *name,
                         am__header_reader *read_header, void *context);
void am__shard_free(struct am__shard *shard);

/* Opens the file again, refusing one that has changed since its header was read. */
am_status am__shard_reopen(const struct am__shard *shard, int folder, int *file);

/* Appends a tensor with no name yet. It stays in place until the next is added. */
am_status am__shard_add_tensor(struct am__shard *shard, struct am__stored_tensor **stored);

/* Keeps this thread's error as the reason why the tensor cannot be read. Such a tensor fails only
 * the calls that ask for it. */
am_status am__mark_unsupported(struct am__stored_tensor *stored);

/* Sorts the tensors by offset. Fails if two overlap, or one ends beyond the file. */
am_status am__shard_check_extents(struct am__shard *shard);

/* Fails if two share a name. */
am_status am__sort_by_name(struct am__stored_tensor *tensors, size_t count);
struct am__stored_tensor *am__find_stored(struct am__stored_tensor *tensors, size_t count,
                                          const char *name);
