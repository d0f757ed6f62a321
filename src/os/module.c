#include "os/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const void *am__load_module(const char *name, const char *symbol)
{
    static const char here;
    char path[PATH_MAX];
    Dl_info self;
    const char *slash = dladdr(&here, &self) ? strrchr(self.dli_fname, '/') : NULL;
    /* If it is there and cannot be loaded, a search elsewhere would hide the reason. */
    if (slash &&
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
                 name) < PATH_MAX &&
        access(path, F_OK) == 0)
        name = path;
    void *library = dlopen(name, RTLD_NOW);
    return library ? dlsym(library, symbol) : NULL;
}
