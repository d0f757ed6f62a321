/* Reads the sizes to measure, such as "4MiB", "8,1K" or "8..64M". */
#pragma once

#include <stddef.h>

enum { MAX_SIZES = 256 };

struct sizes {
    size_t bytes[MAX_SIZES];
    int count;
};

/* Reads "512" or "1.5 KiB". Dies on bad text. */
size_t parse_size(const char *text);

/* Reads sizes and ranges between commas: "8, 1K..1M, 1.5 GiB". A range multiplies by `factor`.
 * Dies on bad text. */
struct sizes parse_sizes(const char *text, int factor);
