#include "support/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "support/check.h"
#include "support/sockets.h"

enum { MOST_CONNECTIONS = 256, READ_BYTES = 16 << 10, KEPT_BYTES = 1 << 20 };

/* One direction of a connection, which has a thread of its own. */
struct flow {
    int from, to;
    bool is_armed;
    enum alteration how;
    size_t offset, kept;
    char *capture;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the next two */
static struct flow flows[MOST_CONNECTIONS][2];
static int connections;
static int listener, target;

/* The buffer has room for twice the bytes. Gives their new number. */
static size_t alter(char *data, size_t bytes, enum alteration how, size_t at)
{
    if (how == FLIP_BYTE)
        data[at] ^= 1;
    else if (how == DROP_BYTE)
        memmove(data + at, data + at + 1, --bytes - at);
    else if (how == REPEAT_BYTE)
        memmove(data + at + 1, data + at, bytes++ - at);
    else if (how == REPEAT_READ)
        memcpy(data + bytes, data, bytes);
    return how == DROP_READ ? 0 : how == REPEAT_READ ? 2 * bytes : bytes;
}

static size_t inspect(struct flow *flow, char *data, size_t bytes)
{
    pthread_mutex_lock(&lock);
    if (flow->kept + bytes <= KEPT_BYTES) {
        memcpy(flow->capture + flow->kept, data, bytes);
        flow->kept += bytes;
    }
    if (flow->is_armed && flow->offset < bytes) {
        flow->is_armed = false;
        bytes = alter(data, bytes, flow->how, flow->offset);
    } else {
        flow->offset -= bytes;
    }
    pthread_mutex_unlock(&lock);
    return bytes;
}

static void *forward(void *subject)
{
    struct flow *flow = subject;
    char data[2 * READ_BYTES];
    for (ssize_t bytes; (bytes = recv(flow->from, data, READ_BYTES, 0)) > 0;)
        if (send(flow->to, data, inspect(flow, data, (size_t)bytes), MSG_NOSIGNAL) < 0)
            break;
    shutdown(flow->to, SHUT_WR);
    return NULL;
}

static void start_thread(void *(*run)(void *), void *subject)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, subject) == 0 && pthread_detach(thread) == 0);
}

static void *accept_callers(void *unused)
{
    for (int caller; (caller = accept(listener, NULL, NULL)) >= 0;) {
        int ends[2] = {connect_to((struct endpoint){"127.0.0.1", target}), caller};
        pthread_mutex_lock(&lock);
        CHECK_BELOW(connections, MOST_CONNECTIONS);
        struct flow *flow = flows[connections++];
        for (int i = 0; i < 2; i++, flow++) {
            setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            flow->from = ends[i];
            flow->to = ends[!i];
            flow->capture = allocate(KEPT_BYTES);
            start_thread(forward, flow);
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int relay_start(int target_port)
{
    struct sockaddr_in address = {0};
    target = target_port;
    listener = listen_on((struct endpoint){"127.0.0.1", 0});
    CHECK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    start_thread(accept_callers, NULL);
    return ntohs(address.sin_port);
}

int relay_connections(void)
{
    pthread_mutex_lock(&lock);
    int count = connections;
    pthread_mutex_unlock(&lock);
    return count;
}

bool relay_has_seen(const void *data, size_t bytes)
{
    bool has_seen = false;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < 2 * connections; i++) {
        const struct flow *flow = &flows[i / 2][i % 2];
        has_seen |= memmem(flow->capture, flow->kept, data, bytes) != NULL;
    }
    pthread_mutex_unlock(&lock);
    return has_seen;
}

void relay_alter(int connection, bool from_caller, enum alteration how, size_t offset)
{
    pthread_mutex_lock(&lock);
    struct flow *flow = &flows[connection][from_caller];
    flow->is_armed = true;
    flow->how = how;
    flow->offset = offset;
    pthread_mutex_unlock(&lock);
}
