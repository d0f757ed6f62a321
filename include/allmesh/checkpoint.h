/* Reading tensors, or one rank's shard of them, from safetensors files. */
#ifndef ALLMESH_CHECKPOINT_H
#define ALLMESH_CHECKPOINT_H

#include "split.h"

/* Several threads may read from one checkpoint at once. am_error(NULL) explains a failure. */
typedef struct am_checkpoint am_checkpoint;

/* Opens a .safetensors file, the .index.json of a sharded checkpoint, or a folder that holds one
 * of them. Reads and validates the headers, and no tensor data. */
AM_API am_status am_checkpoint_open(const char *path, am_checkpoint **checkpoint);
AM_API void am_checkpoint_close(am_checkpoint *checkpoint);

/* The tensors, sorted by name. NULL past the last. */
AM_API size_t am_checkpoint_count(const am_checkpoint *checkpoint);
AM_API const char *am_checkpoint_name(const am_checkpoint *checkpoint, size_t index);

/* A tensor's type and shape, with NULL data. */
AM_API am_status am_checkpoint_describe(const am_checkpoint *checkpoint, const char *name,
                                        am_tensor *tensor);

/* Reads a whole tensor, or `range` along `dim` and no other byte of the file. `out` must have
 * that type and shape, and may be strided. */
AM_API am_status am_checkpoint_read(const am_checkpoint *checkpoint, const char *name,
                                    const am_tensor *out);
AM_API am_status am_checkpoint_read_slice(const am_checkpoint *checkpoint, const char *name,
                                          int dim, am_range range, const am_tensor *out);

#endif
