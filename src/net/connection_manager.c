#include "net/connection_manager.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "os/socket.h"
#include "transport/tcp.h"

enum { MOST_CALLERS = 128, EVENTS_PER_STEP = 256 };

#define HEAD_START (100 * AM__MILLISECOND) /* of each address over the next */
#define FIRST_PAUSE (500 * AM__MICROSECOND)
#define LONGEST_PAUSE (100 * AM__MILLISECOND)
#define LONGEST_GREETING (30 * AM__SECOND)

struct dial {
    struct am__node node, attempts;
    struct am__addresses addresses;
    struct am__rebuff rebuff;
    struct am__text reason;
    uint32_t tried;
    int64_t next_attempt, pause;
};

/* One socket in its handshake, of which the bytes before `known` are there. */
struct greeting {
    struct am__node node;
    int socket;
    struct dial *dial; /* NULL for a caller */
    struct am__address address;
    int64_t since;
    size_t known;
    struct am__handshake handshake;
};

enum {
    HELLO_AT = offsetof(struct am__handshake, hello),
    VERDICT_AT = offsetof(struct am__handshake, verdict)
};

am_status am__porter_open(struct am__porter *porter, const char *secret, uint64_t identity)
{
    *porter = (struct am__porter){.identity = identity, .epoll = am__open_epoll(), .listener = -1};
    am__list_init(&porter->dials);
    am__list_init(&porter->callers);
    return porter->epoll < 0 ? am__fail_errno("cannot open an epoll set")
                             : am__make_key(secret, &porter->key);
}

am_status am__porter_listen(struct am__porter *porter, struct am__address *address, int last_port)
{
    am__close_in(porter->epoll, porter->listener);
    porter->listener = -1;
    AM__TRY(am__listen(address, last_port, &porter->listener));
    return am__await(porter->epoll, porter->listener, EPOLLIN, 0)
               ? AM_OK
               : am__fail_errno("cannot watch the listener");
}

/* Returns the socket, for the caller to keep or close. */
static int end_greeting(struct am__porter *porter, struct greeting *greeting)
{
    int socket = greeting->socket;
    epoll_ctl(porter->epoll, EPOLL_CTL_DEL, socket, NULL);
    porter->caller_count -= !greeting->dial;
    am__list_remove(&greeting->node);
    free(greeting);
    return socket;
}

static void end_all(struct am__porter *porter, struct am__node *greetings,
                    const struct greeting *but)
{
    AM__EACH (node, greetings)
        if (!but || node != &but->node)
            am__close(end_greeting(porter, AM__ITEM(node, struct greeting, node)));
}

static void end_dial(struct am__porter *porter, struct dial *dial)
{
    end_all(porter, &dial->attempts, NULL);
    am__list_remove(&dial->node);
    free(dial);
}

void am__porter_close(struct am__porter *porter)
{
    am__close(porter->listener);
    end_all(porter, &porter->callers, NULL);
    AM__EACH (node, &porter->dials)
        end_dial(porter, AM__ITEM(node, struct dial, node));
    am__close(porter->epoll);
}

/* Takes over the socket, on failure too. */
static struct greeting *start_greeting(struct am__porter *porter, int socket, struct dial *dial)
{
    struct greeting *greeting = calloc(1, sizeof *greeting);
    if (!greeting || !am__await(porter->epoll, socket, EPOLLIN, (uintptr_t)greeting)) {
        am__close(socket);
        free(greeting);
        return NULL;
    }
    greeting->socket = socket;
    greeting->dial = dial;
    greeting->since = am__now();
    am__list_append(dial ? &dial->attempts : &porter->callers, &greeting->node);
    porter->caller_count += !dial;
    return greeting;
}

/* A fresh connection always has room for a packet; if it has broken, the next read tells. */
static void say_through(struct greeting *greeting, size_t end)
{
    send(greeting->socket, (char *)&greeting->handshake + greeting->known, end - greeting->known,
         MSG_NOSIGNAL);
    greeting->known = end;
}

