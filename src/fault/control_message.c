#include "fault/control_message.h"

#include <stdio.h>
#include <string.h>

#include "fault/agreement.h"
#include "fault/failure_state.h"
#include "os/clock.h"
#include "transport/remote.h"

#define QUERY_STAYS_FRESH (100 * AM__MILLISECOND)
#define BYTES_THROUGH(field) \
    (offsetof(struct am__control_message, field) + sizeof(((struct am__control_message *)0)->field))

size_t am__control_message_bytes(uint32_t kind)
{
    static const size_t bytes[] = {[AM__FAILURE] = BYTES_THROUGH(failure),
                                   [AM__MEMBER] = BYTES_THROUGH(member),
                                   [AM__GONE] = BYTES_THROUGH(gone),
                                   [AM__STATUS_QUERY] = BYTES_THROUGH(query)};
    return kind < AM__COUNT(bytes) ? bytes[kind] : 0;
}

void am__notify(struct am__link *link, struct am__control_message message)
{
    if (link->remote && link->remote->registered)
        link->remote->network->ops->notify(link->remote->network, link, &message);
}

static void fill_member(const struct am__link *link, struct am__control_message *message)
{
    const struct am__member *self = &link->members[link->rank];
    message->rank = link->rank;
    message->member.version = link->remote->flood->ranks[link->rank].version + 1;
    message->member.left = am__has_left(link, link->rank); /* first, as it makes the rest final */
    message->member.entered = atomic_load(&self->entered);
    message->member.finished = atomic_load(&self->finished);
    message->member.ballot = atomic_load(&self->ballot);
    message->member.silence = am__now() - atomic_load(&self->seen_waiting);
    message->member.waits_for = atomic_load(&self->waits_for);
    int early_leaver = am__early_leaver(link, AM__NO_CALL);
    message->member.early_leaver = early_leaver;
    message->member.leaver_finished =
        early_leaver < 0 ? 0 : atomic_load(&link->members[early_leaver].finished);
    message->member.decided = am__read_decision(link, &message->member.decision);
}

void am__fill_message(struct am__link *link, struct am__control_message *message)
{
    const struct am__flood_state *flood = link->remote->flood;
    message->communicator = link->desc.id;
    if (message->kind == AM__FAILURE) {
        message->failure.from = atomic_load(&link->control->failed_from);
        message->failure.cause = *am__first_cause(link);
    } else if (message->kind == AM__MEMBER) {
        fill_member(link, message);
    } else if (message->kind == AM__STATUS_QUERY) {
        message->query = flood->query + (am__now() - flood->query_time > QUERY_STAYS_FRESH);
    }
}

static bool is_rank(const struct am__link *link, int rank)
{
    return rank >= 0 && rank < link->size;
}

static bool is_valid(const struct am__link *link, const struct am__control_message *message)
{
    if (message->kind == AM__FAILURE) {
        const struct am__cause *cause = &message->failure.cause;
        return cause->status != AM_OK && memchr(cause->call, 0, sizeof cause->call) &&
               memchr(cause->text, 0, sizeof cause->text);
    }
    if (message->kind == AM__MEMBER)
        return is_rank(link, message->rank) && message->member.waits_for < link->size &&
               message->member.early_leaver < link->size && message->member.silence >= 0;
    return message->kind == AM__STATUS_QUERY ||
           (message->kind == AM__GONE && is_rank(link, message->rank) &&
            is_rank(link, message->gone.witness));
}

bool am__is_news(struct am__link *link, const struct am__control_message *message)
{
    struct am__flood_state *flood = link->remote->flood;
    if (!is_valid(link, message))
        return false;
    if (message->kind == AM__FAILURE && message->failure.from < flood->failed_from) {
        flood->failed_from = message->failure.from;
    } else if (message->kind == AM__MEMBER &&
               message->member.version > flood->ranks[message->rank].version) {
        flood->ranks[message->rank].version = message->member.version;
    } else if (message->kind == AM__GONE &&
               message->gone.state & ~flood->ranks[message->rank].state) {
        flood->ranks[message->rank].state |= message->gone.state;
    } else if (message->kind == AM__STATUS_QUERY && message->query > flood->query) {
        flood->query = message->query;
        flood->query_time = am__now();
    } else {
        return false;
    }
    return true;
}

/* Every rank of this host hears the control message and writes the same record, some of them late.
 */
static void raise_to(_Atomic uint64_t *place, uint64_t value)
{
    uint64_t held = atomic_load(place);
    while (held < value && !atomic_compare_exchange_weak(place, &held, value))
        continue;
}

static void apply_member(struct am__link *link, const struct am__control_message *message)
{
    struct am__member *member = &link->members[message->rank];
    raise_to(&member->entered, message->member.entered);
    raise_to(&member->finished, message->member.finished);
    raise_to(&member->ballot, message->member.ballot);
    atomic_store(&member->seen_waiting, am__now() - message->member.silence);
    atomic_store(&member->waits_for, message->member.waits_for);
    if (message->member.decided)
        am__record_decision(link, message->rank, &message->member.decision);
    if (message->member.early_leaver >= 0 &&
        am__is_remote(link, (int)message->member.early_leaver)) {
        raise_to(&link->members[message->member.early_leaver].finished,
                 message->member.leaver_finished);
        am__mark_left(link, (int)message->member.early_leaver);
    }
    if (message->member.left)
        am__mark_left(link, message->rank);
    am__wake_all(link);
}

static void apply_gone(struct am__link *link, const struct am__control_message *message)
{
    atomic_fetch_or(&link->members[message->rank].state, message->gone.state);
    if (message->gone.state == AM__STALLED)
        return;
    int witness = message->gone.witness;
    if (message->gone.state & AM__DISCONNECTED && witness != message->rank &&
        link->rank == (witness > message->rank ? witness : message->rank))
        atomic_store(&link->remote->partitioned, 1 + witness + message->rank - link->rank);
    struct am__cause cause = {.status = message->gone.state == AM__UNREACHABLE ? AM_ERR_UNREACHABLE
                                                                               : AM_ERR_DEAD};
    struct am__text text = {0};
    am__append_rank(&text, link, message->rank);
    if (message->gone.state == AM__RESET)
        am__append(&text, " exited, or its connection to rank %d was reset", witness);
    else if (cause.status == AM_ERR_DEAD)
        am__append(&text, " exited");
    else
        am__append(&text, " cannot be reached from rank %d: %s", witness,
                   strerror(message->gone.error));
    snprintf(cause.text, sizeof cause.text, "%s", text.chars);
    /* A rank on this host has told exactly how far it came. */
    am__adopt_cause(link, &cause,
                    am__is_remote(link, message->rank)
                        ? am__next_collective(link)
                        : atomic_load(&link->members[message->rank].finished) + 1);
}

void am__apply_message(struct am__link *link, const struct am__control_message *message)
{
    if (message->kind == AM__FAILURE)
        am__adopt_cause(link, &message->failure.cause, message->failure.from);
    else if (message->kind == AM__MEMBER && am__is_remote(link, message->rank))
        apply_member(link, message);
    else if (message->kind == AM__GONE)
        apply_gone(link, message);
}
