#include "checkpoint/magic.h"

#include <string.h>

/* Files that get mistaken for a checkpoint, by their first bytes. */
static const struct {
    const char *magic, *what;
} foreign_files[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {"PK\3\4", "a zip archive, such as a PyTorch .bin or .pt file; convert it first"},
    {"\x80\2", "a pickle, such as an old PyTorch .bin file; convert it first"},
    {"\x80\4", "a pickle; convert it first"},
    {"GGUF", "a GGUF file"},
    {"lmgg", "a GGML file, older than GGUF; convert it first"},
    {"fmgg", "a GGMF file, older than GGUF; convert it first"},
    {"tjgg", "a GGJT file, older than GGUF; convert it first"},
    {"\x93NUMPY", "a NumPy .npy file"},
    {"\x89HDF", "an HDF5 file"},
    {"\x1F\x8B", "compressed with gzip"},
    {"<", "a web page, perhaps left by a failed download"},
    {"{", "JSON; an index's name must end in .json"},
};

am_status am__read_magic(int file, const struct stat *info, struct am__magic *magic)
{
    *magic = (struct am__magic){0};
    return am__read_at(file, magic->bytes, am__min((size_t)info->st_size, sizeof magic->bytes), 0);
}

bool am__magic_is(const struct am__magic *magic, const char *start)
{
    return strncmp(magic->bytes, start, strlen(start)) == 0;
}

am_status am__check_not_foreign(const struct am__magic *magic, const char *format)
{
    for (size_t i = 0; i < AM__COUNT(foreign_files); i++)
        AM__CHECK_FORMAT(!am__magic_is(magic, foreign_files[i].magic), "not a %s file: it is %s",
                         format, foreign_files[i].what);
    return AM_OK;
}
