/* The index of a sharded checkpoint: {"weight_map": {"tensor name": "file name", ...}}. */
#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <string.h>

#include "checkpoint/safetensors.h"

enum { MAX_INDEX_BYTES = 1 << 30 };

static bool leaves_folder(const char *file)
{
    static const char *const escapes[] = {"/*", "..", "../*", "*/..", "*/../*"};
    for (size_t i = 0; i < AM__COUNT(escapes); i++)
        if (fnmatch(escapes[i], file, 0) == 0)
            return true;
    return false;
}

static am_status find_or_load_shard(am_checkpoint *checkpoint, const char *file,
                                    struct am__shard **found)
{
    /* Newest first: neighbours in an index mostly share a file. */
    for (*found = checkpoint->shards; *found; *found = (*found)->next)
        if (strcmp((*found)->name, file) == 0)
            return AM_OK;
    AM__CHECK_FORMAT(!leaves_folder(file), "the file lies outside the index's folder");
    AM__TRY(am__shard_load(&checkpoint->shards, checkpoint->folder, file,
                           am__safetensors_read_header, NULL));
    *found = checkpoint->shards;
    return AM_OK;
}

static am_status mark_listed(am_checkpoint *checkpoint, const char *name, const char *file)
{
    AM__CHECK_FORMAT(file && *file, "tensor \"%.200s\" has no file name", name);
    struct am__shard *shard;
    am_status status = find_or_load_shard(checkpoint, file, &shard);
    AM__TRY(am__in_context(status, "\"%.200s\", listed for tensor \"%.200s\"", file, name));
    struct am__stored_tensor *stored = am__find_stored(shard->tensors, shard->count, name);
    AM__CHECK_FORMAT(stored, "tensor \"%.200s\" is not in \"%.200s\", as listed", name, file);
    stored->listed = true;
    return AM_OK;
}

static am_status visit_tensor(const char *name, struct am__json value, void *checkpoint)
{
    json_t *file;
    AM__TRY(am__json_decode(value, &file));
    am_status status = mark_listed(checkpoint, name, json_string_value(file));
    json_decref(file);
    return status;
}

static am_status visit_section(const char *key, struct am__json value, void *checkpoint)
{
    return strcmp(key, "weight_map") == 0 ? am__json_each_member(value, visit_tensor, checkpoint)
                                          : AM_OK;
}

am_status am__checkpoint_load_index(am_checkpoint *checkpoint)
{
    int file;
    struct stat info;
    AM__TRY(am__open_regular(checkpoint->folder, checkpoint->name, &file, &info));
    size_t length = (size_t)info.st_size;
    am_status status =
        length > MAX_INDEX_BYTES
            ? am__fail(AM_ERR_FORMAT, "it has %zu bytes, and an index may have 1 GiB", length)
            : am__json_read_object(file, 0, length, "an index", visit_section, checkpoint);
    am__close_file(file);
    if (status == AM_OK && !checkpoint->shards)
        return am__fail(AM_ERR_FORMAT, "not a checkpoint's index: no \"weight_map\" lists tensors");
    return status;
}
