/* First-in, first-out queues, one for each key, in a hash table. Entries lie inside their items, so
 * no operation can fail, and each takes constant time on average. Start from all zeros. */
#pragma once

#include <stdint.h>

#include "util/list.h"

struct am__keyed {
    struct am__node same_key;
    struct am__keyed *next_key; /* in its bucket; only a queue's first entry is in one */
    uint64_t key;
};

struct am__keyed_queues {
    struct am__keyed **buckets; /* NULL while `few` is enough */
    struct am__keyed *few[16];
    unsigned doublings;
    size_t keys;
};

void am__keyed_append(struct am__keyed_queues *queues, struct am__keyed *entry, uint64_t key);
void am__keyed_remove(struct am__keyed_queues *queues, struct am__keyed *entry);
struct am__keyed *am__keyed_first(struct am__keyed_queues *queues, uint64_t key);

/* Leaves the items alone. */
void am__keyed_release(struct am__keyed_queues *queues);
