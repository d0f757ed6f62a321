/* Matching: pairs messages with posted receives, and replies with sends that await them. Whichever
 * comes first waits here, in the posted-receive queues or the unexpected-message queues. There is a
 * queue for each source and tag, wildcards included, so no operation depends on how much waits. */
#pragma once

#include "p2p/envelope.h"
#include "task/task.h"

enum { AM__PATTERNS = 4 }; /* of a receive: with or without each of the two wildcards */

/* An unexpected message: an envelope that came before its receive, copied out of its slot. */
struct am_message {
    struct am__keyed patterns[AM__PATTERNS]; /* unless it is claimed */
    struct am__node node;
    const struct am__matcher *matcher;
    int sender;
    _Alignas(uint64_t) char envelope[];
};

struct am__matcher {
    struct am__keyed_queues receives, messages, sends;
    struct am__keyed_queues payloads, awaiting; /* of deferred messages, and their receives */
    struct am__node unexpected, claimed;        /* messages, oldest first */
    size_t receives_by_pattern[AM__PATTERNS];
    uint64_t posted;
};

void am__matcher_init(struct am__matcher *matcher);
void am__matcher_release(struct am__matcher *matcher);

/* The finding functions return the oldest match, or NULL. Those for tasks remove it. */
void am__keep_receive(struct am__matcher *matcher, struct am__task *receive);
struct am__task *am__find_receive(struct am__matcher *matcher, int sender, int tag);

void am__keep_rts(struct am__matcher *matcher, struct am__task *send);
struct am__task *am__find_rts(struct am__matcher *matcher, int receiver, uint64_t number);

/* A deferred message's payload and its matched receive find each other by the send's number. A
 * payload that is kept counts as claimed. The finding functions remove what they return. */
void am__await_payload(struct am__matcher *matcher, struct am__task *receive);
struct am__task *am__find_awaiting(struct am__matcher *matcher, int sender, uint64_t number);
bool am__keep_payload(struct am__matcher *matcher, int sender, const struct am__envelope *payload);
am_message *am__find_payload(struct am__matcher *matcher, int sender, uint64_t number);

/* Removes a task, if it is kept. */
void am__forget_task(struct am__matcher *matcher, struct am__task *task);

/* NULL without memory. */
am_message *am__keep_unexpected(struct am__matcher *matcher, int sender,
                                const struct am__envelope *envelope);
am_message *am__find_unexpected(struct am__matcher *matcher, int sender_or_any, int tag_or_any);

/* Hides a message from all further matching. Only a claimed one can be freed. */
void am__claim(struct am__matcher *matcher, am_message *message);
void am__free_claimed(am_message *message);

static inline const struct am__envelope *am__envelope_of(const am_message *message)
{
    return (const struct am__envelope *)message->envelope;
}
