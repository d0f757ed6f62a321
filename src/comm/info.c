#include "allmesh/info.h"

#define QUOTED(number) #number
#define VERSION(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *am_version(void)
{
    return VERSION(AM_VERSION_MAJOR, AM_VERSION_MINOR, AM_VERSION_PATCH);
}
