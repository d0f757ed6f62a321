#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static am_status collect_tensors(am_checkpoint *checkpoint, bool only_listed)
{
    size_t most = 0;
    for (const struct am__shard *shard = checkpoint->shards; shard; shard = shard->next)
        most += shard->count;
    checkpoint->tensors = calloc(most + 1, sizeof *checkpoint->tensors);
    if (!checkpoint->tensors)
        return am__fail(AM_ERR_MEMORY, "no memory for %zu tensors", most);
    for (const struct am__shard *shard = checkpoint->shards; shard; shard = shard->next)
        for (size_t i = 0; i < shard->count; i++)
            if (shard->tensors[i].listed || !only_listed)
                checkpoint->tensors[checkpoint->count++] = shard->tensors[i];
    return am__sort_by_name(checkpoint->tensors, checkpoint->count);
}

static am_status load(am_checkpoint *checkpoint, const char *path)
{
    am_status status = am__checkpoint_locate(checkpoint, path);
    AM__TRY(am__in_context(status, "%.400s", path));
    bool is_index = fnmatch("*.json", checkpoint->name, FNM_CASEFOLD) == 0;
    status = is_index ? am__checkpoint_load_index(checkpoint)
                      : am__shard_load(&checkpoint->shards, checkpoint->folder, checkpoint->name);
    if (status == AM_OK)
        status = collect_tensors(checkpoint, is_index);
    return am__in_context(status, "%.300s%s", checkpoint->prefix, checkpoint->name);
}

am_status am_checkpoint_open(const char *path, am_checkpoint **checkpoint)
{
    AM__CHECK_ARG(checkpoint, "am_checkpoint_open: checkpoint is NULL");
    *checkpoint = NULL;
    AM__CHECK_ARG(path && *path, "am_checkpoint_open: the path is NULL or empty");
    am_checkpoint *opened = calloc(1, sizeof *opened);
    if (!opened)
        return am__fail(AM_ERR_MEMORY, "no memory for a checkpoint");
    opened->folder = -1;
    am_status status = load(opened, path);
    if (status == AM_OK)
        *checkpoint = opened;
    else
        am_checkpoint_close(opened);
    return status;
}

void am_checkpoint_close(am_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    if (checkpoint->folder >= 0)
        am__close_file(checkpoint->folder);
    for (struct am__shard *shard = checkpoint->shards, *next; shard; shard = next) {
        next = shard->next;
        am__shard_free(shard);
    }
    free(checkpoint->tensors);
    free(checkpoint);
}

size_t am_checkpoint_count(const am_checkpoint *checkpoint)
{
    return checkpoint ? checkpoint->count : 0;
}

const char *am_checkpoint_name(const am_checkpoint *checkpoint, size_t index)
{
    return index < am_checkpoint_count(checkpoint) ? checkpoint->tensors[index].name : NULL;
}

am_status am__checkpoint_find(const am_checkpoint *checkpoint, const char *name,
                              const struct am__stored_tensor **stored)
{
    AM__CHECK_ARG(checkpoint && name, "the %s is NULL", name ? "checkpoint" : "tensor's name");
    *stored = am__find_stored(checkpoint->tensors, checkpoint->count, name);
    AM__CHECK_ARG(*stored, "%.300s%s: no tensor is named \"%.200s\"", checkpoint->prefix,
                  checkpoint->name, name);
    if ((*stored)->unsupported)
        return am__fail(AM_ERR_UNSUPPORTED, "%.300s%s: tensor \"%.200s\": %s", checkpoint->prefix,
                        (*stored)->shard->name, name, (*stored)->unsupported);
    return AM_OK;
}

am_status am_checkpoint_describe(const am_checkpoint *checkpoint, const char *name,
                                 am_tensor *tensor)
{
    AM__CHECK_ARG(tensor, "am_checkpoint_describe: tensor is NULL");
    const struct am__stored_tensor *stored;
    AM__TRY(am__checkpoint_find(checkpoint, name, &stored));
    *tensor = stored->tensor;
    return AM_OK;
}
