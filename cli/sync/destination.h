/* A receiver's DEST: who may write to it, and reaching into it without ever leaving it. */
#pragma once

#include <limits.h>

#include "sync/staging.h"

/* Where an entry goes. */
struct place {
    int parent; /* -1 if it cannot be reached; open until the next place is asked for */
    const char *name;
    size_t staging; /* the one on the parent's mount */
};

struct destination {
    const struct manifest *manifest;
    struct first_error *error;
    char path[PATH_MAX];          /* of the folder that takes the entries */
    char file_name[NAME_MAX + 1]; /* if SOURCE is a file, its name there; else "" */
    int folder;
    struct staging *stagings; /* DEST's own, and then those of the file systems in it */
    size_t staging_count;
    bool *has_size; /* for each entry, whether a file of its size was in its place */
    bool is_source; /* so there is nothing to do, and nothing may be done */
    bool writes;    /* of the ranks that share it, this one was chosen */

    /* The latest place, and its parent's path, which the next entry is likely to share. */
    struct place place;
    const char *parent_path;
    size_t parent_length;
};

#define NO_DESTINATION                   \
    {                                    \
        .folder = -1, .place.parent = -1 \
    }

/* Writes nothing if DEST is SOURCE, or lies in it. */
bool destination_open(struct destination *destination, const char *path,
                      const struct manifest *manifest, struct first_error *error);

/* The first rank to claim it with a token writes; once all have tried, any can ask which. */
bool destination_claim(struct destination *destination, uint64_t token, int rank);
int destination_writer(struct destination *destination, uint64_t token);

/* `complete` tells that all has arrived, so that no partial file is worth keeping. */
void destination_close(struct destination *destination, bool complete);

/* Follows no link. An absent parent is an error only if it `must_exist`. */
struct place destination_place(struct destination *destination, const struct entry *entry,
                               bool must_exist);

/* Sets an error with errno's text, as in "cannot write DEST/NAME: ...". Returns false. */
bool destination_cannot(struct destination *destination, const char *verb,
                        const struct entry *entry);

/* An entry's name below `path`. */
const char *destination_name(const struct destination *destination, const struct entry *entry);
