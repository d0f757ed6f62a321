/* From the caller's path to a folder and a name in it. Links are not resolved: in a Hugging Face
 * cache the index is a link to a blob, and the shards' names lie beside the link. */
#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/gguf.h"

/* The first pattern that matches anything decides, and must match just one file. */
static const char *const preferred[] = {
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index.json",
    "*.safetensors",
};

static am_status choose_safetensors(struct dirent *const *files, int count, const char **chosen)
{
    *chosen = NULL;
    for (size_t p = 0; p < AM__COUNT(preferred) && !*chosen; p++) {
        for (int i = 0; i < count; i++) {
            if (fnmatch(preferred[p], files[i]->d_name, FNM_PERIOD) != 0)
                continue;
            AM__CHECK_FORMAT(!*chosen,
                             "the folder holds both %s and %s, and no one index; name a file",
                             *chosen, files[i]->d_name);
            *chosen = files[i]->d_name;
        }
    }
    return AM_OK;
}

/* GGUF files that are published beside a model: its vision projector and its importance matrix. */
static bool is_companion(const char *name)
{
    static const char *const patterns[] = {"*mmproj*", "imatrix*", "*.imatrix.gguf"};
    for (size_t i = 0; i < AM__COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool are_parts_of_one_model(const char *a, const char *b)
{
    struct am__gguf_part_name left = am__gguf_part_name(a), right = am__gguf_part_name(b);
    return left.count && left.count == right.count && left.number != right.number &&
           left.stem == right.stem && strncasecmp(a, b, left.stem) == 0;
}

/* Among either the companions or the other files. */
static am_status choose_gguf(struct dirent *const *files, int count, bool companions,
                             const char **chosen)
{
    for (int i = 0; i < count; i++) {
        const char *name = files[i]->d_name;
        AM__ASSUME(name);
        if (fnmatch("*.gguf", name, FNM_PERIOD | FNM_CASEFOLD) != 0 ||
            is_companion(name) != companions)
            continue;
        if (*chosen)
            AM__CHECK_FORMAT(are_parts_of_one_model(*chosen, name),
                             "the folder holds both %s and %s; name a file", *chosen, name);
        else
            *chosen = name;
    }
    return AM_OK;
}

static am_status choose(struct dirent *const *files, int count, const char **chosen)
{
    AM__TRY(choose_safetensors(files, count, chosen));
    if (!*chosen)
        AM__TRY(choose_gguf(files, count, false, chosen));
    if (!*chosen)
        AM__TRY(choose_gguf(files, count, true, chosen));
    AM__CHECK_FORMAT(*chosen,
                     "the folder holds no .safetensors file, no index of any, and no .gguf file");
    return AM_OK;
}

static void free_listing(struct dirent **files, int count)
{
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
}

static am_status locate_in_folder(am_checkpoint *checkpoint, const char *path)
{
    struct dirent **files;
    int count = am__list_folder(path, &files);
    if (count < 0)
        return am__fail_errno("cannot list the folder");
    const char *chosen;
    am_status status = choose(files, count, &chosen);
    if (status == AM_OK)
        snprintf(checkpoint->name, sizeof checkpoint->name, "%s", chosen);
    free_listing(files, count);
    snprintf(checkpoint->prefix, sizeof checkpoint->prefix, "%s%s", path,
             path[strlen(path) - 1] == '/' ? "" : "/");
    return status;
}

am_status am__checkpoint_resolve(am_checkpoint *checkpoint, const char *path)
{
    struct stat info;
    if (!am__stat(path, &info))
        return am__fail_errno("cannot open");
    if (S_ISDIR(info.st_mode)) {
        AM__TRY(locate_in_folder(checkpoint, path));
    } else {
        const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
        snprintf(checkpoint->prefix, sizeof checkpoint->prefix, "%.*s", (int)(name - path), path);
        snprintf(checkpoint->name, sizeof checkpoint->name, "%s", name);
    }
    checkpoint->folder = am__open_folder(*checkpoint->prefix ? checkpoint->prefix : ".");
    return checkpoint->folder < 0 ? am__fail_errno("cannot open its folder") : AM_OK;
}

void am__checkpoint_match_case(const am_checkpoint *checkpoint, char *name)
{
    char path[sizeof checkpoint->prefix + sizeof checkpoint->name];
    snprintf(path, sizeof path, "%s%s", checkpoint->prefix, name);
    struct stat info;
    if (am__stat(path, &info))
        return;
    struct dirent **files;
    int count = am__list_folder(*checkpoint->prefix ? checkpoint->prefix : ".", &files);
    if (count < 0)
        return;
    for (int i = 0; i < count; i++)
        if (strcasecmp(files[i]->d_name, name) == 0)
            memcpy(name, files[i]->d_name, strlen(name) + 1);
    free_listing(files, count);
}
