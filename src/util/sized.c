#include "util/sized.h"

enum { LARGEST_STRUCT = 4096 };

static size_t size_of(const void *theirs, size_t first_size)
{
    size_t size = *(const size_t *)theirs;
    return size ? size : first_size;
}

am_status am__read_sized(void *ours, size_t our_size, size_t first_size, const void *theirs,
                         const char *type)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return AM_OK;
    size_t size = size_of(theirs, first_size);
    AM__CHECK_ARG(size >= first_size && size <= LARGEST_STRUCT,
                  "struct_size is %zu; set it to sizeof(%s)", size, type);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return am__fail(AM_ERR_UNSUPPORTED,
                            "%s sets a field that this version of allmesh lacks", type);
    memcpy(ours, theirs, am__min(size, our_size));
    return AM_OK;
}

void am__write_sized(void *theirs, const void *ours, size_t our_size, size_t first_size)
{
    size_t size = am__min(size_of(theirs, first_size), our_size);
    if (size > sizeof(size_t))
        memcpy((size_t *)theirs + 1, (const size_t *)ours + 1, size - sizeof(size_t));
}
