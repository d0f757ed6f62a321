#include "p2p/matching.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "util/hash.h"

enum { BUCKETS = 1024 };

/* Buckets go by tag alone, so that a receive from any source has one list to search. */
struct am__matcher {
    struct am__node receives[BUCKETS], unexpected[BUCKETS], sends[BUCKETS];
};

static size_t bucket_of(int tag)
{
    return am__fold(0, (uint64_t)tag) % BUCKETS;
}

struct am__matcher *am__matcher_create(void)
{
    struct am__matcher *matcher = malloc(sizeof *matcher);
    for (int i = 0; matcher && i < BUCKETS; i++) {
        am__list_init(&matcher->receives[i]);
        am__list_init(&matcher->unexpected[i]);
        am__list_init(&matcher->sends[i]);
    }
    return matcher;
}

void am__matcher_destroy(struct am__matcher *matcher)
{
    for (int i = 0; matcher && i < BUCKETS; i++)
        AM__EACH (node, &matcher->unexpected[i])
            free(AM__ITEM(node, struct am__unexpected, node));
    free(matcher);
}

void am__keep_receive(struct am__matcher *matcher, struct am__task *receive)
{
    am__list_append(&matcher->receives[bucket_of(receive->call.tag)], &receive->queued);
}

struct am__task *am__find_receive(struct am__matcher *matcher, int sender, int tag)
{
    AM__EACH (node, &matcher->receives[bucket_of(tag)]) {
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
    am__list_append(&matcher->unexpected[bucket_of(envelope->tag)], &kept->node);
    return AM_OK;
}

struct am__unexpected *am__find_unexpected(struct am__matcher *matcher, int sender_or_any, int tag)
{
    AM__EACH (node, &matcher->unexpected[bucket_of(tag)]) {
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
    am__list_append(&matcher->sends[send->stats.number % BUCKETS], &send->queued);
}

struct am__task *am__find_rts(struct am__matcher *matcher, int receiver, uint64_t number)
{
    AM__EACH (node, &matcher->sends[number % BUCKETS]) {
        struct am__task *send = AM__ITEM(node, struct am__task, queued);
        if (send->stats.number == number && send->call.peer == receiver) {
            am__list_remove(node);
            return send;
        }
    }
    return NULL;
}
