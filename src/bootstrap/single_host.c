/* Bootstrap on one host. Rank 0 creates the segment and serves its descriptor. Each rank attaches,
 * marks itself ready in the control block, and waits until all are. */
#include "bootstrap/bootstrap.h"
#include "bootstrap/descriptor_server.h"
#include "fault/deadline.h"
#include "fault/detector.h"

#define CHECK_INTERVAL (50 * AM__MILLISECOND)
/* How long rank 0 goes on telling late ranks of a failure. It must itself name a death in 1 s. */
#define LINGER (500 * AM__MILLISECOND)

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
    am__fail_join(link, AM_ERR_TIMEOUT);
}

/* Checks liveness, interruption and the deadline; false after any failure of the link. */
static bool may_keep_waiting(struct am__link *link, const struct am__bootstrap_config *config,
                             int64_t deadline, int64_t *next)
{
    int64_t now = am__now();
    if (now >= *next) {
        am__share_liveness_check(link, now);
        if (am__check_interruption(&config->interruption, config->rank) != AM_OK)
            am__fail_join(link, AM_ERR_ABORTED);
        *next = now + CHECK_INTERVAL;
    }
    if (now >= deadline)
        report_absent(link, config->timeout);
    return !am__has_failed(link, AM__ANY_CALL);
}

/* The server closes before rank 0 is ready, so a rank's next bootstrap cannot connect to it. */
static am_status admit_all(struct am__link *link, const struct am__bootstrap_config *config,
                           int64_t deadline)
{
    struct am__descriptor_server server = {.config = config, .link = link};
    AM__TRY(am__server_open(&server));
    int clients = link->size - 1;
    for (int64_t next = 0;
         server.attached < clients && may_keep_waiting(link, config, deadline, &next);)
        am__server_step(&server, am__now() + CHECK_INTERVAL);
    int64_t closing = am__now() + LINGER;
    while (server.attached < clients && am__now() < closing &&
           am__fail_with_cause(link, 0) != AM_ERR_TIMEOUT)
        am__server_step(&server, am__now() + CHECK_INTERVAL);
    am__server_close(&server);
    return AM_OK;
}

static am_status await_all(struct am__link *link, const struct am__bootstrap_config *config,
                           int64_t deadline)
{
    am_status status = am__link_back(link);
    if (status != AM_OK)
        am__fail_join(link, am__fail(status, "rank %d %s", link->rank, am__last_error()));
    if (am__has_failed(link, AM__ANY_CALL))
        return am__fail_with_cause(link, 0);
    atomic_store(&link->members[link->rank].ready, true);
    if (all_ready(link))
        am__wake_all(link);

    for (int64_t next = am__now() + CHECK_INTERVAL;;) {
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        if (all_ready(link))
            return AM_OK;
        /* A rank that has joined may already have failed the job; that is for our first call. */
        if (!may_keep_waiting(link, config, deadline, &next))
            return all_ready(link) ? AM_OK : am__fail_with_cause(link, 0);
        am__doorbells_sleep(&doorbells, CHECK_INTERVAL);
    }
}

static am_status attach(struct am__link *link, const struct am__bootstrap_config *config,
                        int64_t deadline)
{
    struct am__arena *arena;
    struct am__segment_desc desc = {
        .params = config->params, .size = config->size, .local_size = config->size};
    if (config->rank)
        return am__request_segment(config, deadline, link);
    AM__TRY(am__arena_create(config->size, &arena));
    struct am__mapping *segment;
    am_status status = am__segment_create(&desc, arena, NULL, &segment);
    if (status == AM_OK)
        status = am__link_attach(link, arena, &desc, config->rank, NULL);
    am__arena_unmap(arena, segment);
    am__arena_drop(arena);
    return status;
}

am_status am__bootstrap_single_host(struct am__link *link,
                                    const struct am__bootstrap_config *config)
{
    int64_t deadline = am__now() + config->timeout;
    AM__TRY(attach(link, config, deadline));
    am_status status =
        config->rank == 0 && config->size > 1 ? admit_all(link, config, deadline) : AM_OK;
    if (status == AM_OK)
        status = await_all(link, config, deadline);
    if (status == AM_OK)
        status = am__link_complete(link);
    if (status != AM_OK)
        am__link_detach(link);
    return status;
}
