#include "net/connection_manager.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

enum { MOST_CALLERS = 128, EVENTS_PER_STEP = 256 };

#define HEAD_START (100 * AM__MILLISECOND) /* of each address over the next */
#define FIRST_PAUSE (500 * AM__MICROSECOND)
#define LONGEST_PAUSE (100 * AM__MILLISECOND)
#define LONGEST_GREETING (30 * AM__SECOND)

struct dial {
    struct am__node node, attempts;
    struct am__addresses addresses;
    struct am__dial_failure failure;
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

am_status am__cm_open(struct am__connection_manager *manager, const char *secret, uint64_t identity)
{
    *manager = (struct am__connection_manager){
        .identity = identity, .poller = am__open_poller(), .listener = -1};
    am__list_init(&manager->dials);
    am__list_init(&manager->callers);
    return manager->poller < 0 ? am__fail_errno("cannot open an epoll set")
                               : am__make_key(secret, &manager->key);
}

am_status am__cm_listen(struct am__connection_manager *manager, struct am__address *address,
                        int last_port)
{
    am__close_polled(manager->poller, manager->listener);
    manager->listener = -1;
    AM__TRY(am__listen(address, last_port, &manager->listener));
    return am__poller_set(manager->poller, manager->listener, EPOLLIN, 0)
               ? AM_OK
               : am__fail_errno("cannot watch the listener");
}

/* Returns the socket, for the caller to keep or close. */
static int end_greeting(struct am__connection_manager *manager, struct greeting *greeting)
{
    int socket = greeting->socket;
    am__poller_remove(manager->poller, socket);
    manager->caller_count -= !greeting->dial;
    am__list_remove(&greeting->node);
    free(greeting);
    return socket;
}

static void end_all(struct am__connection_manager *manager, struct am__node *greetings,
                    const struct greeting *but)
{
    AM__EACH (node, greetings)
        if (!but || node != &but->node)
            am__close(end_greeting(manager, AM__ITEM(node, struct greeting, node)));
}

static void end_dial(struct am__connection_manager *manager, struct dial *dial)
{
    end_all(manager, &dial->attempts, NULL);
    am__list_remove(&dial->node);
    free(dial);
}

void am__cm_close(struct am__connection_manager *manager)
{
    am__close(manager->listener);
    end_all(manager, &manager->callers, NULL);
    AM__EACH (node, &manager->dials)
        end_dial(manager, AM__ITEM(node, struct dial, node));
    am__close(manager->poller);
}

/* Takes over the socket, on failure too. */
static struct greeting *start_greeting(struct am__connection_manager *manager, int socket,
                                       struct dial *dial)
{
    struct greeting *greeting = calloc(1, sizeof *greeting);
    if (!greeting || !am__poller_set(manager->poller, socket, EPOLLIN, (uintptr_t)greeting)) {
        am__close(socket);
        free(greeting);
        return NULL;
    }
    greeting->socket = socket;
    greeting->dial = dial;
    greeting->since = am__now();
    am__list_append(dial ? &dial->attempts : &manager->callers, &greeting->node);
    manager->caller_count += !dial;
    return greeting;
}

/* A fresh connection always has room for a packet; if it has broken, the next read tells. */
static void say_through(struct greeting *greeting, size_t end)
{
    am__send_some(greeting->socket, (char *)&greeting->handshake + greeting->known,
                  end - greeting->known);
    greeting->known = end;
}

static void take_caller(struct am__connection_manager *manager)
{
    int socket = am__accept(manager->listener);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
        if (!manager->caller_count) /* else they may be to blame, and make room */
            manager->accept_error = errno;
        end_all(manager, &manager->callers, NULL);
        manager->deaf_until = am__now() + HEAD_START;
        am__poller_set(manager->poller, manager->listener, 0, 0);
    }
    if (socket < 0)
        return;
    /* Strangers cannot fill the hall: the oldest goes, and calls again if it is real. */
    if (manager->caller_count == MOST_CALLERS) /* NOLINTNEXTLINE(*.Malloc): ending unlinks it */
        am__close(end_greeting(manager, AM__ITEM(manager->callers.next, struct greeting, node)));
    struct greeting *greeting = start_greeting(manager, socket, NULL);
    if (greeting) {
        am__write_challenge(&greeting->handshake, manager->identity);
        say_through(greeting, HELLO_AT);
    }
}

static void hand_over(struct am__connection_manager *manager, struct greeting *greeting)
{
    const struct am__handshake *handshake = &greeting->handshake;
    struct dial *dial = greeting->dial;
    struct am__new_connection made = {
        .dialed = dial, .params = handshake->hello.params, .address = greeting->address};
    made.process = dial ? dial->failure.process : made.params.process;
    memcpy(dial ? &made.their_tag : &made.own_tag, handshake->challenge.nonce, sizeof(uint64_t));
    memcpy(dial ? &made.own_tag : &made.their_tag, handshake->hello.nonce, sizeof(uint64_t));
    made.socket = end_greeting(manager, greeting);
    if (dial)
        end_dial(manager, dial);
    manager->ops->arrived(manager->owner, &made);
}

static void judge_caller(struct am__connection_manager *manager, struct greeting *greeting)
{
    struct am__handshake *handshake = &greeting->handshake;
    int status = am__check_hello(handshake, &manager->key)
                     ? manager->ops->admit(manager->owner, &handshake->hello.params)
                     : AM__WRONG_SECRET;
    manager->saw_wrong_secret |= status == AM__WRONG_SECRET;
    am__write_verdict(handshake, &manager->key, status);
    say_through(greeting, sizeof *handshake);
    if (status == AM_OK)
        hand_over(manager, greeting);
    else
        am__close(end_greeting(manager, greeting));
}

