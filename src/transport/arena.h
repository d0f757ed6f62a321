/* A job's shared memory on one host: one sparse memfd, from which every communicator and every
 * am_alloc takes a range. An offset thus means the same in all processes, a process needs one
 * descriptor however many ranks there are, and nothing outlives the last of them.
 *
 * This file keeps a process's mappings of the ranges, and is thread-safe. A range lasts while any
 * living process holds a mapping of it. */
#pragma once

#include <stdatomic.h>

#include "os/memfd.h"

struct am__arena;

/* Ranks in one process share a range's mapping, so they see it at one address. */
struct am__mapping {
    char *base;
    uint64_t range; /* its handle, which other processes can map it by */
    uint64_t offset;
    size_t bytes;
    /* For am_alloc memory, the range of the communicator that made it; else 0. */
    uint64_t owner_comm;
    int holders;
    struct am__mapping *next;
};

/* Counts the forks that led to this process. Handles made under another count are a parent's. */
extern unsigned am__forks;

am_status am__arena_create(int processes, struct am__arena **arena);
am_status am__arena_adopt(int descriptor, struct am__arena **arena); /* always takes it over */
void am__arena_hold(struct am__arena *arena);
void am__arena_drop(struct am__arena *arena);
int am__arena_descriptor(const struct am__arena *arena);

/* This process's number in the arena, and whether the process with a number still runs. */
uint32_t am__arena_process(const struct am__arena *arena);
bool am__arena_alive(const struct am__arena *arena, uint32_t process);

/* Both hold the mapping. A new range is all zeros, and has no pages until it is backed. */
am_status am__arena_claim(struct am__arena *arena, size_t bytes, uint64_t owner_comm,
                          struct am__mapping **mapping);
am_status am__arena_map(struct am__arena *arena, uint64_t range, uint64_t owner_comm,
                        struct am__mapping **mapping);
/* Lets go of a mapping, or of NULL. That of am_alloc memory can be found again for as long as
 * another process holds the range, since that one may still export from it. */
void am__arena_unmap(struct am__arena *arena, struct am__mapping *mapping);

/* Holds and returns the am_alloc mapping that has an address; NULL if none does. */
struct am__mapping *am__arena_find(struct am__arena *arena, const void *address);

/* Each rank backs the part of a range that it uses with pages, and may discard them early. */
am_status am__arena_back(struct am__arena *arena, const struct am__mapping *mapping, size_t start,
                         size_t bytes);
void am__arena_discard(struct am__arena *arena, const struct am__mapping *mapping, size_t start,
                       size_t bytes);

/* Keeps a range, even unheld, for as long as any process holds `pinned_by`; NULL undoes that. */
void am__arena_pin(struct am__arena *arena, const struct am__mapping *mapping,
                   const struct am__mapping *pinned_by);
