#include "os/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

const void *am__load_module(const char *name, const char *symbol)
{
    static const char here;
    char path[PATH_MAX];
    Dl_info self;
    const char *slash = dladdr(&here, &self) ? strrchr(self.dli_fname, '/') : NULL;
    void *library = NULL;
    if (slash && snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname),
                          self.dli_fname, name) < PATH_MAX)
        library = dlopen(path, RTLD_NOW);
    library = library ? library : dlopen(name, RTLD_NOW);
    return library ? dlsym(library, symbol) : NULL;
}
