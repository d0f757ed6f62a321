#include "bootstrap/join.h"

#include "bootstrap/cluster.h"
#include "bootstrap/door.h"
#include "bootstrap/run_marker.h"
#include "fault/deadline.h"
#include "fault/detector.h"
#include "fault/failure_state.h"
#include "os/clock.h"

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
    am__report_failure(link, AM_ERR_TIMEOUT, 0, "", 0);
}

/* Joining is one collective that comes before the first, so any failure fails it. */
static bool patrol(struct am__link *link, const struct am__bootstrap_config *config,
                   int64_t deadline, int64_t *next)
{
    int64_t now = am__now();
    if (now >= *next) {
        am__check_liveness(link);
        if (am__check_interruption(&config->interruption, config->rank) != AM_OK)
            am__report_failure(link, AM_ERR_ABORTED, 0, "", 0);
        *next = now + PATROL;
    }
    if (now >= deadline)
        report_absent(link, config->timeout);
    return !am__has_failed(link, AM__ANY_CALL);
}

/* The door closes before rank 0 is ready, so a rank's next join cannot knock at this one. */
static am_status admit_all(struct am__link *link, const struct am__bootstrap_config *config,
                           int64_t deadline)
{
    struct am__door door;
    AM__TRY(am__door_open(&door, config, link));
    for (int64_t next = 0; door.admitted < link->size && patrol(link, config, deadline, &next);)
        am__door_serve(&door, PATROL);
    int64_t closing = am__now() + LINGER;
    while (door.admitted < link->size && am__now() < closing &&
           am__fail_with_cause(link, 0) != AM_ERR_TIMEOUT)
        am__door_serve(&door, PATROL);
    am__door_close(&door);
    return AM_OK;
}

static am_status await_all(struct am__link *link, const struct am__bootstrap_config *config,
                           int64_t deadline)
{
    am_status status = am__link_back(link);
    if (status != AM_OK)
        am__report_failure(link, am__fail(status, "rank %d %s", link->rank, am__last_error()), 0,
                           "", 0);
    if (am__has_failed(link, AM__ANY_CALL))
        return am__fail_with_cause(link, 0);
    atomic_store(&link->members[link->rank].ready, true);
    if (all_ready(link))
        am__wake_all(link);

    for (int64_t next = am__now() + PATROL;;) {
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        if (all_ready(link))
            return AM_OK;
        /* A rank that has joined may already have failed the job; that is for our first call. */
        if (!patrol(link, config, deadline, &next))
            return all_ready(link) ? AM_OK : am__fail_with_cause(link, 0);
        am__doorbells_sleep(&doorbells, PATROL);
    }
}

static am_status attach(struct am__link *link, const struct am__bootstrap_config *config,
                        int64_t deadline)
{
    struct am__arena *arena;
    struct am__segment_desc desc = {
        .params = config->params, .size = config->size, .local_size = config->size};
    if (config->rank)
        return am__knock(config, deadline, link);
    AM__TRY(am__arena_create(config->size, &arena));
    struct am__mapping *segment;
    am_status status = am__segment_create(&desc, arena, NULL, &segment);
    if (status == AM_OK)
        status = am__link_attach(link, arena, &desc, config->rank, NULL);
    am__arena_unmap(arena, segment);
    am__arena_drop(arena);
    return status;
}

am_status am__join_host(struct am__link *link, const struct am__bootstrap_config *config,
                        int64_t deadline)
{
    AM__TRY(attach(link, config, deadline));
    am_status status =
        config->rank == 0 && config->size > 1 ? admit_all(link, config, deadline) : AM_OK;
    if (status == AM_OK)
        status = await_all(link, config, deadline);
    if (status == AM_OK)
        am__link_complete(link);
    else
        am__link_detach(link);
    return status;
}

static bool needs_no_network(const struct am__bootstrap_config *config)
{
    if (config->size == 1 || config->all_gather)
        return config->size == 1;
    bool local = config->spread == AM__ONE_HOST ||
                 (config->spread == AM__UNKNOWN_HOSTS && (!config->port || config->on_loopback));
    return config->links == AM__LINK_MEMORY ? config->spread != AM__MANY_HOSTS
                                            : config->links & AM__LINK_MEMORY && local;
}

