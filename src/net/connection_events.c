/* Handles connection events on the service thread: admits incoming connections, attaches each
 * authenticated socket to its communicator, and reports failed dials to the failure detector. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "fault/absorption.h"
#include "fault/gossip.h"
#include "net/service_thread.h"
#include "os/socket.h"
#include "transport/tcp.h"
#include "transport/tls_stream.h"

enum { MOST_REFUSALS = 16 };

/* A dial outlasts any outage that a connection would. */
#define DIALING_TIME (6 * AM__SECOND)

/* The service thread cannot use am__report_failure, whose lock is taken before the service's. */
AM__PRINTF(3, 4)
static void publish(struct am__link *link, am_status status, const char *format, ...)
{
    struct am__cause cause = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    am__adopt_cause(link, &cause, am__next_collective(link));
    am__publish_failure(link);
}

static void fail_link(struct am__link *link, int error)
{
    publish(link, AM_ERR_SYSTEM, "rank %d cannot open a connection: %s", link->rank,
            error == EADDRNOTAVAIL ? "no local port is free" : strerror(error));
}

void am__report_alteration(struct am__link *link, int rank)
{
    am_status status = am__fail_altered(rank, link->rank);
    publish(link, status, "%s", am__last_error());
}

/* This thread's error is the refusal. */
static void report_refusal(struct am__link *link, int rank)
{
    publish(link, AM_ERR_MISMATCH, "rank %d was refused by rank %d at %s", link->rank, rank,
            am__last_error());
}

void am__fail_links(struct am__service *service, int error)
{
    EACH_LINK (link, service)
        fail_link(link, error);
}

void am__connect_data(struct am__service *service, struct am__connection *conn)
{
    const struct am__link *link = conn->link;
    int process = link->remote->peers[conn->peer].process;
    struct am__connect_params params = {.kind = AM__FOR_DATA,
                                        .process = service->self,
                                        .rank = link->rank,
                                        .channel = (int32_t)conn->channel,
                                        .communicator = link->desc.id};
    if (!am__cm_dial(&service->manager, process, &service->peers[process].addresses, &params))
        fail_link(conn->link, ENOMEM);
    am__wake_service(service);
}

/* NULL if its communicator has been destroyed since. */
static struct am__connection *dialed_connection(const struct am__service *service, int process,
                                                const struct am__connect_params *params)
{
    struct am__link *link = am__find_link(service, params->communicator);
    int rank = link ? am__rank_of_process(link, process) : -1;
    return rank < 0 ? NULL : am__connection_of(link, params->channel, rank, AM__OUTGOING);
}

static struct am__connection *accepted_connection(const struct am__service *service,
                                                  const struct am__connect_params *params)
{
    struct am__link *link = am__find_link(service, params->communicator);
    return link ? am__incoming_connection(link, params->rank, params->channel) : NULL;
}

/* A caller may be ahead of this process: in a new communicator, or in the next job. */
static int admit(void *owner, const struct am__connect_params *params)
{
    const struct am__service *service = owner;
    if (params->kind != AM__FOR_CONTROL && params->kind != AM__FOR_DATA)
        return AM__NOT_YET;
    if (params->job != service->manager.job || params->process < 0 ||
        params->process >= service->size)
        return am__fail(AM_ERR_MISMATCH, "it is in another job");
    if (params->kind == AM__FOR_CONTROL)
        return AM_OK;
    const struct am__link *link = am__find_link(service, params->communicator);
    if (link && am__rank_of_process(link, params->process) != params->rank)
        return am__fail(AM_ERR_MISMATCH, "rank %d of the job is not rank %d of that communicator",
                        params->process, params->rank);
    struct am__connection *conn = accepted_connection(service, params);
    if (!conn)
        return AM__NOT_YET;
    /* Once admitted, the caller may send and leave before the connection has its stream. */
    atomic_store(&conn->dialing, true);
    return AM_OK;
}

static void attach_stream(struct am__service *service, struct am__connection *conn,
                          const struct am__new_connection *made)
{
    struct am__link *link = conn->link;
    const struct am__loaded_fabric *module = &service->module;
    struct am__stream *stream =
        am__tcp_stream(made->socket, service->poller, am__tag(AM__DATA_EVENT, link->desc.id));
    if (made->tls)
        stream = am__tls_stream(made->tls, stream);
    if (stream && module->fabric) {
        struct am__fabric_end end = {
            module->addresses[made->process], made->own_tag,    made->their_tag, stream,
            &link->doorbells[link->rank],     am__doorbell_wake};
        stream = module->fabric->open(module->state, &end);
        if (!stream)
            end.tcp->ops->close(end.tcp);
    }
    if (stream)
        am__connection_established(conn, stream);
    else
        fail_link(link, module->fabric ? EHOSTUNREACH : ENOMEM);
    am__drain_streams(link);
}

static void arrived(void *owner, const struct am__new_connection *made)
{
    struct am__service *service = owner;
    struct am__net_peer *peer = &service->peers[made->process];
    if (made->dialed) {
        peer->addresses.list[0] = made->address;
        peer->addresses.count = 1;
        peer->reached = true;
    }
    if (made->params.kind == AM__FOR_CONTROL) {
        peer->dialing &= !made->dialed;
        am__add_control_socket(service, made);
        return;
    }
    struct am__connection *conn = made->dialed
                                      ? dialed_connection(service, made->process, &made->params)
                                      : accepted_connection(service, &made->params);
    if (conn) {
        attach_stream(service, conn, made);
    } else {
        am__close(made->socket);
        am__tls_close(made->tls);
    }
}

static bool dial_failed(void *owner, const struct am__dial_failure *failure)
{
    struct am__service *service = owner;
    struct am__net_peer *peer = &service->peers[failure->process];
    bool for_data = failure->params.kind == AM__FOR_DATA;
    struct am__connection *conn =
        for_data ? dialed_connection(service, failure->process, &failure->params) : NULL;
    bool wanted = for_data ? conn && !am__has_left(conn->link, conn->peer) : !peer->control.count;
    int error = failure->status ? EPROTO : failure->first_error;
    bool is_refused = error == ECONNREFUSED;
    bool lacks_descriptors = error == EMFILE || error == ENFILE || error == ENOMEM;
    if (wanted && failure->status == AM__NOT_YET && !peer->loss.state)
        return true;
    /* If it has exited, its control connection is about to end, after its last messages. */
    if (wanted && is_refused && peer->control.count && ++peer->refusals < MOST_REFUSALS)
        return true;
    if (wanted && !failure->status && !is_refused && !lacks_descriptors && !peer->loss.state &&
        !service->closing && am__now() - failure->since < DIALING_TIME)
        return true;
    bool has_vanished = is_refused && peer->reached && !peer->control.count;
    if (wanted && failure->status == AM_ERR_MISMATCH)
        am__for_links_with(service, failure->process, report_refusal);
    if (lacks_descriptors || (wanted && error == EADDRNOTAVAIL))
        am__fail_links(service, error);
    else if (wanted)
        am__lose_peer(service, failure->process,
                      (struct am__loss){has_vanished ? AM__RESET : AM__UNREACHABLE, error,
                                        peer->control.count ? AM__BROKEN
                                        : is_refused        ? AM__CLOSED
                                                            : AM__UNANSWERED});
    peer->dialing &= for_data;
    if (conn) {
        atomic_store(&conn->dialing, false);
        am__doorbell_wake(&conn->link->doorbells[conn->link->rank]);
    }
    return false;
}

const struct am__cm_ops am__service_cm_ops = {admit, arrived, dial_failed};
