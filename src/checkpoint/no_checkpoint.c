/* Stands in for the checkpoint reader in a build without Jansson, where no checkpoint opens. */
#include "allmesh/checkpoint.h"
#include "util/error.h"

static am_status built_out(void)
{
    return am__fail(AM_ERR_UNSUPPORTED,
                    "this build reads no checkpoints (ALLMESH_CHECKPOINTS is off)");
}

am_status am_checkpoint_open(const char *path, am_checkpoint **checkpoint)
{
    (void)path;
    if (checkpoint)
        *checkpoint = NULL;
    return built_out();
}

void am_checkpoint_close(am_checkpoint *checkpoint)
{
    (void)checkpoint;
}

size_t am_checkpoint_count(const am_checkpoint *checkpoint)
{
    (void)checkpoint;
    return 0;
}

const char *am_checkpoint_name(const am_checkpoint *checkpoint, size_t index)
{
    (void)checkpoint, (void)index;
    return NULL;
}

am_status am_checkpoint_describe(const am_checkpoint *checkpoint, const char *name,
                                 am_tensor *tensor)
{
    (void)checkpoint, (void)name, (void)tensor;
    return built_out();
}

am_status am_checkpoint_read(const am_checkpoint *checkpoint, const char *name,
                             const am_tensor *out)
{
    (void)checkpoint, (void)name, (void)out;
    return built_out();
}

am_status am_checkpoint_read_slice(const am_checkpoint *checkpoint, const char *name, int dim,
                                   am_range range, const am_tensor *out)
{
    (void)checkpoint, (void)name, (void)dim, (void)range, (void)out;
    return built_out();
}

am_status am_checkpoint_locate(const am_checkpoint *checkpoint, const char *name,
                               am_stored_tensor *stored)
{
    (void)checkpoint, (void)name, (void)stored;
    return built_out();
}

size_t am_checkpoint_key_count(const am_checkpoint *checkpoint)
{
    (void)checkpoint;
    return 0;
}

const char *am_checkpoint_key(const am_checkpoint *checkpoint, size_t index)
{
    (void)checkpoint, (void)index;
    return NULL;
}

am_status am_checkpoint_metadata(const am_checkpoint *checkpoint, const char *key,
                                 am_metadata *value)
{
    (void)checkpoint, (void)key, (void)value;
    return built_out();
}

am_status am_metadata_element(const am_metadata *array, size_t index, am_metadata *element)
{
    (void)array, (void)index, (void)element;
    return built_out();
}
