#include "os/socket.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/descriptor.h"

/* Held from opening to recording, so that no fork falls between them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *is_ours;
static int known;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    for (int descriptor = 0; descriptor < known; descriptor++) {
        if (is_ours[descriptor])
            close(descriptor);
        is_ours[descriptor] = false;
    }
    drop_lock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, close_in_child);
}

static bool make_room(int descriptor)
{
    int count = 2 * descriptor + 64;
    bool *grown = realloc(is_ours, (size_t)count);
    if (grown) {
        memset(grown + known, 0, (size_t)(count - known));
        is_ours = grown;
        known = count;
    }
    return grown;
}

static int record_and_unlock(int descriptor)
{
    descriptor = am__avoid_standard_streams(descriptor);
    int cause = errno;
    if (descriptor >= known && !make_room(descriptor)) {
        close(descriptor);
        descriptor = -1;
        cause = ENOMEM;
    }
    if (descriptor >= 0)
        is_ours[descriptor] = true;
    drop_lock();
    errno = cause;
    return descriptor;
}

int am__open_socket(int family)
{
    take_lock();
    return record_and_unlock(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

int am__accept(int listener)
{
    take_lock();
    return record_and_unlock(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

int am__open_epoll(void)
{
    take_lock();
    return record_and_unlock(epoll_create1(EPOLL_CLOEXEC));
}

int am__open_event(void)
{
    take_lock();
    return record_and_unlock(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void am__close(int descriptor)
{
    if (descriptor < 0)
        return;
    int cause = errno;
    take_lock();
    is_ours[descriptor] = false;
    close(descriptor);
    drop_lock();
    errno = cause;
}

bool am__await(int epoll, int descriptor, uint32_t events, uint64_t tag)
{
    struct epoll_event event = {events, {.u64 = tag}};
    return epoll_ctl(epoll, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
           epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

/* Closing alone would leave it in the set while a child that is being forked still holds it. */
void am__close_in(int epoll, int descriptor)
{
    int cause = errno;
    epoll_ctl(epoll, EPOLL_CTL_DEL, descriptor, NULL);
    errno = cause;
    am__close(descriptor);
}
