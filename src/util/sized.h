/* Public structs begin with their own size, so programs and libraries of different ages mix. */
#pragma once

#include <string.h>

#include "util/error.h"

/* The size of a struct's first release, which a struct_size of 0 stands for. */
#define AM__SIZE_THROUGH(type, field) \
    am__round_up(offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)), _Alignof(type))

/* Copies a caller's struct, or NULL, into ours. What the caller's lacks becomes zero. */
am_status am__read_sized(void *ours, size_t our_size, size_t first_size, const void *theirs,
                         const char *type);

/* Copies ours into as much as the caller's has, keeping its struct_size. */
void am__write_sized(void *theirs, const void *ours, size_t our_size, size_t first_size);
