#include "checkpoint/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_BYTES = 8,
    MAX_HEADER_BYTES = 100000000, /* the format's own limit */
    MAGIC_BYTES = 32
};

/* Files that get mistaken for a checkpoint, by their first bytes. */
static const struct {
    const char *magic, *what;
} foreign_files[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {"PK\3\4", "a zip archive, such as a PyTorch .bin or .pt file; convert it first"},
    {"\x80\2", "a pickle, such as an old PyTorch .bin file; convert it first"},
    {"\x80\4", "a pickle; convert it first"},
    {"GGUF", "a GGUF file"},
    {"\x93NUMPY", "a NumPy .npy file"},
    {"\x89HDF", "an HDF5 file"},
    {"\x1F\x8B", "compressed with gzip"},
    {"<", "a web page, perhaps left by a failed download"},
    {"{", "JSON; an index's name must end in .json"},
};

static am_status refuse_foreign(const char *magic, uint64_t length)
{
    for (size_t i = 0; i < AM__COUNT(foreign_files); i++)
        if (strncmp(magic, foreign_files[i].magic, strlen(foreign_files[i].magic)) == 0)
            return am__fail(AM_ERR_FORMAT, "not a safetensors file: it is %s",
                            foreign_files[i].what);
    if (length > MAX_HEADER_BYTES)
        return am__fail(AM_ERR_FORMAT,
                        "not a safetensors file: its header length is %" PRIu64
                        " bytes, and the format allows %d",
                        length, MAX_HEADER_BYTES);
    return am__fail(AM_ERR_FORMAT, "not a safetensors file: its header is not a JSON object");
}

static am_status read_header(struct am__shard *shard, int file)
{
    size_t size = (size_t)shard->as_opened.st_size;
    AM__CHECK_FORMAT(size > LENGTH_BYTES, "truncated: %zu bytes are too few for a header", size);
    char magic[MAGIC_BYTES] = {0};
    AM__TRY(am__read_at(file, magic, am__min(size, sizeof magic), 0));
    uint64_t claimed;
    memcpy(&claimed, magic, LENGTH_BYTES);
    claimed = le64toh(claimed);
    char first = magic[LENGTH_BYTES];
    if (claimed == 0 || claimed > MAX_HEADER_BYTES || !first || !strchr("{ \t\r\n", first))
        return refuse_foreign(magic, claimed);
    AM__CHECK_FORMAT(claimed <= size - LENGTH_BYTES,
                     "truncated: the header ends at byte %zu, the file at %zu",
                     LENGTH_BYTES + (size_t)claimed, size);
    return am__parse_header(shard, file, LENGTH_BYTES, claimed);
}

am_status am__shard_load(struct am__shard **list, int folder, const char *name)
{
    struct am__shard *shard = malloc(sizeof *shard);
    if (!shard)
        return am__fail(AM_ERR_MEMORY, "no memory for a file's tensors");
    *shard = (struct am__shard){.name = strdup(name), .next = *list};
    *list = shard;
    if (!shard->name)
        return am__fail(AM_ERR_MEMORY, "no memory for a file's name");
    int file;
    AM__TRY(am__open_regular(folder, name, &file, &shard->as_opened));
    am_status status = read_header(shard, file);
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

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct am__stored_tensor *)a)->name,
                  ((const struct am__stored_tensor *)b)->name);
}

am_status am__sort_by_name(struct am__stored_tensor *tensors, size_t count)
{
    qsort(tensors, count, sizeof *tensors, by_name);
    for (size_t i = 1; i < count; i++)
        AM__CHECK_FORMAT(by_name(&tensors[i - 1], &tensors[i]) != 0, "it lists \"%.200s\" twice",
                         tensors[i].name);
    return AM_OK;
}

struct am__stored_tensor *am__find_stored(struct am__stored_tensor *tensors, size_t count,
                                          const char *name)
{
    struct am__stored_tensor key = {.name = (char *)name};
    return bsearch(&key, tensors, count, sizeof *tensors, by_name);
}
