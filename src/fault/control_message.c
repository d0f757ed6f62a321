#include "fault/control_message.h"

#include <stdio.h>
#include <string.h>

#include "fault/failure_state.h"
#include "os/clock.h"
#include "transport/remote.h"

#define ROLL_STAYS_FRESH (100 * AM__MILLISECOND)
#define BYTES_THROUGH(field) \
    (offsetof(struct am__control_message, field) + sizeof(((struct am__control_message *)0)->field))

size_t am__control_message_bytes(uint32_t kind)
{
    static const size_t bytes[] = {[AM__FAILURE] = BYTES_THROUGH(failure),
                                   [AM__MEMBER] = BYTES_THROUGH(member),
                                   [AM__GONE] = BYTES_THROUGH(gone),
                                   [AM__STATUS_QUERY] = BYTES_THROUGH(roll)};
    return kind < AM__COUNT(bytes) ? bytes[kind] : 0;
}

void am__notify(struct am__link *link, struct am__control_message notice)
{
    if (link->remote && link->remote->registered)
        link->remote->network->ops->tell(link->remote->network, link, &notice);
}

static void compose_member(const struct am__link *link, struct am__control_message *notice)
{
    const struct am__member *self = &link->members[link->rank];
    notice->rank = link->rank;
    notice->member.version = link->remote->heard->ranks[link->rank].version + 1;
    notice->member.left = am__has_left(link, link->rank); /* first, as it makes the rest final */
    notice->member.entered = atomic_load(&self->entered);
    notice->member.finished = atomic_load(&self->finished);
    notice->member.ballot = atomic_load(&self->ballot);
    notice->member.silence = am__now() - atomic_load(&self->seen_waiting);
    notice->member.waits_for = atomic_load(&self->waits_for);
    int early_leaver = am__early_leaver(link, AM__NO_CALL);
    notice->member.early_leaver = early_leaver;
    notice->member.leaver_finished =
        early_leaver < 0 ? 0 : atomic_load(&link->members[early_leaver].finished);
    notice->member.decided = am__read_decision(link, &notice->member.decision);
}

void am__compose(struct am__link *link, struct am__control_message *notice)
{
    const struct am__heard *heard = link->remote->heard;
    notice->communicator = link->desc.id;
    if (notice->kind == AM__FAILURE) {
        notice->failure.from = atomic_load(&link->control->failed_from);
        notice->failure.cause = *am__first_cause(link);
    } else if (notice->kind == AM__MEMBER) {
        compose_member(link, notice);
    } else if (notice->kind == AM__STATUS_QUERY) {
        notice->roll = heard->roll + (am__now() - heard->roll_time > ROLL_STAYS_FRESH);
    }
}

static bool is_rank(const struct am__link *link, int rank)
{
    return rank >= 0 && rank < link->size;
}

static bool is_valid(const struct am__link *link, const struct am__control_message *notice)
{
    if (notice->kind == AM__FAILURE) {
        const struct am__cause *cause = &notice->failure.cause;
        return cause->status != AM_OK && memchr(cause->call, 0, sizeof cause->call) &&
               memchr(cause->text, 0, sizeof cause->text);
    }
    if (notice->kind == AM__MEMBER)
        return is_rank(link, notice->rank) && notice->member.waits_for < link->size &&
               notice->member.early_leaver < link->size && notice->member.silence >= 0;
    return notice->kind == AM__STATUS_QUERY ||
           (notice->kind == AM__GONE && is_rank(link, notice->rank) &&
            is_rank(link, notice->gone.witness));
}

bool am__is_news(struct am__link *link, const struct am__control_message *notice)
{
    struct am__heard *heard = link->remote->heard;
    if (!is_valid(link, notice))
        return false;
    if (notice->kind == AM__FAILURE && notice->failure.from < heard->failed_from) {
        heard->failed_from = notice->failure.from;
    } else if (notice->kind == AM__MEMBER &&
               notice->member.version > heard->ranks[notice->rank].version) {
        heard->ranks[notice->rank].version = notice->member.version;
    } else if (notice->kind == AM__GONE && notice->gone.state & ~heard->ranks[notice->rank].state) {
        heard->ranks[notice->rank].state |= notice->gone.state;
    } else if (notice->kind == AM__STATUS_QUERY && notice->roll > heard->roll) {
        heard->roll = notice->roll;
        heard->roll_time = am__now();
    } else {
        return false;
    }
    return true;
}

/* Every rank of this host hears the notice and writes the same record, some of them late. */
static void raise_to(_Atomic uint64_t *place, uint64_t value)
{
    uint64_t held = atomic_load(place);
    while (held < value && !atomic_compare_exchange_weak(place, &held, value))
        continue;
}

static void hear_member(struct am__link *link, const struct am__control_message *notice)
{
    struct am__member *member = &link->members[notice->rank];
    raise_to(&member->entered, notice->member.entered);
    raise_to(&member->finished, notice->member.finished);
    raise_to(&member->ballot, notice->member.ballot);
    atomic_store(&member->seen_waiting, am__now() - notice->member.silence);
    atomic_store(&member->waits_for, notice->member.waits_for);
    if (notice->member.decided)
        am__record_decision(link, notice->rank, &notice->member.decision);
    if (notice->member.early_leaver >= 0 && am__is_remote(link, (int)notice->member.early_leaver)) {
        raise_to(&link->members[notice->member.early_leaver].finished,
                 notice->member.leaver_finished);
        am__mark_left(link, (int)notice->member.early_leaver);
    }
    if (notice->member.left)
        am__mark_left(link, notice->rank);
    am__wake_all(link);
}

static void hear_gone(struct am__link *link, const struct am__control_message *notice)
{
    atomic_fetch_or(&link->members[notice->rank].state, notice->gone.state);
    if (notice->gone.state == AM__STALLED)
        return;
    int witness = notice->gone.witness;
    if (notice->gone.state & AM__DISCONNECTED && witness != notice->rank &&
        link->rank == (witness > notice->rank ? witness : notice->rank))
        atomic_store(&link->remote->partitioned, 1 + witness + notice->rank - link->rank);
    struct am__cause cause = {.status = notice->gone.state == AM__UNREACHABLE ? AM_ERR_UNREACHABLE
                                                                              : AM_ERR_DEAD};
    struct am__text text = {0};
    am__append_rank(&text, link, notice->rank);
    if (notice->gone.state == AM__RESET)
        am__append(&text, " exited, or its connection to rank %d was reset", witness);
    else if (cause.status == AM_ERR_DEAD)
        am__append(&text, " exited");
    else
        am__append(&text, " cannot be reached from rank %d: %s", witness,
                   strerror(notice->gone.error));
    snprintf(cause.text, sizeof cause.text, "%s", text.chars);
    /* A rank on this host has told exactly how far it came. */
    am__adopt_cause(link, &cause,
                    am__is_remote(link, notice->rank)
                        ? am__next_collective(link)
                        : atomic_load(&link->members[notice->rank].finished) + 1);
}

void am__hear(struct am__link *link, const struct am__control_message *notice)
{
    if (notice->kind == AM__FAILURE)
        am__adopt_cause(link, &notice->failure.cause, notice->failure.from);
    else if (notice->kind == AM__MEMBER && am__is_remote(link, notice->rank))
        hear_member(link, notice);
    else if (notice->kind == AM__GONE)
        hear_gone(link, notice);
}
