/* Reading words and numbers as people type them: any letter case, spaces and CRLF around. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Skips leading space, and gives the length without trailing space. */
const char *am__trim(const char *text, size_t *length);

bool am__is_word(const char *text, const char *word);
bool am__parse_int(const char *text, int *value);

/* "30", "1.5 s", "500ms", "2 min", "1h"; "forever" and "inf" give infinity. */
bool am__parse_seconds(const char *text, double *seconds);

/* "512", "4M" or "4 MiB", up to 1 TiB. Units are powers of 1024 however they are spelled. */
bool am__parse_size(const char *text, uint64_t *bytes);
