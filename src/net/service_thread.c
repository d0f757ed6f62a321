#include "net/service_thread.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "fault/membership.h"
#include "os/socket.h"
#include "os/thread.h"

enum { EVENTS_AT_ONCE = 64 };

#define LINGERING (250 * AM__MILLISECOND)

void am__nudge(struct am__service *service)
{
    eventfd_write(service->nudge, 1);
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

static void handle(struct am__service *service, uint64_t tag)
{
    enum am__event event = tag >> 62;
    uint64_t value = am__tag(0, tag);
    struct am__link *link = event == AM__DATA_EVENT ? am__find_link(service, value) : NULL;
    if (link)
        am__drain_leavers(link);
    else if (event == AM__POST_EVENT)
        am__read_post(service, (int)(value >> 1), (int)(value & 1));
    else if (event == AM__NUDGED)
        eventfd_read(service->nudge, &(eventfd_t){0});
}

/* Closing a socket with unread bytes resets it, which could lose this process's last words. So it
 * says that it is done, and lets the other end close first. Returns whether all have. */
static bool take_leave(struct am__service *service)
{
    bool done = true;
    for (struct am__contact *contact = service->contacts;
         contact < service->contacts + service->size; contact++) {
        struct am__post *post = &contact->post;
        for (int i = 0; i < post->count && !post->queued; i++)
            shutdown(post->sockets[i], SHUT_WR);
        done &= !post->count && !contact->dialing;
    }
    return done;
}

/* Returns when it next needs attention. */
static int64_t attend(struct am__service *service)
{
    int64_t next = am__porter_step(&service->porter);
    if (service->porter.accept_error)
        am__fail_links(service, service->porter.accept_error);
    service->porter.accept_error = 0;
    int64_t now = am__now(), silences = am__drop_silent_contacts(service, now);
    int64_t losses = am__announce_losses(service, now);
    next = silences < next ? silences : next;
    next = losses < next ? losses : next;
    return service->closing && service->closing < next ? service->closing : next;
}

static void *serve(void *subject)
{
    struct am__service *service = subject;
    struct epoll_event events[EVENTS_AT_ONCE];
    pthread_mutex_lock(&service->lock);
    for (;;) {
        int64_t next = attend(service);
        if (service->closing && (take_leave(service) || am__now() >= service->closing))
            break;
        pthread_mutex_unlock(&service->lock);
        int count =
            epoll_wait(service->epoll, events, EVENTS_AT_ONCE, am__milliseconds_until(next));
        pthread_mutex_lock(&service->lock);
        for (int i = 0; i < count; i++)
            handle(service, events[i].data.u64);
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

static struct am__service *lock_station(struct am__network *network)
{
    struct am__service *service = (struct am__service *)network;
    pthread_mutex_lock(&service->lock);
    return service;
}

static void register_link(struct am__network *network, struct am__link *link)
{
    struct am__service *service = lock_station(network);
    service->holders++;
    link->remote->next_registered = service->links;
    service->links = link;
    am__befriend_neighbours(service, link);
    pthread_mutex_unlock(&service->lock);
}

static void unregister_link(struct am__network *network, struct am__link *link)
{
    struct am__service *service = lock_station(network);
    struct am__link **place = &service->links;
    while (*place != link)
        place = &(*place)->remote->next_registered;
    *place = link->remote->next_registered;
    pthread_mutex_unlock(&service->lock);
    am__close_connections(link);
    am__service_release(service);
}

static void dial(struct am__network *network, struct am__connection *conn)
{
    struct am__service *service = lock_station(network);
    am__connect_data(service, conn);
    pthread_mutex_unlock(&service->lock);
}

static void watch(struct am__network *network, struct am__link *link, int peer)
{
    struct am__service *service = lock_station(network);
    am__befriend(service, link->remote->peers[peer].process);
    pthread_mutex_unlock(&service->lock);
}

static void tell(struct am__network *network, struct am__link *link,
                 struct am__control_message *notice)
{
    struct am__service *service = lock_station(network);
    am__spread(service, link, notice);
    pthread_mutex_unlock(&service->lock);
}

static struct am__transport transport(struct am__network *network, int process)
{
    const struct am__module *module = &AM__ITEM(network, struct am__service, network)->module;
    return module->fabric ? module->fabric->transport(module->state, module->addresses[process])
                          : (struct am__transport){0};
}

am_status am__service_create(int self, int size, const char *secret, uint64_t identity,
                             struct am__service **result)
{
    static const struct am__network_ops ops = {register_link, unregister_link, dial, watch,
                                               tell,          transport};
    struct am__service *service = *result = malloc(sizeof *service);
    if (!service)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    *service = (struct am__service){
        .network = {&ops, "tcp"}, .self = self, .holders = 1, .epoll = -1, .nudge = -1};
    pthread_mutex_init(&service->lock, NULL);
    AM__TRY(am__porter_open(&service->porter, secret, identity));
    service->contacts = calloc((size_t)size, sizeof *service->contacts);
    if (!service->contacts)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    service->size = size;
    return AM_OK;
}

am_status am__service_start(struct am__service *service)
{
    service->porter.ops = &am__station_porter;
    service->porter.owner = service;
    if ((service->epoll = am__open_epoll()) < 0 || (service->nudge = am__open_event()) < 0 ||
        !am__await(service->epoll, service->nudge, EPOLLIN, am__tag(AM__NUDGED, 0)) ||
        !am__await(service->epoll, service->porter.epoll, EPOLLIN, am__tag(AM__PORTER_EVENT, 0)))
        return am__fail_errno("cannot open the network's descriptors");
    AM__TRY(am__start_thread(&service->thread, "allmesh network", serve, service));
    service->running = true;
    return AM_OK;
}

void am__service_release(struct am__service *service)
{
    if (!service)
        return;
    pthread_mutex_lock(&service->lock);
    bool last = --service->holders == 0;
    if (last)
        service->closing = am__now() + LINGERING;
    pthread_mutex_unlock(&service->lock);
    if (!last)
        return;
    if (service->running) {
        am__nudge(service);
        pthread_join(service->thread, NULL);
    }
    am__porter_close(&service->porter);
    for (int process = 0; process < service->size; process++)
        am__post_close(&service->contacts[process].post, service->epoll);
    am__stop_module(&service->module);
    am__close(service->nudge);
    am__close(service->epoll);
    pthread_mutex_destroy(&service->lock);
    free(service->contacts);
    free(service);
}
