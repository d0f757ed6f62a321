#include "device/cuda/nccl_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { OLDEST = NCCL_VERSION(2, 18, 0) };

struct nccl nccl;
static char trouble[300];

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        snprintf(trouble, sizeof trouble, "this NCCL lacks %s", name);
    return function;
}

static void load(void)
{
    int version = 0;
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    if (!library) {
        snprintf(trouble, sizeof trouble, "NCCL is missing: %s", dlerror());
        return;
    }
#define NCCL_FIND(name) nccl.name = find(library, "nccl" #name);
    NCCL_FUNCTIONS(NCCL_FIND)
    if (!*trouble && (nccl.GetVersion(&version) != ncclSuccess || version < OLDEST))
        snprintf(trouble, sizeof trouble, "NCCL is of version %d, older than %d", version, OLDEST);
}

const char *load_nccl(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *trouble ? trouble : NULL;
}
