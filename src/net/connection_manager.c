#include "net/connection_manager.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

enum { MOST_STRANGERS = 128, EVENTS_PER_STEP = 256 };

#define HEAD_START (100 * AM__MILLISECOND) /* of each address over the next */
#define FIRST_PAUSE (500 * AM__MICROSECOND)
#define LONGEST_PAUSE (100 * AM__MILLISECOND)
#define LONGEST_HANDSHAKE (30 * AM__SECOND)

struct dial {
    struct am__node node, attempts;
    struct am__addresses addresses;
    struct am__dial_failure failure;
    struct am__text reason;
    uint32_t tried;
    int64_t next_attempt, pause;
};

/* One socket in its handshake, of which the bytes before `known` are there. */
struct pending {
    struct am__node node;
    int socket;
    struct am__tls *tls;
    bool is_securing;  /* the TLS handshake is under way */
    struct dial *dial; /* NULL for a caller */
    struct am__address address;
    int64_t since;
    size_t known;
    struct am__handshake handshake;
};

enum {
    HELLO_AT = offsetof(struct am__handshake, hello),
    TLS_AT = offsetof(struct am__handshake, hello.params.encrypts) + 1,
    VERDICT_AT = offsetof(struct am__handshake, verdict)
};

am_status am__cm_open(struct am__connection_manager *manager, const char *secret, bool encrypts,
                      uint64_t identity)
{
    *manager = (struct am__connection_manager){
        .identity = identity, .poller = am__open_poller(), .listener = -1};
    am__list_init(&manager->dials);
    am__list_init(&manager->incoming);
    if (manager->poller < 0)
        return am__fail_errno("cannot open an epoll set");
    AM__TRY(am__make_key(secret, &manager->key));
    if (!encrypts)
        return AM_OK;
    struct am__key key = am__key_for_tls(&manager->key);
    return am__tls_load(&manager->tls, key.bytes);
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
static int end_pending(struct am__connection_manager *manager, struct pending *pending)
{
    int socket = pending->socket;
    am__poller_remove(manager->poller, socket);
    manager->incoming_count -= !pending->dial;
    am__list_remove(&pending->node);
    am__tls_close(pending->tls);
    free(pending);
    return socket;
}

/* The other end may have admitted it already, and would take an orderly close for an exit. */
static void abandon(struct am__connection_manager *manager, struct pending *pending)
{
    if (pending->dial && pending->known >= VERDICT_AT)
        am__reset_on_close(pending->socket);
    am__close(end_pending(manager, pending));
}

static void end_all(struct am__connection_manager *manager, struct am__node *list,
                    const struct pending *but)
{
    AM__EACH (node, list)
        if (!but || node != &but->node)
            abandon(manager, AM__ITEM(node, struct pending, node));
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
    end_all(manager, &manager->incoming, NULL);
    AM__EACH (node, &manager->dials)
        end_dial(manager, AM__ITEM(node, struct dial, node));
    am__close(manager->poller);
    am__tls_unload(&manager->tls);
}

/* Takes over the socket, on failure too. */
static struct pending *start_pending(struct am__connection_manager *manager, int socket,
                                     struct dial *dial)
{
    struct pending *pending = calloc(1, sizeof *pending);
    if (!pending || !am__poller_set(manager->poller, socket, EPOLLIN, (uintptr_t)pending)) {
        am__close(socket);
        free(pending);
        return NULL;
    }
    pending->socket = socket;
    pending->dial = dial;
    pending->since = am__now();
    am__list_append(dial ? &dial->attempts : &manager->incoming, &pending->node);
    manager->incoming_count += !dial;
    return pending;
}

/* A fresh connection always has room for a packet. If it has broken, the send consumes the error,
 * and the next read sees only an end. */
static bool send_through(struct pending *pending, size_t end)
{
    ssize_t sent = am__send_on(pending->socket, pending->tls,
                               (char *)&pending->handshake + pending->known, end - pending->known);
    pending->known = end;
    return sent >= 0;
}

static void accept_connection(struct am__connection_manager *manager)
{
    int socket = am__accept(manager->listener);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
        if (!manager->incoming_count) /* else they may be to blame, and make room */
            manager->accept_error = errno;
        end_all(manager, &manager->incoming, NULL);
        manager->paused_until = am__now() + HEAD_START;
        am__poller_set(manager->poller, manager->listener, 0, 0);
    }
    if (socket < 0)
        return;
    /* Silent connections cannot use up the room: the oldest goes, and dials again if it is real. */
    if (manager->incoming_count == MOST_STRANGERS + manager->most_callers)
        /* NOLINTNEXTLINE(*.Malloc): ending unlinks it */
        am__close(end_pending(manager, AM__ITEM(manager->incoming.next, struct pending, node)));
    struct pending *pending = start_pending(manager, socket, NULL);
    if (pending) {
        am__write_challenge(&pending->handshake, manager->identity, am__cm_encrypts(manager));
        send_through(pending, HELLO_AT);
    }
}

