/* Reading tensors, or one rank's shard of them, and metadata from safetensors and GGUF files. */
#ifndef ALLMESH_CHECKPOINT_H
#define ALLMESH_CHECKPOINT_H

#include "split.h"

/* Several threads may read from one checkpoint at once. am_error(NULL) explains a failure. Every
 * pointer that these functions give stays valid until the checkpoint is closed. */
typedef struct am_checkpoint am_checkpoint;

/* Opens a safetensors file, the .index.json of a sharded checkpoint, a GGUF file, any part of a
 * split GGUF model, or a folder that holds one of them. Reads and validates the headers, and no
 * tensor data. */
AM_API am_status am_checkpoint_open(const char *path, am_checkpoint **checkpoint);
AM_API void am_checkpoint_close(am_checkpoint *checkpoint);

/* The tensors, sorted by name. NULL past the last. */
AM_API size_t am_checkpoint_count(const am_checkpoint *checkpoint);
AM_API const char *am_checkpoint_name(const am_checkpoint *checkpoint, size_t index);

/* A tensor's type and row-major shape, with NULL data. A quantised type is an AM_PACKED one. */
AM_API am_status am_checkpoint_describe(const am_checkpoint *checkpoint, const char *name,
                                        am_tensor *tensor);

/* Reads a whole tensor, or `range` along `dim` and no other byte of the file. `out` must have
 * that shape, and may be strided. It has the stored type, or both are float types, and then each
 * value is rounded once. */
AM_API am_status am_checkpoint_read(const am_checkpoint *checkpoint, const char *name,
                                    const am_tensor *out);
AM_API am_status am_checkpoint_read_slice(const am_checkpoint *checkpoint, const char *name,
                                          int dim, am_range range, const am_tensor *out);

/* Where and how a tensor is stored. */
typedef struct am_stored_tensor {
    size_t struct_size; /* set by the caller */
    const char *path;   /* of its file; absolute */
    size_t offset;      /* of its first byte, from the start of that file */
    size_t bytes;       /* for an unknown GGUF type, all up to the next tensor */
    /* As the format spells it, such as "BF16" or "Q4_K"; "" for an unknown GGUF type. */
    const char *type_name;
    int64_t ggml_type; /* the type's number in a GGUF file; -1 in a safetensors file */
} am_stored_tensor;

/* Works for a tensor that am_checkpoint_describe refuses as unsupported, too. */
AM_API am_status am_checkpoint_locate(const am_checkpoint *checkpoint, const char *name,
                                      am_stored_tensor *stored);

typedef enum am_metadata_kind {
    AM_METADATA_INTEGER = 1,
    AM_METADATA_FLOAT,
    AM_METADATA_BOOL,
    AM_METADATA_STRING,
    AM_METADATA_ARRAY,
    AM_METADATA_JSON /* a safetensors value that is not a valid string; `text` is its JSON */
} am_metadata_kind;

/* One value. The fields that do not apply to its kind are zero. */
typedef struct am_metadata {
    size_t struct_size; /* set by the caller */
    am_metadata_kind kind;
    am_metadata_kind element_kind; /* of an array */
    am_dtype dtype;                /* how a number or a bool, or an array of them, is stored */
    int64_t integer;               /* an integer, or a bool as 0 or 1; cast an AM_U64 back */
    double number;                 /* a float, or the double nearest to an integer */
    const char *text;              /* followed by a zero byte, and may hold some */
    size_t length;                 /* the bytes of `text`, or the elements of an array */
    const void *data;              /* an array of numbers or bools, as a C array of `dtype` */
    const void *handle;            /* for am_metadata_element */
} am_metadata;

/* The keys of GGUF's metadata or of safetensors' __metadata__, sorted. NULL past the last. */
AM_API size_t am_checkpoint_key_count(const am_checkpoint *checkpoint);
AM_API const char *am_checkpoint_key(const am_checkpoint *checkpoint, size_t index);

/* Fails with AM_ERR_ARGUMENT if there is no such key. */
AM_API am_status am_checkpoint_metadata(const am_checkpoint *checkpoint, const char *key,
                                        am_metadata *value);

/* An array's element, in constant time. The result may overwrite `array`. */
AM_API am_status am_metadata_element(const am_metadata *array, size_t index, am_metadata *element);

#endif
