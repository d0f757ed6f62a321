/* Walks SOURCE in the order of the manifest, following symbolic links. It asks about each name
 * within its open folder, which costs far less than by the whole path, as fts does. */
#pragma once

#include <sys/stat.h>

#include "sync/first_error.h"

struct found {
    const char *path;
    const char *name; /* as an entry has it */
    struct stat status;
};

typedef void source_visitor(const struct found *found, void *context);

/* Visits files and folders; anything else is an error. Stops at an error, also at a visitor's. */
bool walk_source(const char *source, source_visitor *visit, void *context,
                 struct first_error *error);