static void hand_to_owner(struct am__connection_manager *manager, struct pending *pending)
{
    const struct am__handshake *handshake = &pending->handshake;
    struct dial *dial = pending->dial;
    struct am__new_connection made = {
        .dialed = dial, .params = handshake->hello.params, .address = pending->address};
    made.process = dial ? dial->failure.process : made.params.process;
    memcpy(dial ? &made.their_tag : &made.own_tag, handshake->challenge.nonce, sizeof(uint64_t));
    memcpy(dial ? &made.own_tag : &made.their_tag, handshake->hello.nonce, sizeof(uint64_t));
    made.tls = pending->tls;
    pending->tls = NULL;
    made.socket = end_pending(manager, pending);
    if (dial)
        end_dial(manager, dial);
    manager->ops->arrived(manager->owner, &made);
}

static void check_hello(struct am__connection_manager *manager, struct pending *pending)
{
    struct am__handshake *handshake = &pending->handshake;
    int status = am__check_hello(handshake, &manager->key)
                     ? manager->ops->admit(manager->owner, &handshake->hello.params)
                     : AM__WRONG_SECRET;
    if (status == AM_OK && handshake->hello.params.encrypts != am__cm_encrypts(manager))
        status = am__fail(AM_ERR_MISMATCH, "the two ends differ in ALLMESH_ENCRYPT");
    manager->saw_wrong_secret |= status == AM__WRONG_SECRET;
    am__write_verdict(handshake, &manager->key, status);
    if (send_through(pending, sizeof *handshake) && status == AM_OK)
        hand_to_owner(manager, pending);
    else
        am__close(end_pending(manager, pending));
}

/* With this thread's error. An answer tells more than a refusal, and that more than silence. */
static void note_failure(struct dial *dial, const struct am__address *address, int status,
                         int error)
{
    struct am__dial_failure *failure = &dial->failure;
    dial->next_attempt = 0;
    if (memcmp(address, &dial->addresses.list[0], sizeof *address) == 0)
        failure->first_error = error;
    if (status)
        failure->since = am__now();
    if (!status && (failure->status || failure->error == ECONNREFUSED ||
                    (failure->error && error != ECONNREFUSED)))
        return;
    failure->status = status;
    failure->error = error;
    dial->reason = (struct am__text){0};
    am__append(&dial->reason, "%s: %s",
               am__address_text(address, (char[AM__ADDRESS_TEXT_BYTES]){0}), am__last_error());
}

static void fail_pending(struct am__connection_manager *manager, struct pending *pending,
                         int status, int error)
{
    if (pending->dial)
        note_failure(pending->dial, &pending->address, status, error);
    abandon(manager, pending);
}

/* After a read or a TLS handshake that gave 0 or -1. */
static void fail_unless_stalled(struct am__connection_manager *manager, struct pending *pending,
                                ssize_t result)
{
    int error = result ? errno : ECONNRESET;
    if (error == EAGAIN || error == EINTR)
        return;
    if (error == EBADMSG) {
        manager->saw_wrong_secret |= !pending->dial;
        am__set_error("it has another secret (ALLMESH_SECRET), or bytes were altered on the way");
        fail_pending(manager, pending, AM_ERR_MISMATCH, 0);
        return;
    }
    /* A listener that hangs up after its challenge may only have had too many pending. */
    am__set_error("%s", strerror(error));
    fail_pending(manager, pending, error == ECONNRESET && pending->known ? AM__NOT_YET : 0,
                 error == ECONNRESET ? ECONNREFUSED : error);
}

static void continue_tls(struct am__connection_manager *manager, struct pending *pending)
{
    int result = am__tls_handshake(pending->tls);
    pending->is_securing = result <= 0;
    if (pending->is_securing)
        fail_unless_stalled(manager, pending, result);
    else if (pending->dial)
        send_through(pending, VERDICT_AT);
}

static void start_tls(struct am__connection_manager *manager, struct pending *pending)
{
    pending->tls = am__tls_open(&manager->tls, pending->socket, pending->dial);
    errno = ENOMEM;
    if (pending->tls)
        continue_tls(manager, pending);
    else
        fail_unless_stalled(manager, pending, -1);
}

