#include "join/join.h"

#include "base/clock.h"
#include "join/cluster.h"
#include "join/door.h"
#include "join/run_marker.h"
#include "link/health.h"

#define PATROL (50 * AM__MILLISECOND)
/* How long rank 0 goes on telling latecomers of a failure. It must itself name a death in 1 s. */
#define LINGER (500 * AM__MILLISECOND)
/* How long Slurm's first node tells callers that rank 0 is not there. */
#define DISPLACED_LINGER (5 * AM__SECOND)

static bool all_ready(const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++)
        if (!atomic_load(&link->members[rank].ready))
            return false;
    return true;
}

/* Rank 0 is not ready until all have come, so it is blamed only when nobody is absent. */
static void report_absent(struct am__link *link, int64_t waited)
{
    bool suspects[AM_MAX_RANKS], anyone_absent = false;
    for (int rank = 0; rank < link->size; rank++)
        anyone_absent |= suspects[rank] = !atomic_load(&link->members[rank].arrived);
    for (int rank = 0; rank < link->size && !anyone_absent; rank++)
        suspects[rank] = !atomic_load(&link->members[rank].ready);
    am__blame(link, suspects, waited, AM__NEVER);
    am__report(link, AM_ERR_TIMEOUT, 0, "", 0);
}

/* Joining is one collective that comes before the first, so any failure fails it. */
static bool patrol(struct am__link *link, const struct am__ticket *ticket, int64_t deadline,
                   int64_t *next)
{
    int64_t now = am__now();
    if (now >= *next) {
        am__look_for_deaths(link);
        if (am__check_interruption(&ticket->interruption, ticket->rank) != AM_OK)
            am__report(link, AM_ERR_ABORTED, 0, "", 0);
        *next = now + PATROL;
    }
    if (now >= deadline)
        report_absent(link, ticket->timeout);
    return !am__has_failed(link, AM__ANY_CALL);
}

/* The door closes before rank 0 is ready, so a rank's next join cannot knock at this one. */
static am_status admit_all(struct am__link *link, const struct am__ticket *ticket, int64_t deadline)
{
    struct am__door door;
    AM__TRY(am__door_open(&door, ticket, link));
    for (int64_t next = 0; door.admitted < link->size && patrol(link, ticket, deadline, &next);)
        am__door_serve(&door, PATROL);
    int64_t closing = am__now() + LINGER;
    while (door.admitted < link->size && am__now() < closing &&
           am__tell_cause(link, 0) != AM_ERR_TIMEOUT)
        am__door_serve(&door, PATROL);
    am__door_close(&door);
    return AM_OK;
}

static am_status await_all(struct am__link *link, const struct am__ticket *ticket, int64_t deadline)
{
    am_status status = am__link_back(link);
    if (status != AM_OK)
        am__report(link, am__fail(status, "rank %d %s", link->rank, am__message()), 0, "", 0);
    if (am__has_failed(link, AM__ANY_CALL))
        return am__tell_cause(link, 0);
    atomic_store(&link->members[link->rank].ready, true);
    if (all_ready(link))
        am__link_ring_all(link);

    for (int64_t next = am__now() + PATROL;;) {
        struct am__bells bells = {0};
        am__bell_arm(&bells, &link->bells[link->rank]);
        if (all_ready(link))
            return AM_OK;
        /* A rank that has joined may already have failed the job; that is for our first call. */
        if (!patrol(link, ticket, deadline, &next))
            return all_ready(link) ? AM_OK : am__tell_cause(link, 0);
        am__bells_sleep(&bells, PATROL);
    }
}

static am_status attach(struct am__link *link, const struct am__ticket *ticket, int64_t deadline)
{
    struct am__arena *arena;
    struct am__site site = {
        .facts = ticket->facts, .size = ticket->size, .local_size = ticket->size};
    if (ticket->rank)
        return am__knock(ticket, deadline, link);
    AM__TRY(am__arena_create(ticket->size, &arena));
    struct am__mapping *segment;
    am_status status = am__site_create(&site, arena, NULL, &segment);
    if (status == AM_OK)
        status = am__link_attach(link, arena, &site, ticket->rank, NULL);
    am__arena_unmap(arena, segment);
    am__arena_drop(arena);
    return status;
}

am_status am__join_host(struct am__link *link, const struct am__ticket *ticket, int64_t deadline)
{
    AM__TRY(attach(link, ticket, deadline));
    am_status status =
        ticket->rank == 0 && ticket->size > 1 ? admit_all(link, ticket, deadline) : AM_OK;
    if (status == AM_OK)
        status = await_all(link, ticket, deadline);
    if (status == AM_OK)
        am__link_settle(link);
    else
        am__link_detach(link);
    return status;
}

