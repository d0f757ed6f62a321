/* Staging folders, where unfinished files wait. A file can be renamed only within one mount, so
 * DEST has one at its top, and one at the top of each other file system that it holds. */
#pragma once

#include "sync/manifest.h"

#define LOCK_NAME "lock"
#define CLAIM "claim-"

enum { PARTIAL_NAME_BYTES = 40 };

/* Btrfs gives each subvolume a device, and a bind mount has only an id of its own. */
struct mount {
    uint64_t device, id;
};

struct staging {
    struct mount mount;
    char name[64];
    int top, folder, lock; /* `top` holds `folder`. Without a folder, `failure` is the errno */
    int failure;
    bool is_locked;
    bool has_partials;   /* as it was locked */
    bool flushes_whole;  /* one syncfs makes all its files last, and reports any failure */
    int64_t grown, peak; /* bytes, for the first check of free space */
};

struct mount mount_of(int folder);

/* Takes over `top`. On failure these leave the cause in errno; EWOULDBLOCK is another's lock. */
bool staging_open(struct staging *staging, int top, const char *name);
bool staging_lock(struct staging *staging);

/* Opens and locks one below DEST. Hosts may share that file system without sharing DEST, so each
 * writer takes the first name that is free. */
void staging_open_inner(struct staging *staging, int top);

/* The holder of the lock removes the lock file and the claims; if `complete`, partial files too. */
void staging_close(struct staging *staging, bool complete);

/* UINT64_MAX if the file system does not tell. */
uint64_t staging_free_bytes(const struct staging *staging);

void partial_name(const struct entry *entry, char name[PARTIAL_NAME_BYTES]);
