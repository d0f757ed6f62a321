#include "bootstrap/star.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "bootstrap/probe.h"
#include "bootstrap/run_marker.h"
#include "fault/failure_state.h"
#include "os/socket.h"

#define LINGER (300 * AM__MILLISECOND) /* rank 0 tells latecomers of a failure */
#define NAMING (60 * AM__SECOND)       /* for a cluster to publish rank 0's name */
#define ALLOWANCE (2 * AM__SECOND)     /* for rank 0 to say who is missing at a deadline */
#define RENAMING (2 * AM__SECOND)      /* between lookups: the name may move to a new host */

/* A launcher's errand, for a rank that never came. `lane` holds the rank's wait status. */
enum { TO_TELL_OF_EXIT = AM__TO_JOIN | 1 << 8 };

/* Before each of rank 0's answers. */
struct heading {
    int32_t status;
    char failure[252];
};

/* With this thread's message; the first failure stands. */
static am_status fail(struct am__star *star, am_status status)
{
    if (star->status == AM_OK)
        am__append(&star->failure, "%s", am__last_error());
    star->status = star->status == AM_OK ? status : star->status;
    return am__fail(star->status, "%s", star->failure.chars);
}

static int admit(void *owner, const struct am__connect_params *params)
{
    struct am__star *star = owner;
    int rank = params->process, size = star->config->size;
    bool is_member = params->size == size && rank >= 1 && rank < size;
    bool exited = params->kind == TO_TELL_OF_EXIT && is_member;
    if (params->kind != AM__TO_JOIN && !exited)
        return AM__NOT_YET;
    if (exited)
        fail(star, am__fail_by_exit(rank, params->channel));
    if (star->status != AM_OK && is_member)
        star->told[rank] = true;
    if (star->status != AM_OK)
        return fail(star, star->status);
    if (!is_member)
        return fail(star, am__fail(AM_ERR_MISMATCH,
                                   "sizes differ: rank %d was given size %d, rank 0 size %d", rank,
                                   params->size, size));
    if (star->sockets[rank] >= 0)
        return fail(star, am__fail(AM_ERR_MISMATCH,
                                   "duplicate rank: two processes are both rank %d", rank));
    int64_t deadline = am__now() + params->patience * AM__MILLISECOND;
    if (params->patience < UINT32_MAX && deadline < star->deadline)
        star->deadline = deadline;
    return AM_OK;
}

static void arrived(void *owner, const struct am__new_connection *made)
{
    struct am__star *star = owner;
    star->sockets[made->process] = made->socket;
    star->present++;
    star->hub = made->address;
    star->own = am__local_address(made->socket);
}

/* Rank 0 may not have started yet. */
static bool dial_failed(void *owner, const struct am__dial_failure *failure)
{
    struct am__star *star = owner;
    star->failure = (struct am__text){0};
    if (failure->status > AM_OK)
        fail(star, am__fail((am_status)failure->status, "refused at %s", am__last_error()));
    else if (failure->status == AM_OK)
        am__append(&star->failure, "%s", am__last_error());
    return false;
}

/* Polls until a moment, or for as long as an interruption may go unheeded. */
static am_status doze(const struct am__star *star, struct pollfd *sockets, int count, int64_t until)
{
    int64_t latest = am__now() + AM__INTERRUPT_INTERVAL;
    am__poll(sockets, count, until < latest ? until : latest);
    return am__check_interruption(&star->config->interruption, star->config->rank);
}

/* Leaves the addresses as they were if it fails. */
static am_status look_up_hub(const struct am__bootstrap_config *config,
                             struct am__addresses *addresses)
{
    struct am__addresses found = {0};
    AM__TRY(am__resolve(config->host, config->port, &found));
    /* A rank 0 that listens beyond loopback does so on the chosen interface alone. */
    if (config->names_loopback && !config->on_loopback && *config->interface)
        AM__TRY(am__find_interfaces(config->interface, config->port, &found));
    *addresses = found;
    return AM_OK;
}

static am_status find_hub(const struct am__star *star, struct am__addresses *addresses)
{
    int64_t last = am__now() + NAMING;
    for (last = last < star->deadline ? last : star->deadline;;) {
        am_status status = look_up_hub(star->config, addresses);
        if (status == AM_OK || am__now() + AM__SECOND > last)
            return status;
        for (int64_t next = am__now() + AM__SECOND; am__now() < next;)
            AM__TRY(doze(star, NULL, 0, next));
    }
}