static void take_caller(struct am__porter *porter)
{
    int socket = am__accept(porter->listener);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
        if (!porter->caller_count) /* else they may be to blame, and make room */
            porter->accept_error = errno;
        end_all(porter, &porter->callers, NULL);
        porter->deaf_until = am__now() + HEAD_START;
        am__await(porter->epoll, porter->listener, 0, 0);
    }
    if (socket < 0)
        return;
    /* Strangers cannot fill the hall: the oldest goes, and calls again if it is real. */
    if (porter->caller_count == MOST_CALLERS) /* NOLINTNEXTLINE(*.Malloc): ending unlinks it */
        am__close(end_greeting(porter, AM__ITEM(porter->callers.next, struct greeting, node)));
    am__tcp_watch(socket);
    struct greeting *greeting = start_greeting(porter, socket, NULL);
    if (greeting) {
        am__write_challenge(&greeting->handshake, porter->identity);
        say_through(greeting, HELLO_AT);
    }
}

static void hand_over(struct am__porter *porter, struct greeting *greeting)
{
    const struct am__handshake *handshake = &greeting->handshake;
    struct dial *dial = greeting->dial;
    struct am__visit visit = {
        .dialed = dial, .purpose = handshake->hello.purpose, .address = greeting->address};
    visit.process = dial ? dial->rebuff.process : visit.purpose.process;
    memcpy(dial ? &visit.their_tag : &visit.own_tag, handshake->challenge.nonce, sizeof(uint64_t));
    memcpy(dial ? &visit.own_tag : &visit.their_tag, handshake->hello.nonce, sizeof(uint64_t));
    visit.socket = end_greeting(porter, greeting);
    if (dial)
        end_dial(porter, dial);
    porter->ops->arrived(porter->owner, &visit);
}

static void judge_caller(struct am__porter *porter, struct greeting *greeting)
{
    struct am__handshake *handshake = &greeting->handshake;
    int status = am__check_hello(handshake, &porter->key)
                     ? porter->ops->admit(porter->owner, &handshake->hello.purpose)
                     : AM__WRONG_SECRET;
    porter->saw_wrong_secret |= status == AM__WRONG_SECRET;
    am__write_verdict(handshake, &porter->key, status);
    say_through(greeting, sizeof *handshake);
    if (status == AM_OK)
        hand_over(porter, greeting);
    else
        am__close(end_greeting(porter, greeting));
}

/* With this thread's message. An answer tells more than a refusal, and that more than silence. */
static void note_failure(struct dial *dial, const struct am__address *address, int status,
                         int error)
{
    struct am__rebuff *rebuff = &dial->rebuff;
    dial->next_attempt = 0;
    if (!status && (rebuff->status || rebuff->error == ECONNREFUSED ||
                    (rebuff->error && error != ECONNREFUSED)))
        return;
    rebuff->status = status;
    rebuff->error = error;
    dial->reason = (struct am__text){0};
    am__append(&dial->reason, "%s: %s",
               am__address_text(address, (char[AM__ADDRESS_TEXT_BYTES]){0}), am__last_error());
}

static void fail_greeting(struct am__porter *porter, struct greeting *greeting, int status,
                          int error)
{
    if (greeting->dial)
        note_failure(greeting->dial, &greeting->address, status, error);
    am__close(end_greeting(porter, greeting));
}

static void answer_listener(struct am__porter *porter, struct greeting *greeting)
{
    struct dial *dial = greeting->dial;
    if (greeting->known == sizeof greeting->handshake) {
        int status = am__check_verdict(&greeting->handshake, &porter->key);
        if (status == AM_OK)
            hand_over(porter, greeting);
        else
            fail_greeting(porter, greeting, status, 0);
        return;
    }
    am_status status = am__check_challenge(&greeting->handshake, dial->addresses.identity);
    if (status != AM_OK) {
        fail_greeting(porter, greeting, status == AM_ERR_FORMAT ? 0 : (int)status, ECONNREFUSED);
        return;
    }
    end_all(porter, &dial->attempts, greeting); /* so that the listener admits only one */
    dial->tried = dial->addresses.count;
    am__write_hello(&greeting->handshake, &porter->key, &dial->rebuff.purpose);
    say_through(greeting, VERDICT_AT);
}

