/* What a running station makes of the connections that its porter makes and takes. */
#include <errno.h>

#include "fault/failure_state.h"
#include "fault/membership.h"
#include "net/service_thread.h"
#include "os/socket.h"
#include "transport/tcp.h"

enum { MOST_REFUSALS = 16 };

/* The service thread cannot use am__report_failure, whose lock is taken before the station's. */
static void fail_link(struct am__service *service, struct am__link *link, int error)
{
    struct am__cause cause = {.status = AM_ERR_SYSTEM};
    struct am__text text = {0};
    am__append(&text, "rank %d cannot open a connection: %s", link->rank, strerror(error));
    memcpy(cause.text, text.chars, sizeof cause.text);
    am__adopt_cause(link, &cause, am__next_collective(link));
    am__spread(service, link, &(struct am__control_message){.kind = AM__FAILURE});
}

void am__fail_links(struct am__service *service, int error)
{
    for (struct am__link *link = service->links; link; link = link->remote->next_registered)
        fail_link(service, link, error);
}

void am__connect_data(struct am__service *service, struct am__connection *conn)
{
    const struct am__link *link = conn->link;
    int process = link->remote->peers[conn->peer].process;
    struct am__purpose purpose = {.kind = AM__FOR_DATA,
                                  .process = service->self,
                                  .rank = link->rank,
                                  .channel = (int32_t)conn->channel,
                                  .communicator = link->desc.id};
    if (!am__porter_dial(&service->porter, process, &service->contacts[process].addresses,
                         &purpose))
        fail_link(service, conn->link, ENOMEM);
    am__nudge(service);
}

/* NULL if its communicator has been destroyed since. */
static struct am__connection *dialed_wire(const struct am__service *service, int process,
                                          const struct am__purpose *purpose)
{
    struct am__link *link = am__find_link(service, purpose->communicator);
    int rank = link ? am__rank_of_process(link, process) : -1;
    return rank < 0 ? NULL : link->endpoints[rank].out[purpose->channel].conn;
}

static struct am__connection *called_wire(const struct am__service *service,
                                          const struct am__purpose *purpose)
{
    struct am__link *link = am__find_link(service, purpose->communicator);
    return link ? am__incoming_connection(link, purpose->rank, purpose->channel) : NULL;
}

/* A caller may be ahead of this process: in a new communicator, or in the next job. */
static int admit(void *owner, const struct am__purpose *purpose)
{
    const struct am__service *service = owner;
    if (purpose->process < 0 || purpose->process >= service->size)
        return AM__NOT_YET;
    if (purpose->kind == AM__FOR_NOTICES)
        return AM_OK;
    if (purpose->kind != AM__FOR_DATA)
        return AM__NOT_YET;
    const struct am__link *link = am__find_link(service, purpose->communicator);
    if (link && am__rank_of_process(link, purpose->process) != purpose->rank)
        return am__fail(AM_ERR_MISMATCH, "rank %d of the job is not rank %d of that communicator",
                        purpose->process, purpose->rank);
    struct am__connection *conn = called_wire(service, purpose);
    if (!conn)
        return AM__NOT_YET;
    /* Once admitted, the caller may send and leave before the wire has its stream. */
    atomic_store(&conn->dialing, true);
    return AM_OK;
}

static void connect_wire(struct am__service *service, struct am__connection *conn,
                         const struct am__visit *visit)
{
    struct am__link *link = conn->link;
    const struct am__module *module = &service->module;
    struct am__stream *stream =
        am__tcp_stream(visit->socket, service->epoll, am__tag(AM__DATA_EVENT, link->desc.id));
    if (stream && module->fabric) {
        struct am__fabric_end end = {
            module->addresses[visit->process], visit->own_tag,   visit->their_tag, stream,
            &link->doorbells[link->rank],      am__doorbell_wake};
        stream = module->fabric->open(module->state, &end);
        if (!stream)
            end.line->ops->close(end.line);
    }
    if (stream)
        am__connection_established(conn, stream);
    else
        fail_link(service, link, module->fabric ? EHOSTUNREACH : ENOMEM);
    am__drain_leavers(link);
}

static void arrived(void *owner, const struct am__visit *visit)
{
    struct am__service *service = owner;
    struct am__contact *contact = &service->contacts[visit->process];
    if (visit->dialed) {
        contact->addresses.list[0] = visit->address;
        contact->addresses.count = 1;
        contact->reached = true;
    }
    if (visit->purpose.kind == AM__FOR_NOTICES) {
        contact->dialing &= !visit->dialed;
        if (!am__post_add(&contact->post, visit->socket, service->epoll,
                          am__post_tag(visit->process)))
            am__fail_links(service, ENOMEM);
        return;
    }
    struct am__connection *conn = visit->dialed
                                      ? dialed_wire(service, visit->process, &visit->purpose)
                                      : called_wire(service, &visit->purpose);
    if (conn)
        connect_wire(service, conn, visit);
    else
        am__close(visit->socket);
}

static bool rebuffed(void *owner, const struct am__rebuff *rebuff)
{
    struct am__service *service = owner;
    struct am__contact *contact = &service->contacts[rebuff->process];
    bool for_data = rebuff->purpose.kind == AM__FOR_DATA;
    struct am__connection *conn =
        for_data ? dialed_wire(service, rebuff->process, &rebuff->purpose) : NULL;
    bool wanted = for_data ? conn && !am__has_left(conn->link, conn->peer) : !contact->post.count;
    int error = rebuff->status ? EPROTO : rebuff->error;
    if (wanted && rebuff->status == AM__NOT_YET && !contact->state)
        return true;
    /* If it has exited, its notices are about to end, after its last words. */
    if (wanted && error == ECONNREFUSED && contact->post.count &&
        ++contact->refusals < MOST_REFUSALS)
        return true;
    bool has_vanished = error == ECONNREFUSED && contact->reached && !contact->post.count;
    if (error == EMFILE || error == ENFILE || error == ENOMEM)
        am__fail_links(service, error);
    else if (wanted)
        am__lose_contact(service, rebuff->process, has_vanished ? AM__RESET : AM__UNREACHABLE,
                         error);
    contact->dialing &= for_data;
    if (conn) {
        atomic_store(&conn->dialing, false);
        am__doorbell_wake(&conn->link->doorbells[conn->link->rank]);
    }
    return false;
}

const struct am__porter_ops am__station_porter = {admit, arrived, rebuffed};
