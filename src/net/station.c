#include "net/station.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "net/descriptors.h"

enum { EVENTS_AT_ONCE = 64 };

#define LINGERING (250 * AM__MILLISECOND)

void am__nudge(struct am__station *station)
{
    eventfd_write(station->nudge, 1);
}

struct am__link *am__find_link(const struct am__station *station, uint64_t id)
{
    struct am__link *link = station->links;
    while (link && link->site.id != id)
        link = link->far->next_enrolled;
    return link;
}

int am__rank_of_process(const struct am__link *link, int process)
{
    int rank = link->size - 1;
    while (rank >= 0 && link->far->seats[rank].process != process)
        rank--;
    return rank;
}

static void handle(struct am__station *station, uint64_t tag)
{
    enum am__event event = tag >> 62;
    uint64_t value = am__tag(0, tag);
    struct am__link *link = event == AM__WIRE_EVENT ? am__find_link(station, value) : NULL;
    if (link)
        am__absorb_from_leavers(link);
    else if (event == AM__POST_EVENT)
        am__read_post(station, (int)(value >> 1), (int)(value & 1));
    else if (event == AM__NUDGED)
        eventfd_read(station->nudge, &(eventfd_t){0});
}

/* Closing a socket with unread bytes resets it, which could lose this process's last words. So it
 * says that it is done, and lets the other end close first. Returns whether all have. */
static bool take_leave(struct am__station *station)
{
    bool done = true;
    for (struct am__contact *contact = station->contacts;
         contact < station->contacts + station->size; contact++) {
        struct am__post *post = &contact->post;
        for (int i = 0; i < post->count && !post->queued; i++)
            shutdown(post->sockets[i], SHUT_WR);
        done &= !post->count && !contact->dialing;
    }
    return done;
}

/* Returns when it next needs attention. */
static int64_t attend(struct am__station *station)
{
    int64_t next = am__porter_step(&station->porter);
    if (station->porter.accept_error)
        am__fail_links(station, station->porter.accept_error);
    station->porter.accept_error = 0;
    int64_t now = am__now(), silences = am__drop_silent_contacts(station, now);
    int64_t losses = am__announce_losses(station, now);
    next = silences < next ? silences : next;
    next = losses < next ? losses : next;
    return station->closing && station->closing < next ? station->closing : next;
}

static void *serve(void *subject)
{
    struct am__station *station = subject;
    struct epoll_event events[EVENTS_AT_ONCE];
    pthread_mutex_lock(&station->lock);
    for (;;) {
        int64_t next = attend(station);
        if (station->closing && (take_leave(station) || am__now() >= station->closing))
            break;
        pthread_mutex_unlock(&station->lock);
        int count =
            epoll_wait(station->epoll, events, EVENTS_AT_ONCE, am__milliseconds_until(next));
        pthread_mutex_lock(&station->lock);
        for (int i = 0; i < count; i++)
            handle(station, events[i].data.u64);
    }
    pthread_mutex_unlock(&station->lock);
    return NULL;
}

static struct am__station *lock_station(struct am__network *network)
{
    struct am__station *station = (struct am__station *)network;
    pthread_mutex_lock(&station->lock);
    return station;
}

static void enrol(struct am__network *network, struct am__link *link)
{
    struct am__station *station = lock_station(network);
    station->holders++;
    link->far->next_enrolled = station->links;
    station->links = link;
    am__befriend_neighbours(station, link);
    pthread_mutex_unlock(&station->lock);
}

static void withdraw(struct am__network *network, struct am__link *link)
{
    struct am__station *station = lock_station(network);
    struct am__link **place = &station->links;
    while (*place != link)
        place = &(*place)->far->next_enrolled;
    *place = link->far->next_enrolled;
    pthread_mutex_unlock(&station->lock);
    am__close_wires(link);
    am__station_drop(station);
}

static void dial(struct am__network *network, struct am__wire *wire)
{
    struct am__station *station = lock_station(network);
    am__dial_wire(station, wire);
    pthread_mutex_unlock(&station->lock);
}

static void watch(struct am__network *network, struct am__link *link, int peer)
{
    struct am__station *station = lock_station(network);
    am__befriend(station, link->far->seats[peer].process);
    pthread_mutex_unlock(&station->lock);
}

static void tell(struct am__network *network, struct am__link *link, struct am__notice *notice)
{
    struct am__station *station = lock_station(network);
    am__spread(station, link, notice);
    pthread_mutex_unlock(&station->lock);
}

static struct am__transport transport(struct am__network *network, int process)
{
    const struct am__module *module = &AM__ITEM(network, struct am__station, network)->module;
    return module->fabric ? module->fabric->transport(module->state, module->addresses[process])
                          : (struct am__transport){0};
}

am_status am__station_create(int self, int size, const char *secret, uint64_t identity,
                             struct am__station **result)
{
    static const struct am__network_ops ops = {enrol, withdraw, dial, watch, tell, transport};
    struct am__station *station = *result = malloc(sizeof *station);
    if (!station)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    *station = (struct am__station){
        .network = {&ops, "tcp"}, .self = self, .holders = 1, .epoll = -1, .nudge = -1};
    pthread_mutex_init(&station->lock, NULL);
    AM__TRY(am__porter_open(&station->porter, secret, identity));
    station->contacts = calloc((size_t)size, sizeof *station->contacts);
    if (!station->contacts)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    station->size = size;
    return AM_OK;
}

am_status am__station_start(struct am__station *station)
{
    station->porter.ops = &am__station_porter;
    station->porter.owner = station;
    if ((station->epoll = am__open_epoll()) < 0 || (station->nudge = am__open_event()) < 0 ||
        !am__await(station->epoll, station->nudge, EPOLLIN, am__tag(AM__NUDGED, 0)) ||
        !am__await(station->epoll, station->porter.epoll, EPOLLIN, am__tag(AM__PORTER_EVENT, 0)))
        return am__fail_errno("cannot open the network's descriptors");
    AM__TRY(am__start_thread(&station->thread, "allmesh network", serve, station));
    station->running = true;
    return AM_OK;
}

void am__station_drop(struct am__station *station)
{
    if (!station)
        return;
    pthread_mutex_lock(&station->lock);
    bool last = --station->holders == 0;
    if (last)
        station->closing = am__now() + LINGERING;
    pthread_mutex_unlock(&station->lock);
    if (!last)
        return;
    if (station->running) {
        am__nudge(station);
        pthread_join(station->thread, NULL);
    }
    am__porter_close(&station->porter);
    for (int process = 0; process < station->size; process++)
        am__post_close(&station->contacts[process].post, station->epoll);
    am__stop_module(&station->module);
    am__close(station->nudge);
    am__close(station->epoll);
    pthread_mutex_destroy(&station->lock);
    free(station->contacts);
    free(station);
}
