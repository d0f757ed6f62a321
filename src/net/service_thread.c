#include "net/service_thread.h"

#include <errno.h>
#include <stdlib.h>

#include "fault/absorption.h"
#include "fault/gossip.h"
#include "os/socket.h"
#include "os/thread.h"

enum { EVENTS_AT_ONCE = 64 };

#define LINGER_TIME (250 * AM__MILLISECOND)

void am__wake_service(struct am__service *service)
{
    am__raise_wakeup(service->wakeup);
}

struct am__link *am__find_link(const struct am__service *service, uint64_t id)
{
    struct am__link *link = service->links;
    while (link && link->desc.id != id)
        link = link->remote->next_registered;
    return link;
}

int am__rank_of_process(const struct am__link *link, int process)
{
    int rank = link->size - 1;
    while (rank >= 0 && link->remote->peers[rank].process != process)
        rank--;
    return rank;
}

void am__for_links_with(const struct am__service *service, int process,
                        void (*function)(struct am__link *link, int rank))
{
    EACH_LINK (link, service) {
        int rank = am__rank_of_process(link, process);
        if (rank >= 0)
            function(link, rank);
    }
}

static void handle(struct am__service *service, uint64_t tag)
{
    enum am__event event = tag >> 62;
    uint64_t value = am__tag(0, tag);
    struct am__link *link = event == AM__DATA_EVENT ? am__find_link(service, value) : NULL;
    if (link)
        am__drain_streams(link);
    else if (event == AM__CONTROL_EVENT)
        am__read_control(service, (int)(value >> 1), (int)(value & 1));
    else if (event == AM__WAKEUP_EVENT)
        am__clear_wakeup(service->wakeup);
}

/* Closing a socket with unread bytes resets it, which could lose this process's last messages. So
 * it says that it is done, and lets the other end close first. Returns whether all have. */
static bool close_gracefully(struct am__service *service)
{
    bool done = true;
    for (struct am__net_peer *peer = service->peers; peer < service->peers + service->size;
         peer++) {
        struct am__control_connection *control = &peer->control;
        if (!service->said_goodbye)
            am__send_control(&service->network, (int)(peer - service->peers),
                             &(struct am__control_message){.kind = AM__GOODBYE});
        for (int i = 0; i < control->count && !control->queued; i++)
            am__finish_sending(control->sockets[i]);
        done &= !control->count && !peer->dialing;
    }
    service->said_goodbye = true;
    return done;
}

/* Returns when it next needs attention. */
static int64_t run_timers(struct am__service *service)
{
    int64_t next = am__cm_step(&service->manager);
    if (service->manager.accept_error)
        am__fail_links(service, service->manager.accept_error);
    service->manager.accept_error = 0;
    int64_t now = am__now(), silences = am__drop_silent_peers(service, now);
    int64_t losses = am__report_losses(service, now);
    next = silences < next ? silences : next;
    next = losses < next ? losses : next;
    EACH_LINK (link, service) {
        int64_t due = am__gossip_timers(link, now);
        next = due < next ? due : next;
    }
    return service->closing && service->closing < next ? service->closing : next;
}

static void *serve(void *subject)
{
    struct am__service *service = subject;
    struct epoll_event events[EVENTS_AT_ONCE];
    pthread_mutex_lock(&service->network.lock);
    for (;;) {
        int64_t next = run_timers(service);
        if (service->closing && (close_gracefully(service) || am__now() >= service->closing))
            break;
        pthread_mutex_unlock(&service->network.lock);
        int count = am__poller_wait(service->poller, events, EVENTS_AT_ONCE, next);
        pthread_mutex_lock(&service->network.lock);
        for (int i = 0; i < count; i++)
            handle(service, events[i].data.u64);
    }
    pthread_mutex_unlock(&service->network.lock);
    return NULL;
}

static struct am__service *lock_service(struct am__network *network)
{
    struct am__service *service = (struct am__service *)network;
    pthread_mutex_lock(&service->network.lock);
    return service;
}