/* Dialed afresh each time, so that it tells the patience that is left. */
static am_status dial_hub(struct am__star *star, const struct am__addresses *addresses)
{
    int64_t left = (star->deadline - am__now()) / AM__MILLISECOND;
    left = left > 0 ? left : 0;
    struct am__connect_params params = {.kind = star->exited ? TO_TELL_OF_EXIT : AM__TO_JOIN,
                                        .process = star->config->rank,
                                        .size = star->config->size,
                                        .channel = star->wait_status,
                                        .patience =
                                            left < UINT32_MAX ? (uint32_t)left : UINT32_MAX};
    return am__cm_dial(star->manager, 0, addresses, &params)
               ? AM_OK
               : am__fail(AM_ERR_MEMORY, "out of memory");
}

static am_status keep_calling(struct am__star *star, struct am__probe *probe)
{
    const struct am__bootstrap_config *config = star->config;
    struct am__addresses addresses = {0};
    AM__TRY(find_hub(star, &addresses));
    int64_t next_lookup = am__now() + RENAMING;
    for (int64_t pause = AM__MILLISECOND, next_dial = 0; star->sockets[0] < 0;) {
        int64_t now = am__now();
        if (star->status != AM_OK)
            return fail(star, star->status);
        if (now >= star->deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank 0 (%s)",
                            (double)config->timeout / 1e9,
                            star->failure.length ? star->failure.chars : config->job);
        if (!star->exited)
            AM__TRY(am__probe_step(probe, config, &addresses));
        if (am__list_empty(&star->manager->dials) && now >= next_dial) {
            if (now >= next_lookup) {
                look_up_hub(config, &addresses);
                next_lookup = am__now() + RENAMING;
            }
            AM__TRY(dial_hub(star, &addresses));
            next_dial = now + pause;
            pause += pause < 100 * AM__MILLISECOND ? pause / 2 : 0;
        }
        int64_t next = am__cm_step(star->manager);
        next = am__list_empty(&star->manager->dials) ? next_dial : next;
        if (star->sockets[0] < 0)
            AM__TRY(doze(star, &(struct pollfd){star->manager->poller, POLLIN, 0}, 1,
                         next < star->deadline ? next : star->deadline));
    }
    star->failure = (struct am__text){0};
    star->deadline += ALLOWANCE;
    return AM_OK;
}

static am_status call_hub(struct am__star *star)
{
    struct am__probe probe;
    am__probe_start(&probe);
    am_status status = keep_calling(star, &probe);
    am__probe_end(&probe);
    return status;
}

static am_status lose(struct am__star *star, int rank)
{
    return fail(star, am__fail(AM_ERR_DEAD, "rank %d failed or exited while joining", rank));
}

static void blame_absent(struct am__star *star)
{
    bool absent[AM_MAX_RANKS];
    struct am__text text = {0};
    for (int rank = 0; rank < star->config->size; rank++)
        absent[rank] = rank && star->sockets[rank] < 0;
    am__append_ranks(&text, absent, star->config->size);
    am__append(&text, " to call %s", star->config->job);
    if (star->manager->saw_wrong_secret)
        am__append(&text, "; a caller had another secret (ALLMESH_SECRET)");
    fail(star, am__fail(AM_ERR_TIMEOUT, "waited %g s for %s", (double)star->config->timeout / 1e9,
                        text.chars));
}

static void serve_door(struct am__star *star)
{
    struct am__door *door = &star->door;
    if (star->status != AM_OK) {
        door->status = star->status;
        door->refusal = star->failure;
    }
    am__door_serve(door, 0);
    if (door->status != AM_OK)
        fail(star, am__fail(door->status, "%s", door->refusal.chars));
}

static void wait_for_callers(struct am__star *star, int64_t until)
{
    struct pollfd sockets[AM_MAX_RANKS] = {{star->manager->poller, POLLIN, 0}};
    int ranks[AM_MAX_RANKS], count = 1;
    int64_t next = am__cm_step(star->manager);
    if ((errno = star->manager->accept_error))
        fail(star, am__fail_errno("rank 0 cannot accept a rank"));
    if (star->present == star->config->size)
        return;
    if (star->door.socket_count)
        serve_door(star);
    for (int rank = 1; rank < star->config->size && star->status == AM_OK; rank++) {
        ranks[count] = rank;
        sockets[count] = (struct pollfd){star->sockets[rank], POLLRDHUP, 0};
        count += star->sockets[rank] >= 0;
    }
    if (doze(star, sockets, count, next < until ? next : until) != AM_OK)
        fail(star, AM_ERR_ABORTED);
    for (int i = 1; i < count; i++)
        if (sockets[i].revents)
            lose(star, ranks[i]);
}