static bool needs_no_network(const struct am__ticket *ticket)
{
    if (ticket->size == 1 || ticket->all_gather)
        return ticket->size == 1;
    bool local = ticket->spread == AM__ONE_HOST ||
                 (ticket->spread == AM__UNKNOWN_HOSTS && (!ticket->port || ticket->on_loopback));
    return ticket->links == AM__LINK_MEMORY ? ticket->spread != AM__MANY_HOSTS
                                            : ticket->links & AM__LINK_MEMORY && local;
}

/* Rank 0 of a star cannot know beforehand who will call. */
static am_status check_star(const struct am__ticket *ticket)
{
    if (!ticket->port)
        return am__fail(
            AM_ERR_ARGUMENT,
            "set ALLMESH_ADDR to rank 0's host and a free port, as host:port, on every rank");
    if (!ticket->on_loopback && !*ticket->secret)
        return am__fail(AM_ERR_ARGUMENT,
                        "%s is beyond loopback, so set ALLMESH_SECRET to the same random text on "
                        "every rank; if all are on this host, ALLMESH_LINK=memory needs none",
                        ticket->job);
    return AM_OK;
}

/* A job that is on one host has no need to show itself beyond it, whatever address it is given. On
 * several, the first may be told "localhost" while the others call its real address. */
static struct am__ticket for_network(const struct am__ticket *given)
{
    struct am__ticket ticket = *given;
    if (!ticket.all_gather && !ticket.on_loopback && ticket.spread == AM__ONE_HOST) {
        strcpy(ticket.host, "127.0.0.1");
        ticket.on_loopback = true;
    }
    if (ticket.spread == AM__MANY_HOSTS && *ticket.secret)
        ticket.on_loopback = false;
    return ticket;
}

static am_status refuse_displaced(struct am__ticket *ticket)
{
    struct am__text why = {0};
    am__append(&why,
               "rank 0 is not on the Slurm step's first node, %s; set ALLMESH_ADDR to rank 0's "
               "host and a free port",
               ticket->host);
    ticket->timeout = ticket->timeout < DISPLACED_LINGER ? ticket->timeout : DISPLACED_LINGER;
    if (ticket->rank)
        am__cluster_stand_in(ticket, am__fail(AM_ERR_ARGUMENT, "%s", why.chars));
    return am__fail(AM_ERR_ARGUMENT, "%s", why.chars);
}

static am_status join_over_network(struct am__link *link, const struct am__ticket *given,
                                   void **keeper)
{
    struct am__ticket ticket = for_network(given);
    if (!ticket.all_gather)
        AM__TRY(check_star(&ticket));
    return ticket.displaced && !ticket.all_gather ? refuse_displaced(&ticket)
                                                  : am__join_cluster(link, &ticket, keeper);
}

/* What may be wrong when ranks wait in vain, and none can be sure. */
static const char *hint_for_timeout(const struct am__ticket *ticket)
{
    if (ticket->all_gather)
        return "";
    if (!ticket->port)
        return " (without ALLMESH_ADDR, ranks must have the same parent process)";
    if (!ticket->names_loopback || ticket->spread == AM__ONE_HOST)
        return "";
    return ticket->spread == AM__MANY_HOSTS && !*ticket->secret
               ? " (ranks on other hosts need ALLMESH_SECRET, and an address beyond loopback)"
               : " (ranks on other hosts cannot reach a loopback address)";
}

am_status am__join(struct am__link *link, const struct am__ticket *ticket, void **keeper)
{
    *keeper = NULL;
    am_status status = needs_no_network(ticket)
                           ? am__join_host(link, ticket, am__now() + ticket->timeout)
                           : join_over_network(link, ticket, keeper);
    am__report_join(status, false);
    if (status == AM_OK)
        return AM_OK;
    return am__fail(status, "joining as rank %d of %d: %s%s", ticket->rank, ticket->size,
                    am__message(), status == AM_ERR_TIMEOUT ? hint_for_timeout(ticket) : "");
}

void am__tell_of_exit(const struct am__ticket *ticket, int wait_status)
{
    struct am__ticket network = for_network(ticket);
    if (needs_no_network(ticket))
        am__door_tell_of_exit(ticket, wait_status);
    else
        am__cluster_tell_of_exit(&network, wait_status);
}

void am__stand_in(const struct am__ticket *ticket, am_status status)
{
    struct am__ticket network = for_network(ticket);
    if (needs_no_network(ticket))
        am__door_stand_in(ticket, status);
    else
        am__cluster_stand_in(&network, status);
}
