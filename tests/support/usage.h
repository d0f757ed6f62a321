/* What this process holds, as the kernel reports it. */
#pragma once

#include <stddef.h>

struct usage {
    int descriptors;
    int threads;
    int shared_mappings;
    size_t shared_bytes; /* mapped */
    size_t mapped_bytes; /* shared or not */
    size_t peak_mapped_bytes;
    size_t heap_bytes; /* from malloc; 0 under a sanitizer, and on musl, which does not tell */
};

struct usage usage_now(void);

size_t private_bytes(void); /* that are resident */
size_t page_table_bytes(void);

/* The descriptor of the process's one job's shared-memory file, and the bytes of its pages. */
int shared_file(void);
size_t shared_file_bytes(void);

/* Apart from "." and "..". */
int count_entries(const char *folder);
