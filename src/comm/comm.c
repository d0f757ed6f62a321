/* Making, asking, aborting and destroying communicators. */
#include "comm/comm.h"

#include <stdlib.h>

#include "allmesh/info.h"
#include "bootstrap/bootstrap.h"
#include "comm/abort_group.h"
#include "comm/callback.h"
#include "comm/cross_progress.h"
#include "comm/device_submit.h"
#include "comm/job_ranks.h"
#include "comm/last_call.h"
#include "comm/progress.h"
#include "comm/progress_thread.h"
#include "comm/request.h"
#include "comm/run.h"
#include "comm/split.h"
#include "comm/trace_hook.h"
#include "fault/detector.h"
#include "fault/membership.h"
#include "os/thread.h"

am_status am__comm_create(struct am__link *link, const struct am__settings *settings,
                          const am_comm *parent, const struct am__subgroup *subgroup,
                          am_comm **result)
{
    am_comm *comm = aligned_alloc(AM__LINE_PAIR, am__round_up(sizeof *comm, AM__LINE_PAIR));
    if (!comm) {
        am__link_detach(link);
        return am__fail_memory();
    }
    *comm = (am_comm){
        .link = *link, /* its mutex has never been held, so it can move */
        .contended = settings->progress_thread,
        .threaded = settings->progress_thread,
        .forks = am__forks,
        .settings = *settings,
    };
    comm->link.always_copy = settings->always_copy;
    comm->link.parallel = settings->parallel;
    comm->link.parallel.least_piece = link->tuning.least_piece;
    enum am__algorithm_name forced = link->desc.params.algorithm;
    comm->has_fast_path = link->size > 1 && !link->teams && (!forced || forced == AM__ONE_SHOT);
    comm->has_team_fast_path =
        link->teams && (!forced || forced == (link->remote ? AM__DOUBLING : AM__TREE));
    am_status status = am__enter(&comm->link);
    if (status == AM_OK)
        status = am__engine_init(&comm->engine, &comm->link);
    if (status != AM_OK) {
        am__leave(&comm->link);
        free(comm);
        return status;
    }
    pthread_mutex_init(&comm->lock, NULL);
    am__init_condition(&comm->progress.wake);
    am__list_init(&comm->unfinished);
    am__list_init(&comm->requests);
    am__list_init(&comm->spare_requests);
    am__list_init(&comm->callbacks);
    am__p2p_init(&comm->p2p, &comm->link, &comm->unfinished);
    am__deadlines_init(comm, (am_comm *)parent);
    am__list_init(&comm->allocations);
    am__list_init(&comm->posted_on);
    am__abort_group_add(comm, parent ? parent->abort_group : NULL);
    *result = comm;
    comm->trace_id = link->desc.id;
    status = am__attach_tracer(comm, parent, parent ? subgroup->parents : NULL);
    if (status == AM_OK && parent)
        status = am__set_shown_ranks(comm, parent, subgroup->parents);
    return am__keep_if_ok(result, 1, status);
}

static am_status check_parent(const am_options *options, int rank, int size)
{
    const am_comm *parent = options->parent;
    const int *ranks = options->parent_ranks;
    AM__TRY(parent ? am__check_handle(parent) : AM_OK);
    AM__CHECK_ARG(ranks || !parent, "parent is given without parent_ranks");
    for (int i = 0; ranks && i < size; i++) {
        AM__CHECK_ARG(ranks[i] >= 0 && (!parent || ranks[i] < parent->link.size),
                      "parent_ranks[%d] is %d, which is no rank of the parent", i, ranks[i]);
        for (int earlier = 0; earlier < i; earlier++)
            AM__CHECK_ARG(ranks[earlier] != ranks[i], "parent_ranks has %d twice", ranks[i]);
    }
    AM__CHECK_ARG(!parent || ranks[rank] == parent->link.rank,
                  "parent_ranks[%d] is %d, but this is rank %d of the parent", rank, ranks[rank],
                  parent->link.rank);
    return AM_OK;
}

static am_status finish_joining(am_comm *comm, const am_options *options)
{
    if (options->parent_ranks)
        AM__TRY(am__set_shown_ranks(comm, options->parent, options->parent_ranks));
    return options->parent ? am__trace_within(comm, options->parent, options->parent_ranks)
                           : am__trace_process(comm);
}

am_status am_comm_init(const am_options *options, am_comm **comm)
{
    AM__CHECK_ARG(comm, "comm is NULL");
    *comm = NULL;
    struct am__settings settings;
    struct am__bootstrap_config config;
    struct am__link link;
    AM__TRY(am__read_settings(options, false, &settings, &config));
    am_options given;
    AM__TRY(am__read_options(options, &given));
    AM__TRY(check_parent(&given, config.rank, config.size));
    struct am__service *service;
    am_status status = am__bootstrap(&link, &config, &service);
    if (status == AM_OK)
        status = am__comm_create(&link, &settings, NULL, NULL, comm);
    if (status == AM_OK)
        status = am__await_registration(*comm, "join", (double)config.timeout / 1e9);
    status = am__bootstrap_end(service, status);
    return am__keep_if_ok(comm, 1, status == AM_OK ? finish_joining(*comm, &given) : status);
}

am_status am__await_registration(am_comm *comm, const char *purpose, double timeout)
{
    if (!comm->link.remote)
        return AM_OK;
    struct am__task task;
    am__task_init(&task);
    task.purpose = purpose;
    task.call = (am_call){.kind = AM_BARRIER, .timeout = timeout};
    am_status status = am__run(comm, &task);
    comm->engine.started = 0;
    if (status == AM_OK)
        am__note_all_registered(&comm->link);
    return status;
}

