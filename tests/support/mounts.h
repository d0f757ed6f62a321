/* Made-up files in place of the system's, for this process and its children alone. */
#pragma once

#include <stdbool.h>

/* Covers a folder with an empty one of that size, such as "size=64k", or skips the test. */
void mount_private(const char *folder, const char *size);

bool write_file(const char *path, const char *text);
