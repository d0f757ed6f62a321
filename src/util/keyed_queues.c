#include "util/keyed_queues.h"

#include <stdlib.h>

#include "util/compiler.h"
#include "util/hash.h"

static size_t bucket_count(const struct am__keyed_queues *queues)
{
    return AM__COUNT(queues->few) << queues->doublings;
}

static struct am__keyed **buckets_of(struct am__keyed_queues *queues)
{
    return queues->buckets ? queues->buckets : queues->few;
}

static size_t bucket_index(uint64_t key, size_t count)
{
    return am__fold(0, key) >> 32 & (count - 1);
}

/* What points to the key's first entry, or else the end of its bucket. */
static struct am__keyed **place_of(struct am__keyed_queues *queues, uint64_t key)
{
    struct am__keyed **place = &buckets_of(queues)[bucket_index(key, bucket_count(queues))];
    while (*place && (*place)->key != key)
        place = &(*place)->next_key;
    return place;
}

/* Without the memory, buckets only get longer. */
static void grow(struct am__keyed_queues *queues)
{
    size_t count = bucket_count(queues);
    struct am__keyed **old = buckets_of(queues);
    struct am__keyed **grown = calloc(2 * count, sizeof(struct am__keyed *));
    if (!grown)
        return;
    for (size_t i = 0; i < count; i++) {
        for (struct am__keyed *entry; (entry = old[i]);) {
            struct am__keyed **bucket = &grown[bucket_index(entry->key, 2 * count)];
            old[i] = entry->next_key;
            entry->next_key = *bucket;
            *bucket = entry;
        }
    }
    free(queues->buckets);
    queues->buckets = grown;
    queues->doublings++;
}

void am__keyed_append(struct am__keyed_queues *queues, struct am__keyed *entry, uint64_t key)
{
    struct am__keyed **place = place_of(queues, key);
    entry->key = key;
    if (*place) {
        am__list_append(&(*place)->same_key, &entry->same_key);
        return;
    }
    am__list_init(&entry->same_key);
    entry->next_key = NULL;
    *place = entry;
    if (++queues->keys > bucket_count(queues))
        grow(queues);
}

void am__keyed_remove(struct am__keyed_queues *queues, struct am__keyed *entry)
{
    struct am__keyed **place = place_of(queues, entry->key);
    struct am__keyed *second = AM__ITEM(entry->same_key.next, struct am__keyed, same_key);
    if (second == entry) {
        *place = entry->next_key;
        queues->keys--;
    } else if (*place == entry) {
        second->next_key = entry->next_key;
        *place = second;
    }
    am__list_remove(&entry->same_key);
}

struct am__keyed *am__keyed_first(struct am__keyed_queues *queues, uint64_t key)
{
    return queues->keys ? *place_of(queues, key) : NULL;
}

void am__keyed_release(struct am__keyed_queues *queues)
{
    free(queues->buckets);
}
