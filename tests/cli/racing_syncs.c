/* racing_syncs sweep|lock FOLDER: has one sync of a folder end while others lock it, and fails if
 * two of them could write at once. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "console.h"
#include "sync/staging.h"

enum { PARTIALS = 64 };

static const char *top;
static struct staging first, second, third;
static void (*before_flock)(void), (*after_unlink)(void);

/* Test doubles, which the linker's --wrap puts in. */
int __real_flock(int file, int operation), __real_unlinkat(int folder, const char *name, int flags);

int __wrap_flock(int file, int operation)
{
    void (*step)(void) = before_flock;
    before_flock = NULL;
    if (step)
        step();
    return __real_flock(file, operation);
}

int __wrap_unlinkat(int folder, const char *name, int flags)
{
    int result = __real_unlinkat(folder, name, flags);
    if (after_unlink)
        after_unlink();
    return result;
}

static bool try_to_lock(struct staging *staging)
{
    if (staging_open(staging, open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC), STAGING) &&
        staging_lock(staging))
        return true;
    staging_close(staging, false);
    return false;
}

static void add_partials(int from, int to)
{
    for (int i = from; i < to; i++) {
        char name[PARTIAL_NAME_BYTES];
        snprintf(name, sizeof name, "v1-%d", i);
        close(openat(first.folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    }
}

static void start_second(void)
{
    if (!second.is_locked && try_to_lock(&second) && second.has_partials)
        die(EXIT_FAILURE, "a sync began while another was still deleting partial files");
}

static void replace_first_by_second(void)
{
    staging_close(&first, false);
    try_to_lock(&second);
}

int main(int argc, char **argv)
{
    top = argv[argc - 1];
    /* Older and newer files, so that the lock is not the last in the folder's listing. */
    staging_open(&first, open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC), STAGING);
    add_partials(0, PARTIALS / 2);
    if (!staging_lock(&first))
        die(EXIT_FAILURE, "cannot lock %s", top);
    add_partials(PARTIALS / 2, PARTIALS);
    if (is_word(argv[1], "sweep")) {
        after_unlink = start_second;
        staging_close(&first, true);
    } else {
        before_flock = replace_first_by_second;
        if (try_to_lock(&third))
            die(EXIT_FAILURE, "a sync locked a file that had been deleted");
    }
    if (!second.is_locked)
        die(EXIT_FAILURE, "the second sync never got the lock");
    return EXIT_SUCCESS;
}