/* No link can be completed before all are attached. */
static am_status create_thread_ranks(struct am__arena *arena, const struct am__segment_desc *desc,
                                     const struct am__settings *settings, am_comm **comms)
{
    struct am__link *links = calloc((size_t)desc->size, sizeof *links);
    AM__CHECK_ALLOC(links);
    am_status status = AM_OK;
    int attached = 0;
    while (attached < desc->size &&
           (status = am__link_attach(&links[attached], arena, desc, attached, NULL)) == AM_OK)
        attached++;
    if (status == AM_OK)
        status = am__link_back_all(&links[0]);
    for (int rank = 0; rank < attached; rank++) {
        if (status == AM_OK)
            status = am__link_complete(&links[rank]);
        if (status == AM_OK)
            status = am__comm_create(&links[rank], settings, NULL, NULL, &comms[rank]);
        else
            am__link_detach(&links[rank]);
    }
    free(links);
    return status;
}

am_status am_comm_init_threads(int size, const am_options *options, am_comm **comms)
{
    AM__CHECK_ARG(size >= 1 && size <= AM_MAX_RANKS, "size is %d; 1 to %d ranks are allowed", size,
                  AM_MAX_RANKS);
    AM__CHECK_ARG(comms, "comms is NULL");
    for (int rank = 0; rank < size; rank++)
        comms[rank] = NULL;
    struct am__settings settings;
    struct am__bootstrap_config config;
    struct am__arena *arena;
    AM__TRY(am__read_settings(options, true, &settings, &config));
    struct am__segment_desc desc = {.params = config.params, .size = size, .local_size = size};
    AM__TRY(am__arena_create(1, &arena));
    struct am__mapping *segment;
    am_status status = am__segment_create(&desc, arena, NULL, &segment);
    if (status == AM_OK)
        status = create_thread_ranks(arena, &desc, &settings, comms);
    am__arena_unmap(arena, segment);
    am__arena_drop(arena);
    return am__keep_if_ok(comms, size, status == AM_OK ? am__trace_threads(comms, size) : status);
}

void am_comm_abort(am_comm *comm, const char *reason)
{
    if (am__check_handle(comm) != AM_OK)
        return;
    bool told = reason && *reason;
    am__set_error("rank %d aborted%s%s", comm->link.rank, told ? ": " : "", told ? reason : "");
    am__report_now(&comm->link, AM_ERR_ABORTED);
}

static bool peers_rely_on_calls(const am_comm *comm)
{
    AM__EACH (node, &comm->unfinished)
        if (!am__is_unmatched(AM__ITEM(node, struct am__task, unfinished)))
            return true;
    return false;
}

void am_comm_destroy(am_comm *comm)
{
    /* A forked child's copy may have been caught in any state, and is left as it is. */
    if (!comm || comm->forks != am__forks)
        return;
    if (am__is_in_callback_of(comm)) { /* whose caller still needs it */
        am_comm_abort(comm,
                      "it tried to destroy a communicator in one of its own callbacks or calls");
        return;
    }
    am__await_released(comm);
    am__abort_group_remove(comm);
    am__deadlines_release(comm);
    am__progress_thread_stop(comm);
    am__unregister_posters(comm);
    am__await_callbacks(comm);
    am__lock(comm); /* the enqueuing thread may still run */
    if (peers_rely_on_calls(comm)) {
        am_comm_abort(comm, "it destroyed its communicator with calls unfinished");
        am__progress(comm);
    }
    am__unlock(comm);
    if (comm->device_state)
        am__unbind(comm);
    am__free_requests(comm);
    am__free_allocations(comm);
    am__free_thread_records(comm);
    am__p2p_release(&comm->p2p);
    am__engine_release(&comm->engine);
    am__leave(&comm->link);
    am__detach_tracer(comm); /* after leaving, as it may wait for ranks that must hear of that */
    free(comm->shown_ranks);
    pthread_cond_destroy(&comm->progress.wake);
    pthread_mutex_destroy(&comm->lock);
    free(comm);
}

am_status am__record_error(am_comm *comm, am_status status)
{
    if (status == AM_OK)
        return AM_OK;
    am__show_job_ranks(comm);
    pthread_mutex_lock(&comm->lock);
    am__set_last_error(comm);
    comm->failure_reported |= am__has_failed(&comm->link, AM__ANY_CALL);
    pthread_mutex_unlock(&comm->lock);
    if (comm->tracer->job && am__has_failed(&comm->link, AM__ANY_CALL))
        am__trace_failure(comm);
    return status;
}

am_status am_comm_check(am_comm *comm)
{
    AM__TRY(am__check_handle(comm));
    am__check_liveness(&comm->link);
    if (!am__has_failed(&comm->link, AM__ANY_CALL))
        return AM_OK;
    return am__record_error(comm, am__fail_with_cause(&comm->link, 0));
}

int am_rank(const am_comm *comm)
{
    return comm ? comm->link.rank : -1;
}

int am_size(const am_comm *comm)
{
    return comm ? comm->link.size : 0;
}

const char *am_comm_link(const am_comm *comm, int peer)
{
    return peer >= 0 && peer < am_size(comm) ? am__link_name(&comm->link, peer) : NULL;
}

const char *am_comm_transport(const am_comm *comm, int peer)
{
    const char *link = am_comm_link(comm, peer);
    /* In a forked child, a lock of the network may be held for ever. */
    return link && comm->forks == am__forks ? am__transport_to(&comm->link, peer).name : link;
}

#define QUOTED(number) #number
#define VERSION(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *am_version(void)
{
    return VERSION(AM_VERSION_MAJOR, AM_VERSION_MINOR, AM_VERSION_PATCH);
}
