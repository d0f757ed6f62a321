/* Simulates the pollers and wakeups of os/socket.h, after epoll and eventfd. */
#include <stdlib.h>

#include "os/socket.h"
#include "sim/kernel/file.h"
#include "sim/kernel/scheduler.h"
#include "util/list.h"

struct poller {
    struct file file;
    struct am__node candidates; /* the watches that have been ready since the last look */
};

struct watch {
    struct poller *poller;
    struct file *file;
    struct watch *next; /* of the file */
    struct am__node candidacy;
    bool is_candidate;
    uint32_t wanted;
    uint64_t tag;
};

struct wakeup {
    struct file file;
    bool is_raised;
};

static const char any_polled_file; /* what a thread in am__poll waits for */

static uint32_t events_of(const struct watch *watch)
{
    return watch->file->ops->events(watch->file) & watch->wanted;
}

static void withdraw(struct watch *watch)
{
    if (watch->is_candidate)
        am__list_remove(&watch->candidacy);
    watch->is_candidate = false;
}

static void nominate(struct watch *watch)
{
    if (!watch->is_candidate)
        am__list_append(&watch->poller->candidates, &watch->candidacy);
    watch->is_candidate = true;
}

void file_changed(struct file *file) /* NOLINT(misc-no-recursion): pollers nest */
{
    if (file->is_polled)
        signal_waiters(file->owner, &any_polled_file);
    file->is_polled = false;
    for (struct watch *watch = file->watches; watch; watch = watch->next) {
        if (!events_of(watch))
            continue;
        nominate(watch);
        signal_waiters(file->owner, watch->poller);
        file_changed(&watch->poller->file);
    }
}

static void remove_watch(struct watch **place)
{
    struct watch *watch = *place;
    *place = watch->next;
    withdraw(watch);
    free(watch);
}

void remove_watches(struct file *file)
{
    while (file->watches)
        remove_watch(&file->watches);
}

static struct watch *first_ready(struct poller *poller)
{
    while (!am__list_empty(&poller->candidates)) {
        struct watch *watch = AM__ITEM(poller->candidates.next, struct watch, candidacy);
        if (events_of(watch))
            return watch;
        withdraw(watch);
    }
    return NULL;
}

static uint32_t poller_events(struct file *file)
{
    return first_ready((struct poller *)file) ? EPOLLIN : 0;
}

static const struct file_ops poller_ops = {poller_events, NULL};

int am__open_poller(void)
{
    enter_kernel();
    if (!can_open_file())
        return -1;
    struct poller *poller = allocate(sizeof *poller);
    poller->file.ops = &poller_ops;
    am__list_init(&poller->candidates);
    return open_file(&poller->file);
}

static struct watch **find_watch(int poller, int descriptor)
{
    const struct poller *wanted = file_at(poller, &poller_ops);
    struct watch **place = &((struct file *)file_at(descriptor, NULL))->watches;
    while (*place && (*place)->poller != wanted)
        place = &(*place)->next;
    return place;
}

bool am__poller_set(int poller, int descriptor, uint32_t events, uint64_t tag)
{
    enter_kernel();
    struct watch **place = find_watch(poller, descriptor);
    if (!*place) {
        *place = allocate(sizeof **place);
        **place = (struct watch){file_at(poller, NULL), .file = file_at(descriptor, NULL)};
    }
    (*place)->wanted = events | EPOLLERR | EPOLLHUP;
    (*place)->tag = tag;
    file_changed((*place)->file);
    return true;
}

void am__poller_remove(int poller, int descriptor)
{
    enter_kernel();
    struct watch **place = poller < 0 || descriptor < 0 ? NULL : find_watch(poller, descriptor);
    if (place && *place)
        remove_watch(place);
}

void am__close_polled(int poller, int descriptor)
{
    (void)poller;
    close_file(descriptor);
}

/* What stays ready goes to the end of the queue. */
static int collect_events(struct poller *poller, struct epoll_event *events, int room)
{
    struct watch *reported[room];
    int count = 0;
    for (struct watch *watch; count < room && (watch = first_ready(poller)); count++) {
        events[count] = (struct epoll_event){events_of(watch), {.u64 = watch->tag}};
        if (watch->wanted & EPOLLONESHOT)
            watch->wanted = 0;
        withdraw(reported[count] = watch);
    }
    for (int i = 0; i < count; i++)
        nominate(reported[i]);
    return count;
}

int am__poller_wait(int poller, struct epoll_event *events, int room, int64_t until)
{
    enter_kernel();
    struct poller *set = file_at(poller, &poller_ops);
    if (until > sim_now) /* epoll_wait counts in milliseconds */
        until += (AM__MILLISECOND - (until - sim_now) % AM__MILLISECOND) % AM__MILLISECOND;
    while (!first_ready(set) && sim_now < until)
        wait_for(set, until);
    return collect_events(set, events, room);
}

/* The events of poll and of epoll have the same bits. */
static int poll_once(struct pollfd *descriptors, int count)
{
    int ready = 0;
    for (struct pollfd *entry = descriptors; entry < descriptors + count; entry++) {
        entry->revents = 0;
        if (entry->fd < 0)
            continue;
        struct file *file = file_at(entry->fd, NULL);
        file->is_polled = true;
        entry->revents = (short)(file->ops->events(file) & (entry->events | POLLERR | POLLHUP));
        ready += entry->revents != 0;
    }
    return ready;
}

int am__poll(struct pollfd *descriptors, int count, int64_t until)
{
    enter_kernel();
    int ready;
    while (!(ready = poll_once(descriptors, count)) && sim_now < until)
        wait_for(&any_polled_file, until);
    return ready;
}

static uint32_t wakeup_events(struct file *file)
{
    return ((struct wakeup *)file)->is_raised ? EPOLLIN : 0;
}

static const struct file_ops wakeup_ops = {wakeup_events, NULL};

int am__open_wakeup(void)
{
    enter_kernel();
    if (!can_open_file())
        return -1;
    struct wakeup *wakeup = allocate(sizeof *wakeup);
    wakeup->file.ops = &wakeup_ops;
    return open_file(&wakeup->file);
}

static void set_wakeup(int descriptor, bool is_raised)
{
    enter_kernel();
    if (descriptor < 0)
        return;
    struct wakeup *wakeup = file_at(descriptor, &wakeup_ops);
    wakeup->is_raised = is_raised;
    file_changed(&wakeup->file);
}

void am__raise_wakeup(int wakeup)
{
    set_wakeup(wakeup, true);
}

void am__clear_wakeup(int wakeup)
{
    set_wakeup(wakeup, false);
}
