/* A receiver's DEST: who may write to it, and reaching into it without ever leaving it. */
#pragma once

#include <limits.h>

#include "sync/manifest.h"

enum { PARTIAL_NAME_BYTES = 40 };

struct destination {
    const struct manifest *manifest;
    struct first_error *error;
    char path[PATH_MAX];          /* of the folder that takes the entries */
    char file_name[NAME_MAX + 1]; /* if SOURCE is a file, its name there; else "" */
    char staging_name[64];
    int folder, staging, lock;
    bool is_source; /* so there is nothing to do, and nothing may be done */
    bool writes;    /* of the ranks that share it, this one was chosen */
};

/* Writes nothing if DEST is SOURCE, or lies in it. */
bool destination_open(struct destination *destination, const char *path,
                      const struct manifest *manifest, struct first_error *error);

/* The first rank to claim it with a token writes; once all have tried, any can ask which. */
bool destination_claim(struct destination *destination, uint64_t token, int rank);
int destination_writer(struct destination *destination, uint64_t token);

/* The writer removes its marks; and, if all has arrived, whatever still waits. */
void destination_close(struct destination *destination, bool complete);

/* Opens the folder that holds an entry, following no link, and points *name at its last component.
 * Gives -1 if that folder is absent and not `to_make`, or on an error. */
int destination_parent(struct destination *destination, const struct entry *entry, bool to_make,
                       const char **name);

void partial_name(const struct entry *entry, char name[PARTIAL_NAME_BYTES]);

/* Whether the free space lasts through all files; same-sized older versions are taken to match. */
bool destination_has_room(struct destination *destination);
bool destination_has_room_for(struct destination *destination, uint64_t bytes);
