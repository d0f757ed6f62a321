/* A user's library. */
#include <allmesh.h>

const char *own_version(void)
{
    return am_version();
}
