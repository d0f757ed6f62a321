/* A file's first bytes, which tell its format. */
#pragma once

#include "os/file.h"

struct am__magic {
    char bytes[24]; /* zero beyond the end of a shorter file */
};

am_status am__read_magic(int file, const struct stat *info, struct am__magic *magic);
bool am__magic_is(const struct am__magic *magic, const char *start);

/* Fails, and says what the file is, if it is of a kind that gets mistaken for a `format` file. */
am_status am__check_not_foreign(const struct am__magic *magic, const char *format);
