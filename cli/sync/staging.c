#include "sync/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "sync/file_io.h"

#define PARTIAL "v1-"

/* The kernel lists an open file's mount in /proc on every file system, and before statx did. */
struct mount mount_of(int folder)
{
    struct stat status = {0};
    char path[64], text[256] = "";
    fstat(folder, &status);
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", folder);
    int info = open(path, O_RDONLY | O_CLOEXEC);
    const char *id =
        info >= 0 && read(info, text, sizeof text - 1) > 0 ? strstr(text, "mnt_id:") : NULL;
    close_file(&info);
    return (struct mount){status.st_dev, id ? strtoull(id + strlen("mnt_id:"), NULL, 10) : 0};
}

/* Before Linux 5.8 it hid write errors, and on a network it may not reach the server's disk. */
static bool can_trust_syncfs(int folder)
{
    struct utsname system;
    return volume_of(folder).is_private && uname(&system) == 0 &&
           strverscmp(system.release, "5.8") >= 0;
}

bool staging_open(struct staging *staging, int top, const char *name)
{
    *staging = (struct staging){mount_of(top), .top = top, .folder = -1, .lock = -1,
                                .flushes_whole = can_trust_syncfs(top)};
    snprintf(staging->name, sizeof staging->name, "%s", name);
    if (mkdirat(top, name, 0700) == 0 || errno == EEXIST)
        staging->folder = openat(top, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return staging->folder >= 0;
}

static DIR *list_files(const struct staging *staging)
{
    int folder = openat(staging->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? NULL : fdopendir(folder);
}

static bool holds_partials(const struct staging *staging)
{
    DIR *listing = list_files(staging);
    if (!listing)
        return true;
    const struct dirent *found;
    while ((found = readdir(listing)) && strncmp(found->d_name, PARTIAL, strlen(PARTIAL)) != 0)
        continue;
    bool holds = found;
    closedir(listing);
    return holds;
}

/* A sync that ends unlinks its lock file, and a lock on that file then keeps nobody out. */
static bool is_lock_current(const struct staging *staging)
{
    struct stat held, named;
    return fstat(staging->lock, &held) == 0 &&
           fstatat(staging->folder, LOCK_NAME, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           held.st_ino == named.st_ino;
}

/* The lock ends with its process. */
bool staging_lock(struct staging *staging)
{
    staging->lock =
        openat(staging->folder, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (staging->lock < 0 || (flock(staging->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
        return false;
    if (!is_lock_current(staging)) {
        errno = EWOULDBLOCK;
        return false;
    }
    staging->has_partials = holds_partials(staging);
    return staging->is_locked = true;
}

void staging_open_inner(struct staging *staging, int top)
{
    for (int number = 0;; number++) {
        char name[sizeof staging->name];
        snprintf(name, sizeof name, STAGING ".%d", number);
        if (staging_open(staging, top, name) && staging_lock(staging))
            return;
        staging->failure = errno;
        close_file(&staging->lock);
        close_file(&staging->folder);
        if (staging->failure != EWOULDBLOCK)
            return;
    }
}

/* The lock file goes last, as another sync can start once it has gone. */
static void sweep(const struct staging *staging, bool complete)
{
    DIR *listing = list_files(staging);
    for (const struct dirent *found; listing && (found = readdir(listing));) {
        if (strncmp(found->d_name, CLAIM, strlen(CLAIM)) == 0)
            unlinkat(staging->folder, found->d_name, AT_REMOVEDIR);
        else if (complete && strcmp(found->d_name, LOCK_NAME) != 0)
            unlinkat(staging->folder, found->d_name, 0);
    }
    if (listing)
        closedir(listing);
    unlinkat(staging->folder, LOCK_NAME, 0);
}

void staging_close(struct staging *staging, bool complete)
{
    if (staging->is_locked)
        sweep(staging, complete);
    close_file(&staging->lock);
    close_file(&staging->folder);
    if (staging->is_locked)
        unlinkat(staging->top, staging->name, AT_REMOVEDIR);
    close_file(&staging->top);
}

uint64_t staging_free_bytes(const struct staging *staging)
{
    struct statvfs disk;
    if (fstatvfs(staging->top, &disk) != 0 || !disk.f_blocks)
        return UINT64_MAX;
    return (geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
}

void partial_name(const struct entry *entry, char name[PARTIAL_NAME_BYTES])
{
    XXH128_hash_t hash = XXH3_128bits(entry->name, strlen(entry->name));
    snprintf(name, PARTIAL_NAME_BYTES, PARTIAL "%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
}
