#include "os/process.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

int am__pid(void)
{
    return getpid();
}

void am__host_name(char *name, size_t room)
{
    struct utsname system;
    uname(&system);
    snprintf(name, room, "%s", system.nodename);
}
