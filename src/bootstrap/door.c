#include "bootstrap/door.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fault/failure_state.h"
#include "os/clock.h"
#include "os/unix_socket.h"

/* In every version both packets begin with the version, and the answer goes on with status and
 * refusal. */
struct hello {
    int32_t version, rank, size;
    char secret[AM__SECRET_BYTES];
    int32_t exited, wait_status; /* from a launcher, whose rank never came */
    int32_t uses_network;
};

struct answer {
    int32_t version, status;
    char refusal[256];
    struct am__segment_desc desc;
};

#define LONGEST_RETRY (20 * AM__MILLISECOND)
#define CHECK_INTERVAL (250 * AM__MILLISECOND) /* between looks for ranks that have left */

static am_status lose(int rank)
{
    return am__fail(AM_ERR_DEAD, "rank %d failed or exited while joining", rank);
}

static void wait_for(struct pollfd *sockets, int count, int64_t nanoseconds)
{
    struct timespec patience = am__timespec(nanoseconds > 0 ? nanoseconds : 0);
    ppoll(sockets, (nfds_t)count, &patience, NULL);
}

am_status am__door_open(struct am__door *door, const struct am__bootstrap_config *config,
                        struct am__link *link)
{
    int listener = am__unix_listen(config->job);
    if (listener < 0 && errno == EADDRINUSE)
        return am__fail(AM_ERR_MISMATCH,
                        "duplicate rank 0: another process is already rank 0 of the job at %s; "
                        "give each job its own ALLMESH_ADDR",
                        config->job);
    if (listener < 0)
        return am__fail_errno("cannot open the job's socket");
    *door = (struct am__door){.config = config,
                              .link = link,
                              .next_check = am__now() + CHECK_INTERVAL,
                              .admitted = 1,
                              .taken = {true},
                              .socket_count = 1,
                              .sockets = {{.fd = listener, .events = POLLIN}}};
    return AM_OK;
}

void am__door_close(struct am__door *door)
{
    while (door->socket_count)
        close(door->sockets[--door->socket_count].fd);
}

static am_status check_member(const struct am__door *door, const struct hello *hello)
{
    if (hello->size != door->config->size || hello->rank < 0 || hello->rank >= hello->size)
        return am__fail(AM_ERR_MISMATCH, "sizes differ: rank %d was given size %d, rank 0 size %d",
                        hello->rank, hello->size, door->config->size);
    if (hello->exited)
        return am__fail_by_exit(hello->rank, hello->wait_status);
    if (hello->uses_network || !door->link)
        return am__fail(AM_ERR_MISMATCH,
                        "only one of rank %d and rank 0 joins over the network: they differ in "
                        "ALLMESH_LINK, or in what their launchers say of the hosts",
                        hello->rank);
    if (door->taken[hello->rank])
        return am__fail(AM_ERR_MISMATCH, "duplicate rank: two processes are both rank %d",
                        hello->rank);
    return AM_OK;
}

/* A stranger is only turned away. A member that contradicts the job ends it for everyone. */
static am_status admit(struct am__door *door, const struct hello *hello)
{
    if (hello->version != AM__WIRE_VERSION)
        return am__fail(AM_ERR_MISMATCH,
                        "versions differ: rank 0 speaks wire version %d, this rank %d",
                        AM__WIRE_VERSION, hello->version);
    if (memcmp(hello->secret, door->config->secret, sizeof hello->secret) != 0)
        return am__fail(AM_ERR_MISMATCH,
                        "rank 0 of the job at %.100s has another secret (ALLMESH_SECRET)",
                        door->config->job);
    if (door->status != AM_OK)
        return am__fail(door->status, "%s", door->refusal.chars);
    if (hello->exited && hello->size != door->config->size)
        return am__fail(AM_ERR_MISMATCH, "the launcher's job is another");
    am_status status = check_member(door, hello);
    if (status == AM_OK) {
        door->taken[hello->rank] = true;
    } else if (door->link) {
        am__report_failure(door->link, status, 0, "", 0);
    } else {
        door->status = status;
        am__append(&door->refusal, "%s", am__last_error());
    }
    return status;
}

static void dismiss(struct am__door *door, int index)
{
    door->admitted += door->ranks[index] != 0;
    close(door->sockets[index].fd);
    size_t later = (size_t)(--door->socket_count - index);
    memmove(&door->sockets[index], &door->sockets[index + 1], later * sizeof *door->sockets);
    memmove(&door->ranks[index], &door->ranks[index + 1], later * sizeof *door->ranks);
}

/* Returns whether the caller is done with. One that is let in hangs up once it has attached; until
 * then only its socket can tell of its end. */
static bool answer_caller(struct am__door *door, int index)
{
    int caller = door->sockets[index].fd, rank = door->ranks[index];
    struct hello hello = {0};
    ssize_t received = am__unix_receive(caller, &hello, sizeof hello, NULL);
    if (received < 0 && errno == EAGAIN)
        return false;
    if (rank && door->link && !atomic_load(&door->link->members[rank].arrived))
        am__report_failure(door->link, lose(rank), 0, "", 0);
    bool will_call_port = hello.uses_network && !door->link && door->status == AM_OK;
    if (rank || received <= 0 || will_call_port)
        return true;
    struct answer answer = {.version = AM__WIRE_VERSION, .status = admit(door, &hello)};
    if (door->link)
        answer.desc = door->link->desc;
    if (answer.status == AM_OK)
        door->ranks[index] = hello.rank;
    else
        snprintf(answer.refusal, sizeof answer.refusal, "%.255s", am__last_error());
    am__unix_send(caller, &answer, sizeof answer,
                  answer.status == AM_OK && door->link ? am__arena_descriptor(door->link->arena)
                                                       : -1);
    return answer.status != AM_OK;
}