static am_status await_callers(struct am__star *star)
{
    am__door_open(&star->door, star->config, NULL); /* the job can do without it */
    while (star->present < star->config->size && star->status == AM_OK) {
        if (am__now() >= star->deadline)
            blame_absent(star);
        else
            wait_for_callers(star, star->deadline);
    }
    for (int64_t end = am__now() + LINGER; star->status != AM_OK &&
                                           star->status != AM_ERR_TIMEOUT &&
                                           star->present < star->config->size && am__now() < end;)
        wait_for_callers(star, end);
    am__door_close(&star->door);
    return star->status == AM_OK ? AM_OK : fail(star, star->status);
}

static void prepare(struct am__star *star, const struct am__bootstrap_config *config,
                    struct am__connection_manager *manager, int64_t deadline)
{
    static const struct am__cm_ops ops = {admit, arrived, dial_failed};
    *star =
        (struct am__star){.config = config, .manager = manager, .deadline = deadline, .present = 1};
    for (int rank = 0; rank < config->size; rank++)
        star->sockets[rank] = -1;
    manager->ops = &ops;
    manager->owner = star;
}

am_status am__star_open(struct am__star *star, const struct am__bootstrap_config *config,
                        struct am__connection_manager *manager, int64_t deadline)
{
    prepare(star, config, manager, deadline);
    return config->rank ? call_hub(star) : await_callers(star);
}

void am__star_tell_of_exit(const struct am__bootstrap_config *config,
                           struct am__connection_manager *manager, int wait_status)
{
    struct am__star star;
    prepare(&star, config, manager, am__now() + config->timeout);
    star.exited = true;
    star.wait_status = wait_status;
    call_hub(&star); /* which rank 0 refuses, once it has heard */
}

void am__star_stand_in(const struct am__bootstrap_config *config,
                       struct am__connection_manager *manager, am_status status)
{
    struct am__star star;
    prepare(&star, config, manager, am__now() + config->timeout);
    fail(&star, status);
    star.told[0] = star.told[config->rank] = true;
    while (memchr(star.told, false, (size_t)config->size) && am__now() < star.deadline &&
           am__check_interruption(&config->interruption, config->rank) == AM_OK)
        wait_for_callers(&star, star.deadline);
}

static am_status transfer(struct am__star *star, int rank, void *data, size_t bytes, bool sending)
{
    struct pollfd socket = {star->sockets[rank], sending ? POLLOUT : POLLIN, 0};
    for (size_t done = 0; done < bytes;) {
        ssize_t moved = sending ? am__send_some(socket.fd, (char *)data + done, bytes - done)
                                : am__receive_some(socket.fd, (char *)data + done, bytes - done);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return lose(star, rank);
        else if (am__now() >= star->deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank %d",
                            (double)star->config->timeout / 1e9, rank);
        else
            AM__TRY(doze(star, &socket, 1, star->deadline));
    }
    return AM_OK;
}

am_status am__star_gather(struct am__star *star, const void *card, void *cards, size_t bytes)
{
    size_t ranks = (size_t)star->config->size;
    struct heading heading = {0};
    if (star->config->rank) {
        transfer(star, 0, (void *)card, bytes, true); /* if rank 0 has gone, it may have said why */
        AM__TRY(transfer(star, 0, &heading, sizeof heading, false));
        if (heading.status != AM_OK)
            return am__fail((am_status)heading.status, "%.*s", (int)sizeof heading.failure,
                            heading.failure);
        return transfer(star, 0, cards, ranks * bytes, false);
    }
    memcpy(cards, card, bytes);
    for (size_t rank = 1; rank < ranks; rank++)
        AM__TRY(transfer(star, (int)rank, (char *)cards + rank * bytes, bytes, false));
    /* A rank that is lost now is missed in the next round, or by the others' connections. */
    for (size_t rank = 1; rank < ranks; rank++)
        if (transfer(star, (int)rank, &heading, sizeof heading, true) == AM_OK)
            transfer(star, (int)rank, cards, ranks * bytes, true);
    return AM_OK;
}

/* Whether all who would wait for this rank learn of a failure without its launcher's help. */
static bool is_failure_known(const struct am__star *star)
{
    if (star->config->rank)
        return star->sockets[0] >= 0 || star->status != AM_OK;
    for (int rank = 1; rank < star->config->size; rank++)
        if (star->sockets[rank] < 0 && !star->told[rank])
            return false;
    return true;
}

void am__star_close(struct am__star *star, am_status status)
{
    if (status != AM_OK && is_failure_known(star))
        am__report_join(status, true);
    struct heading heading = {.status = (int32_t)status};
    snprintf(heading.failure, sizeof heading.failure, "%s", am__last_error());
    for (int rank = 0; rank < star->config->size; rank++) {
        if (status != AM_OK && rank && star->sockets[rank] >= 0)
            am__send_some(star->sockets[rank], &heading, sizeof heading);
        am__close(star->sockets[rank]);
    }
}
