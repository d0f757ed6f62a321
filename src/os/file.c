#include "os/file.h"

#include <pthread.h>
#include <signal.h>

#include "os/descriptor.h"

bool am__stat(const char *path, struct stat *info)
{
    return stat(path, info) == 0;
}

bool am__working_folder(char *path, size_t room)
{
    return getcwd(path, room);
}

int am__list_folder(const char *path, struct dirent ***entries)
{
    return scandir(path, entries, NULL, alphasort);
}

int am__open_folder(const char *path)
{
    return am__avoid_standard_streams(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

am_status am__open_regular(int folder, const char *name, int *file, struct stat *info)
{
    *file = am__avoid_standard_streams(openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (*file < 0)
        return am__fail_errno("cannot open");
    am_status status = AM_OK;
    if (fstat(*file, info) != 0)
        status = am__fail_errno("cannot examine");
    else if (!S_ISREG(info->st_mode))
        status = am__fail(AM_ERR_FORMAT, "not a regular file");
    if (status != AM_OK)
        close(*file);
    return status;
}

am_status am__read_at(int file, void *to, size_t bytes, size_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return am__fail(AM_ERR_FORMAT, "the file shrank while it was read: byte %zu is gone",
                            offset + done);
        else if (errno != EINTR)
            return am__fail_errno("cannot read byte %zu", offset + done);
    }
    return AM_OK;
}

void am__close_file(int file)
{
    close(file);
}

FILE *am__create_file(const char *path)
{
    int descriptor =
        am__avoid_standard_streams(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (file)
        setbuf(file, NULL);
    else if (descriptor >= 0)
        close(descriptor);
    return file;
}

void am__write_file(FILE *file, const char *text, size_t bytes)
{
    if (ferror(file))
        return;
    /* The kernel sends SIGXFSZ to the thread that writes, so that thread can take it back. */
    sigset_t too_large, before;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, &before);
    bool failed = fwrite(text, 1, bytes, file) < bytes;
    if (failed && errno == EFBIG)
        sigtimedwait(&too_large, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void am__commit_file(FILE *file, const char *temporary, const char *path)
{
    fclose(file);
    if (!path || rename(temporary, path) != 0)
        unlink(temporary);
}

void am__remove_file(const char *path)
{
    unlink(path);
}