/* Rank 0 of a star cannot know beforehand who will call. */
static am_status check_star(const struct am__bootstrap_config *config)
{
    if (!config->port)
        return am__fail(
            AM_ERR_ARGUMENT,
            "set ALLMESH_ADDR to rank 0's host and a free port, as host:port, on every rank");
    if (!config->on_loopback && !*config->secret)
        return am__fail(AM_ERR_ARGUMENT,
                        "%s is beyond loopback, so set ALLMESH_SECRET to the same random text on "
                        "every rank; if all are on this host, ALLMESH_LINK=memory needs none",
                        config->job);
    return AM_OK;
}

/* A job that is on one host has no need to show itself beyond it, whatever address it is given. On
 * several, the first may be told "localhost" while the others call its real address. */
static struct am__bootstrap_config for_network(const struct am__bootstrap_config *given)
{
    struct am__bootstrap_config config = *given;
    if (!config.all_gather && !config.on_loopback && config.spread == AM__ONE_HOST) {
        strcpy(config.host, "127.0.0.1");
        config.on_loopback = true;
    }
    if (config.spread == AM__MANY_HOSTS && *config.secret)
        config.on_loopback = false;
    return config;
}

static am_status refuse_displaced(struct am__bootstrap_config *config)
{
    struct am__text why = {0};
    am__append(&why,
               "rank 0 is not on the Slurm step's first node, %s; set ALLMESH_ADDR to rank 0's "
               "host and a free port",
               config->host);
    config->timeout = config->timeout < DISPLACED_LINGER ? config->timeout : DISPLACED_LINGER;
    if (config->rank)
        am__cluster_stand_in(config, am__fail(AM_ERR_ARGUMENT, "%s", why.chars));
    return am__fail(AM_ERR_ARGUMENT, "%s", why.chars);
}

static am_status join_over_network(struct am__link *link, const struct am__bootstrap_config *given,
                                   void **keeper)
{
    struct am__bootstrap_config config = for_network(given);
    if (!config.all_gather)
        AM__TRY(check_star(&config));
    return config.displaced && !config.all_gather ? refuse_displaced(&config)
                                                  : am__join_cluster(link, &config, keeper);
}

/* What may be wrong when ranks wait in vain, and none can be sure. */
static const char *hint_for_timeout(const struct am__bootstrap_config *config)
{
    if (config->all_gather)
        return "";
    if (!config->port)
        return " (without ALLMESH_ADDR, ranks must have the same parent process)";
    if (!config->names_loopback || config->spread == AM__ONE_HOST)
        return "";
    return config->spread == AM__MANY_HOSTS && !*config->secret
               ? " (ranks on other hosts need ALLMESH_SECRET, and an address beyond loopback)"
               : " (ranks on other hosts cannot reach a loopback address)";
}

am_status am__join(struct am__link *link, const struct am__bootstrap_config *config, void **keeper)
{
    *keeper = NULL;
    am_status status = needs_no_network(config)
                           ? am__join_host(link, config, am__now() + config->timeout)
                           : join_over_network(link, config, keeper);
    am__report_join(status, false);
    if (status == AM_OK)
        return AM_OK;
    return am__fail(status, "joining as rank %d of %d: %s%s", config->rank, config->size,
                    am__last_error(), status == AM_ERR_TIMEOUT ? hint_for_timeout(config) : "");
}

void am__tell_of_exit(const struct am__bootstrap_config *config, int wait_status)
{
    struct am__bootstrap_config network = for_network(config);
    if (needs_no_network(config))
        am__door_tell_of_exit(config, wait_status);
    else
        am__cluster_tell_of_exit(&network, wait_status);
}

void am__stand_in(const struct am__bootstrap_config *config, am_status status)
{
    struct am__bootstrap_config network = for_network(config);
    if (needs_no_network(config))
        am__door_stand_in(config, status);
    else
        am__cluster_stand_in(&network, status);
}
