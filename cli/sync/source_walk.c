#include "sync/source_walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "sync/file_io.h"
#include "sync/manifest.h"

/* A folder that the walk is in. */
struct level {
    int folder;
    dev_t device;
    ino_t inode;
    size_t path_length; /* with a slash at its end */
    struct dirent **names;
    int count, next;
};

struct walk {
    struct first_error *error;
    char path[PATH_MAX + NAME_MAX + 2];
    struct level *levels;
    size_t depth;
};

static int is_listed(const struct dirent *name)
{
    return strcmp(name->d_name, ".") != 0 && strcmp(name->d_name, "..") != 0 &&
           strncmp(name->d_name, STAGING, strlen(STAGING)) != 0;
}

static int compare_names(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

static bool cannot_read(const struct walk *walk)
{
    return set_error_errno(walk->error, "cannot read %s", walk->path);
}

static bool examine(const struct walk *walk, int parent, const char *name, struct stat *status)
{
    if (fstatat(parent, name, status, 0) != 0)
        return errno == ENOENT && fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) == 0
                   ? set_error(walk->error, "%s is a link to nothing", walk->path)
                   : cannot_read(walk);
    if (S_ISREG(status->st_mode))
        return true;
    if (!S_ISDIR(status->st_mode))
        return set_error(walk->error, "%s is neither a file nor a folder", walk->path);
    for (size_t i = 0; i < walk->depth; i++)
        if (walk->levels[i].device == status->st_dev && walk->levels[i].inode == status->st_ino)
            return set_error(walk->error, "%s leads back to a folder above it", walk->path);
    return true;
}

static void enter(struct walk *walk, int parent, const char *name, const struct stat *status)
{
    struct level level = {openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC), status->st_dev,
                          status->st_ino, .path_length = strlen(walk->path)};
    if (level.folder < 0 ||
        (level.count = scandirat(level.folder, ".", &level.names, is_listed, compare_names)) < 0) {
        cannot_read(walk);
        close_file(&level.folder);
        return;
    }
    if (walk->path[level.path_length - 1] != '/')
        walk->path[level.path_length++] = '/';
    walk->levels = allocated(reallocarray(walk->levels, walk->depth + 1, sizeof level));
    walk->levels[walk->depth++] = level;
}

static void leave(struct walk *walk)
{
    struct level *level = &walk->levels[--walk->depth];
    for (int i = 0; i < level->count; i++)
        free(level->names[i]);
    free(level->names);
    close_file(&level->folder);
}

static bool set_path(struct walk *walk, size_t start, const char *name)
{
    size_t length = strnlen(name, sizeof walk->path - 1 - start);
    memcpy(walk->path + start, name, length);
    walk->path[start + length] = 0;
    return start + length < PATH_MAX ||
           set_error(walk->error, "a path is too long: %s", walk->path);
}

bool walk_source(const char *source, source_visitor *visit, void *context,
                 struct first_error *error)
{
    struct walk walk = {.error = error};
    struct found found = {.path = walk.path, .name = basename(source)};
    int parent = AT_FDCWD;
    for (const char *name = source; name;) {
        size_t start = walk.depth ? walk.levels[walk.depth - 1].path_length : 0;
        if (set_path(&walk, start, name) && examine(&walk, parent, name, &found.status)) {
            visit(&found, context);
            if (S_ISDIR(found.status.st_mode))
                enter(&walk, parent, name, &found.status);
        }
        for (name = NULL; walk.depth && !name;) {
            struct level *level = &walk.levels[walk.depth - 1];
            if (level->next == level->count || error->text[0]) {
                leave(&walk);
                continue;
            }
            parent = level->folder;
            name = level->names[level->next++]->d_name;
            found.name = walk.path + walk.levels[0].path_length;
        }
    }
    free(walk.levels);
    return !error->text[0];
}
