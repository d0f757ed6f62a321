/* What a running station makes of the connections that its porter makes and takes. */
#include <errno.h>

#include "link/health.h"
#include "net/descriptors.h"
#include "net/station.h"
#include "net/tcp.h"

enum { MOST_REFUSALS = 16 };

/* The service thread cannot use am__report, whose lock is taken before the station's. */
static void fail_link(struct am__station *station, struct am__link *link, int error)
{
    struct am__cause cause = {.status = AM_ERR_SYSTEM};
    struct am__text text = {0};
    am__append(&text, "rank %d cannot open a connection: %s", link->rank, strerror(error));
    memcpy(cause.text, text.chars, sizeof cause.text);
    am__adopt_cause(link, &cause, am__next_collective(link));
    am__spread(station, link, &(struct am__notice){.kind = AM__FAILURE});
}

void am__fail_links(struct am__station *station, int error)
{
    for (struct am__link *link = station->links; link; link = link->far->next_enrolled)
        fail_link(station, link, error);
}

void am__dial_wire(struct am__station *station, struct am__wire *wire)
{
    const struct am__link *link = wire->link;
    int process = link->far->seats[wire->peer].process;
    struct am__purpose purpose = {.errand = AM__FOR_DATA,
                                  .process = station->self,
                                  .rank = link->rank,
                                  .lane = (int32_t)wire->lane,
                                  .communicator = link->site.id};
    if (!am__porter_dial(&station->porter, process, &station->contacts[process].addresses,
                         &purpose))
        fail_link(station, wire->link, ENOMEM);
    am__nudge(station);
}

/* NULL if its communicator has been destroyed since. */
static struct am__wire *dialed_wire(const struct am__station *station, int process,
                                    const struct am__purpose *purpose)
{
    struct am__link *link = am__find_link(station, purpose->communicator);
    int rank = link ? am__rank_of_process(link, process) : -1;
    return rank < 0 ? NULL : link->channels[rank].out[purpose->lane].wire;
}

static struct am__wire *called_wire(const struct am__station *station,
                                    const struct am__purpose *purpose)
{
    struct am__link *link = am__find_link(station, purpose->communicator);
    return link ? am__wire_dialed_by(link, purpose->rank, purpose->lane) : NULL;
}

/* A caller may be ahead of this process: in a new communicator, or in the next job. */
static int admit(void *owner, const struct am__purpose *purpose)
{
    const struct am__station *station = owner;
    if (purpose->process < 0 || purpose->process >= station->size)
        return AM__NOT_YET;
    if (purpose->errand == AM__FOR_NOTICES)
        return AM_OK;
    if (purpose->errand != AM__FOR_DATA)
        return AM__NOT_YET;
    const struct am__link *link = am__find_link(station, purpose->communicator);
    if (link && am__rank_of_process(link, purpose->process) != purpose->rank)
        return am__fail(AM_ERR_MISMATCH, "rank %d of the job is not rank %d of that communicator",
                        purpose->process, purpose->rank);
    struct am__wire *wire = called_wire(station, purpose);
    if (!wire)
        return AM__NOT_YET;
    /* Once admitted, the caller may send and leave before the wire has its stream. */
    atomic_store(&wire->dialing, true);
    return AM_OK;
}

static void connect_wire(struct am__station *station, struct am__wire *wire,
                         const struct am__visit *visit)
{
    struct am__link *link = wire->link;
    const struct am__module *module = &station->module;
    struct am__stream *stream =
        am__tcp_stream(visit->socket, station->epoll, am__tag(AM__WIRE_EVENT, link->site.id));
    if (stream && module->fabric) {
        struct am__fabric_end end = {
            module->addresses[visit->process], visit->own_tag, visit->their_tag, stream,
            &link->bells[link->rank],          am__bell_wake};
        stream = module->fabric->open(module->state, &end);
        if (!stream)
            end.line->ops->close(end.line);
    }
    if (stream)
        am__connect(wire, stream);
    else
        fail_link(station, link, module->fabric ? EHOSTUNREACH : ENOMEM);
}

static void arrived(void *owner, const struct am__visit *visit)
{
    struct am__station *station = owner;
    struct am__contact *contact = &station->contacts[visit->process];
    if (visit->dialed) {
        contact->addresses.list[0] = visit->address;
        contact->addresses.count = 1;
        contact->reached = true;
    }
    if (visit->purpose.errand == AM__FOR_NOTICES) {
        contact->dialing &= !visit->dialed;
        if (!am__post_add(&contact->post, visit->socket, station->epoll,
                          am__post_tag(visit->process)))
            am__fail_links(station, ENOMEM);
        return;
    }
    struct am__wire *wire = visit->dialed ? dialed_wire(station, visit->process, &visit->purpose)
                                          : called_wire(station, &visit->purpose);
    if (wire)
        connect_wire(station, wire, visit);
    else
        am__close(visit->socket);
}

static bool rebuffed(void *owner, const struct am__rebuff *rebuff)
{
    struct am__station *station = owner;
    struct am__contact *contact = &station->contacts[rebuff->process];
    bool for_data = rebuff->purpose.errand == AM__FOR_DATA;
    struct am__wire *wire =
        for_data ? dialed_wire(station, rebuff->process, &rebuff->purpose) : NULL;
    bool wanted = for_data ? wire && !am__has_left(wire->link, wire->peer) : !contact->post.count;
    int error = rebuff->status ? EPROTO : rebuff->error;
    if (wanted && rebuff->status == AM__NOT_YET && !contact->fate)
        return true;
    /* If it has exited, its notices are about to end, after its last words. */
    if (wanted && error == ECONNREFUSED && contact->post.count &&
        ++contact->refusals < MOST_REFUSALS)
        return true;
    bool has_vanished = error == ECONNREFUSED && contact->reached && !contact->post.count;
    if (error == EMFILE || error == ENFILE || error == ENOMEM)
        am__fail_links(station, error);
    else if (wanted)
        am__lose_contact(station, rebuff->process, has_vanished ? AM__RESET : AM__UNREACHABLE,
                         error);
    contact->dialing &= for_data;
    if (wire) {
        atomic_store(&wire->dialing, false);
        am__bell_wake(&wire->link->bells[wire->link->rank]);
    }
    return false;
}

const struct am__porter_ops am__station_porter = {admit, arrived, rebuffed};
