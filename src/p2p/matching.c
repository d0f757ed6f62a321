#include "p2p/matching.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "util/hash.h"

enum { BUCKETS = 1024 };

/* Buckets go by tag alone, so that a receive from any source has one list to search. Each is set up
 * when it is first needed, so that a few tags touch few pages. */
struct am__matcher {
    bool in_use[BUCKETS];
    struct bucket {
        struct am__node receives, unexpected, sends;
    } buckets[BUCKETS];
};

static struct bucket *bucket_at(struct am__matcher *matcher, uint64_t key)
{
    struct bucket *bucket = &matcher->buckets[key % BUCKETS];
    if (AM__UNLIKELY(!matcher->in_use[key % BUCKETS])) {
        matcher->in_use[key % BUCKETS] = true;
        am__list_init(&bucket->receives);
        am__list_init(&bucket->unexpected);
        am__list_init(&bucket->sends);
    }
    return bucket;
}

static struct bucket *bucket_of(struct am__matcher *matcher, int tag)
{
    return bucket_at(matcher, am__fold(0, (uint64_t)tag));
}

struct am__matcher *am__matcher_create(void)
{
    struct am__matcher *matcher = malloc(sizeof *matcher);
    if (matcher)
        memset(matcher->in_use, 0, sizeof matcher->in_use);
    return matcher;
}

void am__matcher_destroy(struct am__matcher *matcher)
{
    for (int i = 0; matcher && i < BUCKETS; i++)
        if (matcher->in_use[i])
            AM__EACH (node, &matcher->buckets[i].unexpected)
                free(AM__ITEM(node, struct am__unexpected, node));
    free(matcher);
}

void am__keep_receive(struct am__matcher *matcher, struct am__task *receive)
{
    am__list_append(&bucket_of(matcher, receive->call.tag)->receives, &receive->queued);
}

struct am__task *am__find_receive(struct am__matcher *matcher, int sender, int tag)
{
    struct bucket *bucket = bucket_of(matcher, tag);
    AM__EACH (node, &bucket->receives) {
        struct am__task *receive = AM__ITEM(node, struct am__task, queued);
        int source = receive->call.peer;
        if (receive->call.tag == tag && (source == sender || source == AM_ANY_SOURCE)) {
            am__list_remove(node);
            return receive;
        }
    }
    return NULL;
}

am_status am__keep_unexpected(struct am__matcher *matcher, int sender,
                              const struct am__envelope *envelope)
{
    size_t bytes = am__slot_bytes(envelope);
    struct am__unexpected *kept = malloc(sizeof *kept + am__max(bytes, sizeof *envelope));
    if (!kept)
        return am__fail(AM_ERR_MEMORY, "no memory for an early message from rank %d", sender);
    kept->sender = sender;
    memcpy(kept->envelope, envelope, bytes);
    am__list_append(&bucket_of(matcher, envelope->tag)->unexpected, &kept->node);
    return AM_OK;
}

struct am__unexpected *am__find_unexpected(struct am__matcher *matcher, int sender_or_any, int tag)
{
    struct bucket *bucket = bucket_of(matcher, tag);
    AM__EACH (node, &bucket->unexpected) {
        struct am__unexpected *unexpected = AM__ITEM(node, struct am__unexpected, node);
        if (((struct am__envelope *)unexpected->envelope)->tag == tag &&
            (sender_or_any == unexpected->sender || sender_or_any == AM_ANY_SOURCE)) {
            am__list_remove(node);
            return unexpected;
        }
    }
    return NULL;
}

void am__keep_rts(struct am__matcher *matcher, struct am__task *send)
{
    am__list_append(&bucket_at(matcher, send->stats.number)->sends, &send->queued);
}

struct am__task *am__find_rts(struct am__matcher *matcher, int receiver, uint64_t number)
{
    struct bucket *bucket = bucket_at(matcher, number);
    AM__EACH (node, &bucket->sends) {
        struct am__task *send = AM__ITEM(node, struct am__task, queued);
        if (send->stats.number == number && send->call.peer == receiver) {
            am__list_remove(node);
            return send;
        }
    }
    return NULL;
}
