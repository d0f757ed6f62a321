#include "bootstrap/ancestors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_proc_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

pid_t am__parent_of(pid_t pid)
{
    static const char label[] = "PPid:";
    FILE *file = open_proc_file(pid, "status");
    if (!file)
        return 0;
    pid_t parent = 0;
    for (char line[128]; !parent && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            parent = (pid_t)strtol(line + strlen(label), NULL, 10);
    fclose(file);
    return parent;
}

static void compare_entry(const char *entry, const char *name, bool *same)
{
    size_t length = strlen(name);
    if (strncmp(entry, name, length) != 0 || entry[length] != '=')
        return;
    const char *own = getenv(name);
    *same = own && strcmp(own, entry + length + 1) == 0;
}

void am__compare_environment(pid_t pid, const char *const *names, size_t count, bool *same)
{
    for (size_t i = 0; i < count; i++)
        same[i] = !names[i] || !getenv(names[i]);
    FILE *file = open_proc_file(pid, "environ");
    if (!file)
        return;
    char *entry = NULL;
    for (size_t capacity = 0; getdelim(&entry, &capacity, '\0', file) > 0;)
        for (size_t i = 0; i < count; i++)
            if (names[i])
                compare_entry(entry, names[i], &same[i]);
    free(entry);
    fclose(file);
}
