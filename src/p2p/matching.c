#include "p2p/matching.h"

#include <stdlib.h>

#include "allmesh/collectives.h"

enum { ANY_SOURCE = 1, ANY_TAG = 2 }; /* the bits of a pattern */

static uint64_t key_of(int source, int tag, int pattern)
{
    return (uint64_t)(uint32_t)(pattern & ANY_SOURCE ? AM_ANY_SOURCE : source) << 32 |
           (uint32_t)(pattern & ANY_TAG ? AM_ANY_TAG : tag);
}

static int pattern_of(int source, int tag)
{
    return (source == AM_ANY_SOURCE ? ANY_SOURCE : 0) | (tag == AM_ANY_TAG ? ANY_TAG : 0);
}

/* Negative tags are the library's own, and no wildcard matches them. */
static int patterns_matching(int tag)
{
    return tag < 0 ? ANY_TAG : AM__PATTERNS;
}

static struct am__task *task_of(struct am__keyed *entry)
{
    return entry ? AM__ITEM(entry, struct am__task, p2p.kept) : NULL;
}

void am__matcher_init(struct am__matcher *matcher)
{
    *matcher = (struct am__matcher){0};
    am__list_init(&matcher->unexpected);
    am__list_init(&matcher->claimed);
}

void am__matcher_release(struct am__matcher *matcher)
{
    AM__EACH (node, &matcher->unexpected)
        free(AM__ITEM(node, am_message, node));
    AM__EACH (node, &matcher->claimed)
        free(AM__ITEM(node, am_message, node));
    am__keyed_release(&matcher->receives);
    am__keyed_release(&matcher->messages);
    am__keyed_release(&matcher->sends);
    am__keyed_release(&matcher->payloads);
    am__keyed_release(&matcher->awaiting);
}

void am__keep_receive(struct am__matcher *matcher, struct am__task *receive)
{
    const am_call *call = &receive->call;
    am__keyed_append(&matcher->receives, &receive->p2p.kept, key_of(call->peer, call->tag, 0));
    matcher->receives_by_pattern[pattern_of(call->peer, call->tag)]++;
    receive->p2p.is_kept = true;
    receive->p2p.order = matcher->posted++;
}

struct am__task *am__find_receive(struct am__matcher *matcher, int sender, int tag)
{
    struct am__task *oldest = NULL;
    for (int pattern = 0; pattern < patterns_matching(tag); pattern++) {
        if (!matcher->receives_by_pattern[pattern])
            continue;
        struct am__task *first =
            task_of(am__keyed_first(&matcher->receives, key_of(sender, tag, pattern)));
        if (first && (!oldest || first->p2p.order < oldest->p2p.order))
            oldest = first;
    }
    if (oldest)
        am__forget_task(matcher, oldest);
    return oldest;
}

void am__keep_rts(struct am__matcher *matcher, struct am__task *send)
{
    am__keyed_append(&matcher->sends, &send->p2p.kept, send->stats.number);
    send->p2p.is_kept = true;
}

struct am__task *am__find_rts(struct am__matcher *matcher, int receiver, uint64_t number)
{
    struct am__task *send = task_of(am__keyed_first(&matcher->sends, number));
    if (!send || send->call.peer != receiver)
        return NULL;
    am__forget_task(matcher, send);
    return send;
}

void am__forget_task(struct am__matcher *matcher, struct am__task *task)
{
    if (!task->p2p.is_kept)
        return;
    if (task->call.kind == AM_SEND) {
        am__keyed_remove(&matcher->sends, &task->p2p.kept);
    } else if (task->p2p.is_deferred) {
        am__keyed_remove(&matcher->awaiting, &task->p2p.kept);
    } else {
        am__keyed_remove(&matcher->receives, &task->p2p.kept);
        matcher->receives_by_pattern[pattern_of(task->call.peer, task->call.tag)]--;
    }
    task->p2p.is_kept = false;
}

static am_message *copy_envelope(const struct am__matcher *matcher, int sender,
                                 const struct am__envelope *envelope)
{
    size_t bytes = am__slot_bytes(envelope);
    am_message *message = malloc(sizeof *message + am__max(bytes, sizeof *envelope));
    if (message) {
        message->matcher = matcher;
        message->sender = sender;
        memcpy(message->envelope, envelope, bytes);
    }
    return message;
}

static uint64_t key_of_send(int sender, uint64_t number)
{
    return number * AM_MAX_RANKS + (uint64_t)sender;
}

void am__await_payload(struct am__matcher *matcher, struct am__task *receive)
{
    am__keyed_append(&matcher->awaiting, &receive->p2p.kept,
                     key_of_send(receive->stats.peer, receive->p2p.send_id));
    receive->p2p.is_kept = receive->p2p.is_deferred = true;
}

struct am__task *am__find_awaiting(struct am__matcher *matcher, int sender, uint64_t number)
{
    struct am__task *receive =
        task_of(am__keyed_first(&matcher->awaiting, key_of_send(sender, number)));
    if (receive)
        am__forget_task(matcher, receive);
    return receive;
}

bool am__keep_payload(struct am__matcher *matcher, int sender, const struct am__envelope *payload)
{
    am_message *message = copy_envelope(matcher, sender, payload);
    if (message) {
        am__list_append(&matcher->claimed, &message->node);
        am__keyed_append(&matcher->payloads, message->patterns,
                         key_of_send(sender, payload->dtype));
    }
    return message;
}

am_message *am__find_payload(struct am__matcher *matcher, int sender, uint64_t number)
{
    struct am__keyed *entry = am__keyed_first(&matcher->payloads, key_of_send(sender, number));
    if (!entry)
        return NULL;
    am__keyed_remove(&matcher->payloads, entry);
    return AM__ITEM(entry, am_message, patterns);
}

am_message *am__keep_unexpected(struct am__matcher *matcher, int sender,
                                const struct am__envelope *envelope)
{
    am_message *message = copy_envelope(matcher, sender, envelope);
    if (!message)
        return NULL;
    am__list_append(&matcher->unexpected, &message->node);
    for (int pattern = 0; pattern < patterns_matching(envelope->tag); pattern++)
        am__keyed_append(&matcher->messages, &message->patterns[pattern],
                         key_of(sender, envelope->tag, pattern));
    return message;
}

am_message *am__find_unexpected(struct am__matcher *matcher, int sender_or_any, int tag_or_any)
{
    struct am__keyed *entry =
        am__keyed_first(&matcher->messages, key_of(sender_or_any, tag_or_any, 0));
    return entry ? AM__ITEM(entry - pattern_of(sender_or_any, tag_or_any), am_message, patterns)
                 : NULL;
}

void am__claim(struct am__matcher *matcher, am_message *message)
{
    for (int pattern = 0; pattern < patterns_matching(am__envelope_of(message)->tag); pattern++)
        am__keyed_remove(&matcher->messages, &message->patterns[pattern]);
    am__list_remove(&message->node);
    am__list_append(&matcher->claimed, &message->node);
}

void am__free_claimed(am_message *message)
{
    am__list_remove(&message->node);
    free(message);
}
