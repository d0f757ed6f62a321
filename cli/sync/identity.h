/* Recognising SOURCE's own files and folders on a receiver, which may share its disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Tells one state of one file from any other, from whichever host it is seen. */
struct stamp {
    uint64_t inode, size;
    int64_t changed_seconds, changed_nanoseconds;
};

/* Where a file lies. A device's number means something only under one running kernel. */
struct volume {
    uint64_t kernel, device;
    uint64_t is_private; /* of a kind that no two machines mount at once */
};

struct stamp stamp_of(const struct stat *status);
bool same_stamp(struct stamp a, struct stamp b);

/* Of an open file or folder. */
struct volume volume_of(int descriptor);

bool same_file(struct stamp a, struct volume of_a, struct stamp b, struct volume of_b);
