#include "checkpoint/shard.h"

#include <stdint.h>
#include <string.h>

#include "checkpoint/grow.h"

am_status am__shard_load(struct am__shard **list, int folder, const char *name,
                         am__header_reader *read_header, void *context)
{
    struct am__shard *shard = malloc(sizeof *shard);
    if (!shard)
        return am__fail(AM_ERR_MEMORY, "no memory for a file's tensors");
    *shard = (struct am__shard){.name = strdup(name), .next = *list};
    *list = shard;
    shard->tensors = am__grow(NULL, 0, sizeof *shard->tensors); /* qsort takes no NULL */
    AM__CHECK_ALLOC(shard->name && shard->tensors);
    int file;
    AM__TRY(am__open_regular(folder, name, &file, &shard->as_opened));
    am_status status = read_header(shard, file, context);
    am__close_file(file);
    return status;
}

void am__shard_free(struct am__shard *shard)
{
    for (size_t i = 0; i < shard->count; i++) {
        free(shard->tensors[i].name);
        free(shard->tensors[i].unsupported);
    }
    free(shard->tensors);
    am__metadata_free(&shard->metadata);
    free(shard->path);
    free(shard->name);
    free(shard);
}

static am_status check_unchanged(const struct stat *then, const struct stat *now)
{
    AM__CHECK_FORMAT(now->st_size == then->st_size,
                     "the file %s from %jd to %jd bytes after it was opened",
                     now->st_size < then->st_size ? "shrank" : "grew", (intmax_t)then->st_size,
                     (intmax_t)now->st_size);
    AM__CHECK_FORMAT(now->st_ino == then->st_ino && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
                         now->st_mtim.tv_nsec == then->st_mtim.tv_nsec,
                     "the file was modified or replaced after it was opened");
    return AM_OK;
}

am_status am__shard_reopen(const struct am__shard *shard, int folder, int *file)
{
    struct stat now;
    AM__TRY(am__open_regular(folder, shard->name, file, &now));
    am_status status = check_unchanged(&shard->as_opened, &now);
    if (status != AM_OK)
        am__close_file(*file);
    return status;
}

am_status am__shard_add_tensor(struct am__shard *shard, struct am__stored_tensor **stored)
{
    *stored = am__grow(shard->tensors, shard->count, sizeof **stored);
    if (!*stored)
        return am__fail(AM_ERR_MEMORY, "no memory for %zu tensors", shard->count + 1);
    shard->tensors = *stored;
    *stored += shard->count++;
    **stored = (struct am__stored_tensor){.ggml_type = -1, .shard = shard};
    return AM_OK;
}

am_status am__mark_unsupported(struct am__stored_tensor *stored)
{
    stored->unsupported = strdup(am__last_error());
    return stored->unsupported ? AM_OK : am__fail(AM_ERR_MEMORY, "no memory to describe it");
}

static int by_offset(const void *left, const void *right)
{
    const struct am__stored_tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

am_status am__shard_check_extents(struct am__shard *shard)
{
    qsort(shard->tensors, shard->count, sizeof *shard->tensors, by_offset);
    size_t size = (size_t)shard->as_opened.st_size;
    for (size_t i = 0, end = 0; i < shard->count; i++) {
        const struct am__stored_tensor *next = &shard->tensors[i];
        AM__CHECK_FORMAT(next->offset >= end, "tensor \"%.200s\" overlaps tensor \"%.200s\"",
                         next->name, next[-1].name);
        AM__CHECK_FORMAT(!__builtin_add_overflow(next->offset, next->bytes, &end) && end <= size,
                         "truncated: tensor \"%.200s\" ends at byte %zu, the file at %zu",
                         next->name, end, size);
    }
    return AM_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct am__stored_tensor *)a)->name,
                  ((const struct am__stored_tensor *)b)->name);
}

am_status am__sort_by_name(struct am__stored_tensor *tensors, size_t count)
{
    qsort(tensors, count, sizeof *tensors, by_name);
    for (size_t i = 1; i < count; i++) {
        const struct am__stored_tensor *a = &tensors[i - 1], *b = &tensors[i];
        if (by_name(a, b) != 0)
            continue;
        AM__CHECK_FORMAT(a->shard != b->shard, "it lists \"%.200s\" twice", a->name);
        return am__fail(AM_ERR_FORMAT, "it lists \"%.200s\" twice, in \"%s\" and in \"%s\"",
                        a->name, a->shard->name, b->shard->name);
    }
    return AM_OK;
}

struct am__stored_tensor *am__find_stored(struct am__stored_tensor *tensors, size_t count,
                                          const char *name)
{
    struct am__stored_tensor key = {.name = (char *)name};
    return bsearch(&key, tensors, count, sizeof *tensors, by_name);
}