static void take_caller(struct am__door *door)
{
    int caller = am__unix_accept(door->sockets[0].fd);
    if (caller < 0 && door->link && (errno == EMFILE || errno == ENFILE))
        am__report_failure(door->link, am__fail_errno("rank 0 cannot accept a rank"), 0, "", 0);
    if (caller < 0)
        return;
    if (!am__unix_is_own_user(caller)) {
        close(caller);
        return;
    }
    /* Silent callers cannot fill the hall: one goes, and knocks again if it is real. */
    if (door->socket_count > AM__MOST_CALLERS)
        dismiss(door, 1);
    door->ranks[door->socket_count] = 0;
    door->sockets[door->socket_count++] = (struct pollfd){.fd = caller, .events = POLLIN};
}

static void look_for_leavers(struct am__door *door)
{
    const struct am__bootstrap_config *config = door->config;
    if (!config->has_left || am__now() < door->next_check)
        return;
    door->next_check = am__now() + CHECK_INTERVAL;
    for (int rank = 1; rank < config->size; rank++)
        if (!door->taken[rank] && config->has_left(config, rank))
            am__report_failure(door->link, lose(rank), 0, "", 0);
}

void am__door_serve(struct am__door *door, int64_t patience)
{
    wait_for(door->sockets, door->socket_count, patience);
    take_caller(door);
    for (int i = door->socket_count - 1; i > 0; i--)
        if (answer_caller(door, i))
            dismiss(door, i);
    look_for_leavers(door);
}

/* Leaves answer->version at 0 if rank 0 hangs up or stays silent. */
static am_status ask(int door, const struct am__bootstrap_config *config, struct hello hello,
                     int64_t deadline, struct answer *answer, int *memory)
{
    if (!am__unix_is_own_user(door))
        return am__fail(AM_ERR_SYSTEM, "another user holds the socket of the job at %s",
                        config->job);
    hello.version = AM__WIRE_VERSION;
    hello.rank = config->rank;
    hello.size = config->size;
    memcpy(hello.secret, config->secret, sizeof hello.secret);
    if (!am__unix_send(door, &hello, sizeof hello, -1))
        return AM_OK;
    while (am__unix_receive(door, answer, sizeof *answer, memory) < 0 && errno == EAGAIN &&
           am__now() < deadline) {
        AM__TRY(am__check_interruption(&config->interruption, config->rank));
        wait_for(&(struct pollfd){.fd = door, .events = POLLIN}, 1, AM__INTERRUPT_INTERVAL);
    }
    return AM_OK;
}

static am_status enter(const struct answer *answer, int memory, int rank, struct am__link *link)
{
    if (answer->status != AM_OK)
        return am__fail((am_status)answer->status, "%.255s", answer->refusal);
    if (memory < 0)
        return am__fail(AM_ERR_SYSTEM, "no descriptor is free for the job's shared memory");
    struct am__arena *arena;
    AM__TRY(am__arena_adopt(memory, &arena));
    am_status status = am__link_attach(link, arena, &answer->desc, rank, NULL);
    am__arena_drop(arena);
    return status;
}

static am_status knock(const struct am__bootstrap_config *config, struct hello hello,
                       int64_t deadline, struct am__link *link)
{
    int64_t next_check = am__now() + CHECK_INTERVAL;
    for (int64_t pause = 50 * AM__MICROSECOND;; pause += pause < LONGEST_RETRY ? pause / 2 : 0) {
        int door = am__unix_connect(config->job), memory = -1;
        if (door < 0 && errno != ECONNREFUSED && errno != EAGAIN)
            return am__fail_errno("cannot reach the job's socket");
        if (door >= 0) {
            struct answer answer = {0};
            am_status status = ask(door, config, hello, deadline, &answer, &memory);
            if (status == AM_OK && answer.version)
                status = enter(&answer, memory, config->rank, link);
            close(door);
            if (status != AM_OK || answer.version)
                return status;
        }
        if (config->has_left && am__now() >= next_check) {
            if (config->has_left(config, 0))
                return lose(0);
            next_check = am__now() + CHECK_INTERVAL;
        }
        if (am__now() >= deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank 0",
                            (double)config->timeout / 1e9);
        AM__TRY(am__check_interruption(&config->interruption, config->rank));
        wait_for(NULL, 0, pause);
    }
}

am_status am__knock(const struct am__bootstrap_config *config, int64_t deadline,
                    struct am__link *link)
{
    return knock(config, (struct hello){0}, deadline, link);
}

am_status am__check_no_door(const struct am__bootstrap_config *config)
{
    int door = am__unix_connect(config->job);
    if (door < 0)
        return AM_OK;
    struct answer answer = {0};
    am_status status = am__unix_is_own_user(door)
                           ? ask(door, config, (struct hello){.uses_network = true},
                                 am__now() + AM__SECOND, &answer, NULL)
                           : AM_OK;
    close(door);
    return answer.status == AM_OK ? status
                                  : am__fail((am_status)answer.status, "%.255s", answer.refusal);
}

void am__door_tell_of_exit(const struct am__bootstrap_config *config, int wait_status)
{
    struct am__link unused; /* rank 0 refuses, once it has heard */
    knock(config, (struct hello){.exited = true, .wait_status = wait_status},
          am__now() + config->timeout, &unused);
}

void am__door_stand_in(const struct am__bootstrap_config *config, am_status status)
{
    struct am__text refusal = {0};
    am__append(&refusal, "%s", am__last_error());
    struct am__door door;
    if (am__door_open(&door, config, NULL) != AM_OK)
        return;
    door.status = status;
    door.refusal = refusal;
    for (int64_t end = am__now() + config->timeout; am__now() < end;)
        am__door_serve(&door, AM__SECOND);
    am__door_close(&door);
}
