/* Reading, writing and digesting ranges of files, which may have holes. */
#pragma once

#include <allmesh.h>
#include <sys/stat.h>
#include <xxhash.h>

/* All that return a bool leave the cause of a failure in errno. A file that ends before the range
 * does gives ENODATA. */
bool read_range(int file, void *to, am_range bytes);
bool write_range(int file, const void *from, am_range bytes);

/* XXH3-128. With `may_be_hole`, a range that is a hole is not read. */
bool digest_range(int file, am_range bytes, bool may_be_hole, XXH128_hash_t *digest);

/* Leaves a hole for each block of zeros. The range must read as zeros, or lie beyond the file's
 * end, in which case the caller sets the new size. */
bool write_sparsely(int file, const void *from, am_range bytes);

/* To the same offsets. With `sparsely`, as write_sparsely. */
bool copy_range(int from, int to, am_range bytes, bool sparsely);

/* Makes a hole, or where the file system cannot, writes zeros. */
bool zero_range(int file, am_range bytes);

bool is_hole(int file, am_range bytes);

/* A file's size less its holes, or 0 for a folder. */
uint64_t data_bytes_of(const char *path, const struct stat *status);

/* Leaves -1, which it takes for no file. */
void close_file(int *file);