/* With this thread's message. An answer tells more than a refusal, and that more than silence. */
static void note_failure(struct dial *dial, const struct am__address *address, int status,
                         int error)
{
    struct am__dial_failure *failure = &dial->failure;
    dial->next_attempt = 0;
    if (!status && (failure->status || failure->error == ECONNREFUSED ||
                    (failure->error && error != ECONNREFUSED)))
        return;
    failure->status = status;
    failure->error = error;
    dial->reason = (struct am__text){0};
    am__append(&dial->reason, "%s: %s",
               am__address_text(address, (char[AM__ADDRESS_TEXT_BYTES]){0}), am__last_error());
}

static void fail_greeting(struct am__connection_manager *manager, struct greeting *greeting,
                          int status, int error)
{
    if (greeting->dial)
        note_failure(greeting->dial, &greeting->address, status, error);
    am__close(end_greeting(manager, greeting));
}

static void answer_listener(struct am__connection_manager *manager, struct greeting *greeting)
{
    struct dial *dial = greeting->dial;
    if (greeting->known == sizeof greeting->handshake) {
        int status = am__check_verdict(&greeting->handshake, &manager->key);
        if (status == AM_OK)
            hand_over(manager, greeting);
        else
            fail_greeting(manager, greeting, status, 0);
        return;
    }
    am_status status = am__check_challenge(&greeting->handshake, dial->addresses.identity);
    if (status != AM_OK) {
        fail_greeting(manager, greeting, status == AM_ERR_FORMAT ? 0 : (int)status, ECONNREFUSED);
        return;
    }
    end_all(manager, &dial->attempts, greeting); /* so that the listener admits only one */
    dial->tried = dial->addresses.count;
    am__write_hello(&greeting->handshake, &manager->key, &dial->failure.params);
    say_through(greeting, VERDICT_AT);
}

static void listen_to(struct am__connection_manager *manager, struct greeting *greeting)
{
    size_t end = !greeting->dial              ? VERDICT_AT
                 : greeting->known < HELLO_AT ? HELLO_AT
                                              : sizeof greeting->handshake;
    ssize_t bytes = am__receive_some(
        greeting->socket, (char *)&greeting->handshake + greeting->known, end - greeting->known);
    int error = bytes ? errno : ECONNRESET;
    if (bytes < 0 && (error == EAGAIN || error == EINTR))
        return;
    if (bytes <= 0) {
        /* A listener that hangs up on a call that it had answered may only have had a full hall. */
        am__set_error("%s", strerror(error));
        fail_greeting(manager, greeting, error == ECONNRESET && greeting->known ? AM__NOT_YET : 0,
                      error == ECONNRESET ? ECONNREFUSED : error);
    } else if ((greeting->known += (size_t)bytes) == end) {
        (greeting->dial ? answer_listener : judge_caller)(manager, greeting);
    }
}

bool am__cm_dial(struct am__connection_manager *manager, int process,
                 const struct am__addresses *addresses, const struct am__connect_params *params)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return false;
    *dial = (struct dial){.addresses = *addresses,
                          .failure = {.process = process, .params = *params},
                          .pause = FIRST_PAUSE};
    am__list_init(&dial->attempts);
    am__list_append(&manager->dials, &dial->node);
    return true;
}

static void attempt(struct am__connection_manager *manager, struct dial *dial, int64_t now)
{
    const struct am__address *address = &dial->addresses.list[dial->tried++];
    int socket = am__tcp_connect(address);
    struct greeting *greeting = socket < 0 ? NULL : start_greeting(manager, socket, dial);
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
static int64_t step_dial(struct am__connection_manager *manager, struct dial *dial, int64_t now)
{
    while (dial->tried < dial->addresses.count && now >= dial->next_attempt)
        attempt(manager, dial, now);
    if (dial->tried < dial->addresses.count)
        return dial->next_attempt;
    if (!am__list_empty(&dial->attempts))
        return AM__NEVER;
    am__set_error("%s", dial->reason.chars);
    if (!manager->ops->dial_failed(manager->owner, &dial->failure)) {
        end_dial(manager, dial);
        return now; /* its owner may have dialed another */
    }
    dial->tried = dial->failure.status = dial->failure.error = 0;
    dial->pause += dial->pause < LONGEST_PAUSE ? dial->pause / 2 : 0;
    return dial->next_attempt = now + dial->pause;
}

static int64_t step_hall(struct am__connection_manager *manager, int64_t now)
{
    if (manager->deaf_until && now >= manager->deaf_until) {
        am__poller_set(manager->poller, manager->listener, EPOLLIN, 0);
        manager->deaf_until = 0;
    }
    AM__EACH (node, &manager->callers) {
        struct greeting *oldest = AM__ITEM(node, struct greeting, node);
        if (now - oldest->since < LONGEST_GREETING)
            return manager->deaf_until ? manager->deaf_until : oldest->since + LONGEST_GREETING;
        am__close(end_greeting(manager, oldest));
    }
    return manager->deaf_until ? manager->deaf_until : AM__NEVER;
}

int64_t am__cm_step(struct am__connection_manager *manager)
{
    /* One event at a time, as handling one may end other greetings. */
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_STEP && am__poller_wait(manager->poller, &event, 1, 0) == 1;
         i++) {
        if (event.data.ptr)
            listen_to(manager, event.data.ptr);
        else
            take_caller(manager);
    }
    int64_t now = am__now(), next = step_hall(manager, now);
    AM__EACH (node, &manager->dials) {
        int64_t due = step_dial(manager, AM__ITEM(node, struct dial, node), now);
        next = due < next ? due : next;
    }
    return next;
}
