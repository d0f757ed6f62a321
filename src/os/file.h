/* Files and folders. Functions that return no status leave the cause of a failure in errno. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "util/error.h"

bool am__stat(const char *path, struct stat *info);
bool am__working_folder(char *path, size_t room);

/* As scandir, sorted by name. */
int am__list_folder(const char *path, struct dirent ***entries);

/* Returns a descriptor for am__open_regular, or -1. */
int am__open_folder(const char *path);

/* For reading. Refuses anything but a regular file, and does not block on a pipe. */
am_status am__open_regular(int folder, const char *name, int *file, struct stat *info);
am_status am__read_at(int file, void *to, size_t bytes, size_t offset);
void am__close_file(int file);

/* Unbuffered, since a forked child would write a buffer again when it exits. */
FILE *am__create_file(const char *path);

/* As fwrite, without the signal that a limit on file sizes raises. A failure shows in ferror. */
void am__write_file(FILE *file, const char *text, size_t bytes);

/* Closes a file that was created as `temporary` and renames it. If that fails, or `path` is NULL,
 * removes it. */
void am__commit_file(FILE *file, const char *temporary, const char *path);
void am__remove_file(const char *path);
