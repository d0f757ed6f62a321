#include <sodium.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

#include "fuzz/targets.h"
#include "net/connection_manager.h"
#include "os/socket.h"
#include "support/hosts.h"

static int admit_anyone(void *owner, const struct am__connect_params *params)
{
    (void)owner, (void)params;
    return AM_OK;
}

static void note_arrival(void *has_arrived, const struct am__new_connection *made)
{
    *(bool *)has_arrived = true;
    am__close(made->socket);
}

/* A Unix socket with a name of the kernel's choosing stands in for the TCP listener. */
static int connect_to_manager(struct am__connection_manager *manager)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    manager->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    CHECK(bind(manager->listener, (struct sockaddr *)&name, sizeof name.sun_family) == 0);
    CHECK(getsockname(manager->listener, (struct sockaddr *)&name, &length) == 0);
    CHECK(listen(manager->listener, 1) == 0 &&
          am__poller_set(manager->poller, manager->listener, EPOLLIN, 0));
    int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(caller >= 0 && connect(caller, (struct sockaddr *)&name, length) == 0);
    am__cm_step(manager);
    return caller;
}

enum reaction fuzz_hello(const uint8_t *input, size_t bytes)
{
    static const struct am__cm_ops ops = {admit_anyone, note_arrival, NULL};
    if (!bytes)
        return STILL_WAITING;
    bool is_signed = input[0] & 1, has_arrived = false;
    struct am__connection_manager manager;
    struct am__handshake handshake = {0};
    CHECK_OK(am__cm_open(&manager, TEST_SECRET, false, 1));
    manager.ops = &ops;
    manager.owner = &has_arrived;
    int caller = connect_to_manager(&manager);
    CHECK_EQUAL(read(caller, &handshake, sizeof handshake), sizeof handshake.challenge);

    size_t length = am__min(bytes - 1, sizeof handshake.hello + sizeof handshake.verdict);
    char *said = (char *)&handshake + sizeof handshake.challenge;
    memcpy(said, input + 1, length);
    bool agrees = handshake.hello.params.encrypts < 200; /* most of the time */
    handshake.hello.params.encrypts = !agrees;
    if (is_signed)
        am__write_hello(&handshake, &manager.key, &handshake.hello.params);
    for (size_t at = 0, piece = 1 + input[0] / 2; at < length; at += piece) {
        send(caller, said + at, am__min(piece, length - at), MSG_NOSIGNAL);
        am__cm_step(&manager);
    }
    bool is_whole = length >= sizeof handshake.hello;
    CHECK(has_arrived == (is_signed && is_whole && agrees));
    CHECK_EQUAL(manager.incoming_count, !is_whole);
    close(caller);
    am__cm_close(&manager);
    return has_arrived ? ACCEPTED : is_whole ? REFUSED : STILL_WAITING;
}

enum reaction fuzz_verdict(const uint8_t *input, size_t bytes)
{
    if (!bytes)
        return STILL_WAITING;
    struct am__key key;
    struct am__handshake handshake = {0};
    CHECK_OK(am__make_key(TEST_SECRET, &key));
    memcpy(&handshake, input + 1, am__min(bytes - 1, sizeof handshake));
    bool is_signed = input[0] & 1;
    if (is_signed)
        crypto_auth(handshake.verdict.proof, (unsigned char *)&handshake,
                    offsetof(struct am__handshake, verdict.proof), key.bytes);
    CHECK(am__check_challenge(&handshake, 0) != AM_OK || !strcmp((char *)&handshake, "allmesh"));
    int status = am__check_verdict(&handshake, &key);
    CHECK_EQUAL(status, is_signed ? handshake.verdict.status : AM_ERR_MISMATCH);
    CHECK(strlen(am_error(NULL)) <= sizeof handshake.verdict.refusal);
    return is_signed ? ACCEPTED : REFUSED;
}
