#include "os/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/hash.h"
#include "util/parse.h"

int am__pid(void)
{
    return getpid();
}

int am__parent_pid(void)
{
    return getppid();
}

/* What follows a key and its separator in a file of /proc, to be freed; or NULL. A `pid` of 0
 * means the host's file. */
static char *read_entry(int pid, const char *name, const char *key, char separator, char end)
{
    char path[64], *entry = NULL, *value = NULL;
    snprintf(path, sizeof path, "/proc/%.0d/%s", pid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    size_t length = strlen(key), capacity = 0;
    while (!value && getdelim(&entry, &capacity, end, file) > 0)
        if (strncmp(entry, key, length) == 0 && entry[length] == separator)
            value = strdup(entry + length + 1);
    free(entry);
    fclose(file);
    return value;
}

int am__parent_of(int pid)
{
    char *text = read_entry(pid, "status", "PPid", ':', '\n');
    int parent = text ? (int)strtol(text, NULL, 10) : 0;
    free(text);
    return parent;
}

bool am__started_with_same(int pid, const char *variable)
{
    char *theirs = read_entry(pid, "environ", variable, '=', '\0'), *own = getenv(variable);
    bool same = theirs && own ? strcmp(theirs, own) == 0 : !theirs && !own;
    free(theirs);
    return same;
}

void am__host_name(char *name, size_t room)
{
    struct utsname system;
    uname(&system);
    snprintf(name, room, "%s", system.nodename);
}

void am__processor_name(char *name, size_t room)
{
    /* On aarch64 the kernel tells no model, so the architecture stands in. */
    struct utsname system;
    uname(&system);
    char *model = read_entry(0, "cpuinfo", "model name\t", ':', '\n');
    size_t length;
    const char *text = am__trim(model ? model : system.machine, &length);
    snprintf(name, room, "%.*s", (int)length, text);
    free(model);
}

uint64_t am__boot_id(void)
{
    uint64_t hash = 0;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    for (int c; file && (c = getc(file)) != EOF;)
        hash = am__fold(hash, (uint64_t)c);
    if (file)
        fclose(file);
    return hash;
}