static bool both_encrypt(const struct am__handshake *handshake)
{
    return handshake->challenge.encrypts && handshake->hello.params.encrypts;
}

static void answer_challenge(struct am__connection_manager *manager, struct pending *pending)
{
    struct dial *dial = pending->dial;
    if (pending->known == sizeof pending->handshake) {
        int status = am__check_verdict(&pending->handshake, &manager->key);
        if (status == AM_OK)
            hand_to_owner(manager, pending);
        else
            fail_pending(manager, pending, status, 0);
        return;
    }
    am_status status = am__check_challenge(&pending->handshake, dial->addresses.identity);
    if (status != AM_OK) {
        fail_pending(manager, pending, status == AM_ERR_FORMAT ? 0 : (int)status, ECONNREFUSED);
        return;
    }
    end_all(manager, &dial->attempts, pending); /* so that the listener admits only one */
    dial->tried = dial->addresses.count;
    am__write_hello(&pending->handshake, &manager->key, &dial->failure.params);
    bool encrypts = both_encrypt(&pending->handshake);
    send_through(pending, encrypts ? TLS_AT : VERDICT_AT);
    if (encrypts)
        start_tls(manager, pending);
}

static void receive_handshake(struct am__connection_manager *manager, struct pending *pending)
{
    bool may_switch = am__cm_encrypts(manager) && pending->known < TLS_AT;
    size_t end = !pending->dial              ? (may_switch ? TLS_AT : VERDICT_AT)
                 : pending->known < HELLO_AT ? HELLO_AT
                                             : sizeof pending->handshake;
    ssize_t bytes =
        am__receive_on(pending->socket, pending->tls, (char *)&pending->handshake + pending->known,
                       end - pending->known);
    if (bytes <= 0)
        fail_unless_stalled(manager, pending, bytes);
    else if ((pending->known += (size_t)bytes) < end)
        return;
    else if (end != TLS_AT)
        (pending->dial ? answer_challenge : check_hello)(manager, pending);
    else if (both_encrypt(&pending->handshake))
        start_tls(manager, pending);
}

bool am__cm_dial(struct am__connection_manager *manager, int process,
                 const struct am__addresses *addresses, const struct am__connect_params *params)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return false;
    *dial = (struct dial){.addresses = *addresses,
                          .failure = {.process = process, .params = *params, .since = am__now()},
                          .pause = FIRST_PAUSE};
    dial->failure.params.encrypts = am__cm_encrypts(manager);
    dial->failure.params.job = manager->job;
    am__list_init(&dial->attempts);
    am__list_append(&manager->dials, &dial->node);
    return true;
}

static void attempt(struct am__connection_manager *manager, struct dial *dial, int64_t now)
{
    const struct am__address *address = &dial->addresses.list[dial->tried++];
    int socket = am__tcp_connect(address);
    struct pending *pending = socket < 0 ? NULL : start_pending(manager, socket, dial);
    dial->next_attempt = now + HEAD_START;
    if (pending) {
        pending->address = *address;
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

static int64_t step_accepting(struct am__connection_manager *manager, int64_t now)
{
    if (manager->paused_until && now >= manager->paused_until) {
        am__poller_set(manager->poller, manager->listener, EPOLLIN, 0);
        manager->paused_until = 0;
    }
    AM__EACH (node, &manager->incoming) {
        struct pending *oldest = AM__ITEM(node, struct pending, node);
        if (now - oldest->since < LONGEST_HANDSHAKE)
            return manager->paused_until ? manager->paused_until
                                         : oldest->since + LONGEST_HANDSHAKE;
        am__close(end_pending(manager, oldest));
    }
    return manager->paused_until ? manager->paused_until : AM__NEVER;
}

int64_t am__cm_step(struct am__connection_manager *manager)
{
    /* One event at a time, as handling one may end other handshakes. */
    struct epoll_event event;
    for (int i = 0; i < EVENTS_PER_STEP && am__poller_wait(manager->poller, &event, 1, 0) == 1;
         i++) {
        struct pending *pending = event.data.ptr;
        if (pending)
            (pending->is_securing ? continue_tls : receive_handshake)(manager, pending);
        else
            accept_connection(manager);
    }
    int64_t now = am__now(), next = step_accepting(manager, now);
    AM__EACH (node, &manager->dials) {
        int64_t due = step_dial(manager, AM__ITEM(node, struct dial, node), now);
        next = due < next ? due : next;
    }
    return next;
}
