/* Matching: pairs messages with posted receives, and replies with sends that await them. Whichever
 * comes first waits here, in the posted-receive queue or the unexpected-message queue. */
#pragma once

#include "p2p/envelope.h"
#include "task/task.h"

/* An envelope that came before its receive, copied out of its slot. Free it with free(). */
struct am__unexpected {
    struct am__node node;
    int sender;
    _Alignas(uint64_t) char envelope[];
};

struct am__matcher;

struct am__matcher *am__matcher_create(void);
void am__matcher_destroy(struct am__matcher *matcher);

/* The finding functions return the oldest match, which they remove, or NULL. */
void am__keep_receive(struct am__matcher *matcher, struct am__task *receive);
struct am__task *am__find_receive(struct am__matcher *matcher, int sender, int tag);

am_status am__keep_unexpected(struct am__matcher *matcher, int sender,
                              const struct am__envelope *envelope);
struct am__unexpected *am__find_unexpected(struct am__matcher *matcher, int sender_or_any, int tag);

void am__keep_rts(struct am__matcher *matcher, struct am__task *send);
struct am__task *am__find_rts(struct am__matcher *matcher, int receiver, uint64_t number);