static void listen_to(struct am__porter *porter, struct greeting *greeting)
{
    size_t end = !greeting->dial              ? VERDICT_AT
                 : greeting->known < HELLO_AT ? HELLO_AT
                                              : sizeof greeting->handshake;
    ssize_t bytes = recv(greeting->socket, (char *)&greeting->handshake + greeting->known,
                         end - greeting->known, 0);
    int error = bytes ? errno : ECONNRESET;
    if (bytes < 0 && (error == EAGAIN || error == EINTR))
        return;
    if (bytes <= 0) {
        /* A listener that hangs up on a call that it had answered may only have had a full hall. */
        am__set_error("%s", strerror(error));
        fail_greeting(porter, greeting, error == ECONNRESET && greeting->known ? AM__NOT_YET : 0,
                      error == ECONNRESET ? ECONNREFUSED : error);
    } else if ((greeting->known += (size_t)bytes) == end) {
        (greeting->dial ? answer_listener : judge_caller)(porter, greeting);
    }
}

bool am__porter_dial(struct am__porter *porter, int process, const struct am__addresses *addresses,
                     const struct am__purpose *purpose)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return false;
    *dial = (struct dial){.addresses = *addresses,
                          .rebuff = {.process = process, .purpose = *purpose},
                          .pause = FIRST_PAUSE};
    am__list_init(&dial->attempts);
    am__list_append(&porter->dials, &dial->node);
    return true;
}

static void attempt(struct am__porter *porter, struct dial *dial, int64_t now)
{
    const struct am__address *address = &dial->addresses.list[dial->tried++];
    int socket = am__tcp_connect(address);
    struct greeting *greeting = socket < 0 ? NULL : start_greeting(porter, socket, dial);
    dial->next_attempt = now + HEAD_START;
    if (greeting) {
        greeting->address = *address;
    } else {
        int error = errno;
        am__set_error("%s", strerror(error));
        note_failure(dial, address, 0, error);
    }
}

/* Returns when it next needs attention. */
static int64_t step_dial(struct am__porter *porter, struct dial *dial, int64_t now)
{
    while (dial->tried < dial->addresses.count && now >= dial->next_attempt)
        attempt(porter, dial, now);
    if (dial->tried < dial->addresses.count)
        return dial->next_attempt;
    if (!am__list_empty(&dial->attempts))
        return AM__NEVER;
    am__set_error("%s", dial->reason.chars);
    if (!porter->ops->rebuffed(porter->owner, &dial->rebuff)) {
        end_dial(porter, dial);
        return now; /* its owner may have dialed another */
    }
    dial->tried = dial->rebuff.status = dial->rebuff.error = 0;
    dial->pause += dial->pause < LONGEST_PAUSE ? dial->pause / 2 : 0;
    return dial->next_attempt = now + dial->pause;
}

static int64_t step_hall(struct am__porter *porter, int64_t now)
{
    if (porter->deaf_until && now >= porter->deaf_until) {
        am__await(porter->epoll, porter->listener, EPOLLIN, 0);
        porter->deaf_until = 0;
    }
    AM__EACH (node, &porter->callers) {
        struct greeting *oldest = AM__ITEM(node, struct greeting, node);
        if (now - oldest->since < LONGEST_GREETING)
            return porter->deaf_until ? porter->deaf_until : oldest->since + LONGEST_GREETING;
        am__close(end_greeting(porter, oldest));
    }
    return porter->deaf_until ? porter->deaf_until : AM__NEVER;
}

int64_t am__porter_step(struct am__porter *porter)
{
    /* One event at a time, as handling one may end other greetings. */
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_STEP && epoll_wait(porter->epoll, &event, 1, 0) == 1; i++) {
        if (event.data.ptr)
            listen_to(porter, event.data.ptr);
        else
            take_caller(porter);
    }
    int64_t now = am__now(), next = step_hall(porter, now);
    AM__EACH (node, &porter->dials) {
        int64_t due = step_dial(porter, AM__ITEM(node, struct dial, node), now);
        next = due < next ? due : next;
    }
    return next;
}
