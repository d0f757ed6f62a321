#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/safetensors.h"
#include "util/sized.h"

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

/* Keeps the metadata of the shard whose name sorts first, and frees the others'. */
static void choose_metadata(am_checkpoint *checkpoint)
{
    checkpoint->first = checkpoint->shards;
    for (const struct am__shard *shard = checkpoint->shards; shard; shard = shard->next)
        if (strcasecmp(shard->name, checkpoint->first->name) < 0)
            checkpoint->first = shard;
    for (struct am__shard *shard = checkpoint->shards; shard; shard = shard->next)
        if (shard != checkpoint->first)
            am__metadata_free(&shard->metadata);
}

/* Absolute, so that they stay right when the program changes its working folder. */
static am_status set_paths(am_checkpoint *checkpoint)
{
    char base[PATH_MAX];
    if (*checkpoint->prefix == '/' || !am__working_folder(base, sizeof base))
        *base = '\0';
    const char *slash = *base && base[1] ? "/" : "";
    for (struct am__shard *shard = checkpoint->shards; shard; shard = shard->next) {
        char *path;
        AM__CHECK_ALLOC(asprintf(&path, "%s%s%s%s", base, slash, checkpoint->prefix, shard->name) >=
                        0);
        shard->path = path;
    }
    return AM_OK;
}

/* The content decides, since some caches name files by their hash. For a file of neither format,
 * the name decides which reader explains the failure. */
static am_status load_by_format(am_checkpoint *checkpoint)
{
    int file;
    struct stat info;
    struct am__magic magic;
    AM__TRY(am__open_regular(checkpoint->folder, checkpoint->name, &file, &info));
    am_status status = am__read_magic(file, &info, &magic);
    am__close_file(file);
    AM__TRY(status);
    bool named_gguf = fnmatch("*.gguf", checkpoint->name, FNM_CASEFOLD) == 0;
    if (am__magic_is(&magic, "GGUF") || (named_gguf && !am__begins_like_safetensors(&magic)))
        return am__checkpoint_load_gguf(checkpoint);
    return am__shard_load(&checkpoint->shards, checkpoint->folder, checkpoint->name,
                          am__safetensors_read_header, NULL);
}

static am_status load_files(am_checkpoint *checkpoint)
{
    bool is_index = fnmatch("*.json", checkpoint->name, FNM_CASEFOLD) == 0;
    AM__TRY(is_index ? am__checkpoint_load_index(checkpoint) : load_by_format(checkpoint));
    choose_metadata(checkpoint);
    AM__TRY(set_paths(checkpoint));
    return collect_tensors(checkpoint, is_index);
}

static am_status load(am_checkpoint *checkpoint, const char *path)
{
    am_status status = am__checkpoint_resolve(checkpoint, path);
    AM__TRY(am__in_context(status, "%.400s", path));
    status = load_files(checkpoint);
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

static am_status find_any(const am_checkpoint *checkpoint, const char *name,
                          const struct am__stored_tensor **stored)
{
    AM__CHECK_ARG(checkpoint && name, "the %s is NULL", name ? "checkpoint" : "tensor's name");
    *stored = am__find_stored(checkpoint->tensors, checkpoint->count, name);
    AM__CHECK_ARG(*stored, "%.300s%s: no tensor is named \"%.200s\"", checkpoint->prefix,
                  checkpoint->name, name);
    return AM_OK;
}

am_status am__checkpoint_find(const am_checkpoint *checkpoint, const char *name,
                              const struct am__stored_tensor **stored)
{
    AM__TRY(find_any(checkpoint, name, stored));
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

am_status am_checkpoint_locate(const am_checkpoint *checkpoint, const char *name,
                               am_stored_tensor *stored)
{
    AM__CHECK_ARG(stored, "am_checkpoint_locate: stored is NULL");
    const struct am__stored_tensor *found;
    AM__TRY(find_any(checkpoint, name, &found));
    am_stored_tensor place = {.path = found->shard->path,
                              .offset = found->offset,
                              .bytes = found->bytes,
                              .type_name = found->type_name,
                              .ggml_type = found->ggml_type};
    am__write_sized(stored, &place, sizeof place, AM__SIZE_THROUGH(am_stored_tensor, ggml_type));
    return AM_OK;
}

size_t am_checkpoint_key_count(const am_checkpoint *checkpoint)
{
    return checkpoint ? checkpoint->first->metadata.count : 0;
}

const char *am_checkpoint_key(const am_checkpoint *checkpoint, size_t index)
{
    if (index >= am_checkpoint_key_count(checkpoint))
        return NULL;
    return checkpoint->first->metadata.entries[index].key;
}

am_status am_checkpoint_metadata(const am_checkpoint *checkpoint, const char *key,
                                 am_metadata *value)
{
    AM__CHECK_ARG(checkpoint && key && value, "am_checkpoint_metadata: %s is NULL",
                  !checkpoint ? "checkpoint"
                  : key       ? "value"
                              : "key");
    const struct am__shard *shard = checkpoint->first;
    am_metadata found;
    if (am__metadata_find(&shard->metadata, key, &found)) {
        am__write_sized(value, &found, sizeof found, AM__SIZE_THROUGH(am_metadata, handle));
        return AM_OK;
    }
    AM__CHECK_FORMAT(!shard->metadata.incomplete,
                     "%.300s%s: the key \"%.200s\" is not in the readable part of the metadata: %s",
                     checkpoint->prefix, shard->name, key, shard->metadata.incomplete);
    return am__fail(AM_ERR_ARGUMENT, "%.300s%s: the metadata has no key \"%.200s\"",
                    checkpoint->prefix, shard->name, key);
}
