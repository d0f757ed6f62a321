/* Rank 0's reading of SOURCE. After each read it checks that the file is still as the manifest
 * lists it, so all the pieces that a receiver puts together are of one version. */
#pragma once

#include "sync/batch.h"

struct source_reader {
    const char *source;
    struct first_error *error;
    int folder;                /* SOURCE, or -1 if that is a file */
    const struct entry *entry; /* whose file is open */
    int file;
};

struct source_reader source_open(const char *source, const struct manifest *manifest,
                                 struct first_error *error);
void source_close(struct source_reader *reader);

/* Notes in the batch whether a piece is a hole, and its digest if it is compared. */
void source_digest(struct source_reader *reader, struct batch *batch, size_t index);

bool source_read(struct source_reader *reader, const struct batch *batch, size_t index, void *to);
