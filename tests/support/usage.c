#include "support/usage.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/check.h"

enum { LINE_BYTES = 4352 };

int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    CHECK(listing);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(listing);
    return count;
}

int shared_file(void)
{
    for (int descriptor = 0;; descriptor++) {
        char path[32], target[32] = "";
        CHECK_BELOW(descriptor, 4096);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "/memfd:allmesh"))
            return descriptor;
    }
}

size_t shared_file_bytes(void)
{
    struct stat file;
    CHECK(fstat(shared_file(), &file) == 0);
    return (size_t)file.st_blocks * 512;
}

static size_t bytes_in(const char *path, const char *field)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    size_t kibibytes = 0;
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file);)
        if (strncmp(line, field, strlen(field)) == 0)
            kibibytes = strtoull(line + strlen(field), NULL, 10);
    fclose(file);
    CHECK(kibibytes > 0);
    return kibibytes << 10;
}

static size_t status_bytes(const char *field)
{
    return bytes_in("/proc/self/status", field);
}

/* Not RssAnon of the status, which the kernel counts only roughly. */
size_t private_bytes(void)
{
    return bytes_in("/proc/self/smaps_rollup", "Anonymous:");
}

size_t page_table_bytes(void)
{
    return status_bytes("VmPTE:");
}

/* Each line starts "START-END rw-s". */
static void add_shared_mappings(struct usage *usage)
{
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file);) {
        char *rest;
        size_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (rest[4] == 's') {
            usage->shared_mappings++;
            usage->shared_bytes += end - start;
        }
    }
    fclose(file);
}

static size_t heap_bytes(void)
{
/* A sanitizer has its own heap, and threads that start glibc's at once corrupt that. */
#if !defined(__GLIBC__) || SANITIZED
    return 0;
#elif __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    struct mallinfo heap = mallinfo();
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
#endif
}

struct usage usage_now(void)
{
    struct usage usage = {
        .descriptors = count_entries("/proc/self/fd"),
        .threads = count_entries("/proc/self/task"),
        .mapped_bytes = status_bytes("VmSize:"),
        .peak_mapped_bytes = status_bytes("VmPeak:"),
        .heap_bytes = heap_bytes(),
    };
    add_shared_mappings(&usage);
    return usage;
}
