/* From the caller's path to a folder and a name in it. Links are not resolved: in a Hugging Face
 * cache the index is a link to a blob, and the shards' names lie beside the link. */
#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* The first pattern that matches anything decides, and must match just one file. */
static const char *const preferred[] = {
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index.json",
    "*.safetensors",
};

static am_status choose(struct dirent *const *files, int count, const char **chosen)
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
    AM__CHECK_FORMAT(*chosen, "the folder holds no .safetensors file and no index of any");
    return AM_OK;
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
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
    snprintf(checkpoint->prefix, sizeof checkpoint->prefix, "%s%s", path,
             path[strlen(path) - 1] == '/' ? "" : "/");
    return status;
}

am_status am__checkpoint_locate(am_checkpoint *checkpoint, const char *path)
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