static void register_link(struct am__network *network, struct am__link *link)
{
    struct am__service *service = lock_service(network);
    service->holders++;
    link->remote->next_registered = service->links;
    service->links = link;
    am__monitor_link(service, link);
    pthread_mutex_unlock(&service->network.lock);
}

static void unregister_link(struct am__network *network, struct am__link *link)
{
    struct am__service *service = lock_service(network);
    struct am__link **place = &service->links;
    while (*place != link)
        place = &(*place)->remote->next_registered;
    *place = link->remote->next_registered;
    pthread_mutex_unlock(&service->network.lock);
    am__close_connections(link);
    am__service_release(service);
}

static void dial(struct am__network *network, struct am__connection *conn)
{
    struct am__service *service = lock_service(network);
    am__connect_data(service, conn);
    pthread_mutex_unlock(&service->network.lock);
}

static void ask_to_absorb(struct am__network *network, struct am__connection *conn)
{
    struct am__service *service = lock_service(network);
    am__send_to(conn->link, conn->peer, &(struct am__control_message){.kind = AM__ABSORB});
    pthread_mutex_unlock(&service->network.lock);
}

static struct am__transport transport(struct am__network *network, int process)
{
    const struct am__loaded_fabric *module =
        &AM__ITEM(network, struct am__service, network)->module;
    return module->fabric ? module->fabric->transport(module->state, module->addresses[process])
                          : (struct am__transport){.name = network->encrypts ? "tcp+tls" : NULL};
}

am_status am__service_create(int self, int size, const char *secret, bool encrypts,
                             uint64_t identity, struct am__service **result)
{
    static const struct am__network_ops ops = {register_link, unregister_link, dial,
                                               ask_to_absorb, transport,       am__need_peer,
                                               am__monitor,   am__is_lost,     am__send_control};
    struct am__service *service = *result = malloc(sizeof *service);
    AM__CHECK_ALLOC(service);
    *service = (struct am__service){.network = {.ops = &ops, .name = "tcp", .encrypts = encrypts},
                                    .self = self,
                                    .holders = 1,
                                    .poller = -1,
                                    .wakeup = -1};
    pthread_mutex_init(&service->network.lock, NULL);
    AM__TRY(am__cm_open(&service->manager, secret, encrypts, identity));
    service->manager.most_callers = 2 * size; /* each process, for control messages and for data */
    service->peers = calloc((size_t)size, sizeof *service->peers);
    AM__CHECK_ALLOC(service->peers);
    service->size = size;
    return AM_OK;
}

am_status am__service_start(struct am__service *service)
{
    service->manager.ops = &am__service_cm_ops;
    service->manager.owner = service;
    if ((service->poller = am__open_poller()) < 0 || (service->wakeup = am__open_wakeup()) < 0 ||
        !am__poller_set(service->poller, service->wakeup, EPOLLIN, am__tag(AM__WAKEUP_EVENT, 0)) ||
        !am__poller_set(service->poller, service->manager.poller, EPOLLIN,
                        am__tag(AM__CM_EVENT, 0)))
        return am__fail_errno("cannot open the network's descriptors");
    AM__TRY(am__start_thread(&service->thread, "allmesh network", serve, service));
    service->running = true;
    return AM_OK;
}

void am__service_release(struct am__service *service)
{
    if (!service)
        return;
    pthread_mutex_lock(&service->network.lock);
    bool last = --service->holders == 0;
    if (last)
        service->closing = am__now() + LINGER_TIME;
    pthread_mutex_unlock(&service->network.lock);
    if (!last)
        return;
    if (service->running) {
        am__wake_service(service);
        am__join_thread(service->thread);
    }
    am__cm_close(&service->manager);
    for (int process = 0; process < service->size; process++)
        am__control_close(&service->peers[process].control, service->poller);
    am__stop_fabric(&service->module);
    am__close(service->wakeup);
    am__close(service->poller);
    pthread_mutex_destroy(&service->network.lock);
    free(service->peers);
    free(service);
}
