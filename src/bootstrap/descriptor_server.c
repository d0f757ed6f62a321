#include "bootstrap/descriptor_server.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/wait.h>

#include "os/unix_socket.h"

/* In every version both packets begin with the version, and the reply goes on with the outcome. */
struct hello {
    int32_t version, rank, size;
    char secret[AM__SECRET_BYTES];
    struct am__rank_exit exit;
    int32_t uses_network;
};

struct reply {
    int32_t version;
    AM__OUTCOME(256) outcome;
    struct am__segment_desc desc;
};

#define LONGEST_RETRY (20 * AM__MILLISECOND)
#define CHECK_INTERVAL (250 * AM__MILLISECOND) /* between checks for ranks that have left */

const char *am__beacon_name(uint64_t identity, char name[32])
{
    snprintf(name, 32, "beacon %" PRIx64, identity);
    return name;
}

static bool has_left(const struct am__bootstrap_config *config, int rank)
{
    return config->identities &&
           !am__unix_is_listening(AM__BEACON_NAME(config->identities[rank])) &&
           errno == ECONNREFUSED;
}

am_status am__server_open(struct am__descriptor_server *server)
{
    int listener = am__unix_listen(server->config->job);
    if (listener < 0 && errno == EADDRINUSE)
        return am__fail(AM_ERR_MISMATCH,
                        "duplicate rank 0: another process is already rank 0 of the job at %s; "
                        "give each job its own ALLMESH_ADDR",
                        server->config->job);
    if (listener < 0)
        return am__fail_errno("cannot open the job's socket");
    server->next_check = am__now() + CHECK_INTERVAL;
    server->taken[0] = true;
    server->sockets[server->socket_count++] = (struct pollfd){.fd = listener, .events = POLLIN};
    return AM_OK;
}

void am__server_close(struct am__descriptor_server *server)
{
    while (server->socket_count)
        am__unix_close(server->sockets[--server->socket_count].fd);
}

am_status am__check_member(const struct am__bootstrap_config *config, int rank, int size,
                           struct am__rank_exit exit, bool is_duplicate)
{
    if (size != config->size || rank < 0 || rank >= size)
        return am__fail(AM_ERR_MISMATCH, "sizes differ: rank %d was given size %d, rank 0 size %d",
                        rank, size, config->size);
    if (exit.happened && WIFSIGNALED(exit.wait_status))
        return am__fail(AM_ERR_DEAD, "rank %d was killed by signal %d before joining", rank,
                        WTERMSIG(exit.wait_status));
    if (exit.happened)
        return am__fail(AM_ERR_DEAD, "rank %d exited with status %d before joining", rank,
                        WEXITSTATUS(exit.wait_status));
    if (is_duplicate)
        return am__fail(AM_ERR_MISMATCH, "duplicate rank: two processes are both rank %d", rank);
    return AM_OK;
}

/* A client of another job is only refused. A member that contradicts the job fails it for all. */
static am_status admit(struct am__descriptor_server *server, const struct hello *hello)
{
    const struct am__bootstrap_config *config = server->config;
    if (hello->version != AM__WIRE_VERSION)
        return am__fail(AM_ERR_MISMATCH,
                        "versions differ: rank 0 speaks wire version %d, this rank %d",
                        AM__WIRE_VERSION, hello->version);
    bool knows_secret = memcmp(hello->secret, config->secret, sizeof hello->secret) == 0;
    if (!knows_secret && !config->identities) /* with them, the ranks have met: it is a member */
        return am__fail(AM_ERR_MISMATCH,
                        "rank 0 of the job at %.100s has another secret (ALLMESH_SECRET)",
                        config->job);
    if (!server->link)
        AM__TRY(am__outcome_get(server->error));
    if (hello->exit.happened && hello->size != config->size)
        return am__fail(AM_ERR_MISMATCH, "the launcher's job is another");
    bool mixed = hello->uses_network || !server->link;
    bool taken = !mixed && (unsigned)hello->rank < AM_MAX_RANKS && server->taken[hello->rank];
    am_status status = am__check_member(config, hello->rank, hello->size, hello->exit, taken);
    if (status == AM_OK && !knows_secret)
        status = am__fail(AM_ERR_MISMATCH,
                          "rank %d has another secret (ALLMESH_SECRET) than rank 0", hello->rank);
    if (status == AM_OK && mixed)
        status = am__fail(AM_ERR_MISMATCH,
                          "only one of rank %d and rank 0 joins over the network: they differ in "
                          "ALLMESH_LINK, or in what their launchers say of the hosts",
                          hello->rank);
    if (status == AM_OK)
        server->taken[hello->rank] = true;
    else if (server->link)
        am__fail_join(server->link, status);
    else
        am__outcome_set(server->error, status);
    return status;
}

static void drop_client(struct am__descriptor_server *server, int index)
{
    server->attached += server->ranks[index] != 0;
    am__unix_close(server->sockets[index].fd);
    size_t later = (size_t)(--server->socket_count - index);
    memmove(&server->sockets[index], &server->sockets[index + 1], later * sizeof *server->sockets);
    memmove(&server->ranks[index], &server->ranks[index + 1], later * sizeof *server->ranks);
}

/* Returns whether to close the socket. An admitted client hangs up once it has attached; until
 * then only its socket can tell of its end. */
static bool serve_client(struct am__descriptor_server *server, int index)
{
    int client = server->sockets[index].fd, rank = server->ranks[index];
    struct hello hello = {0};
    ssize_t received = am__unix_receive(client, &hello, sizeof hello, NULL);
    if (received < 0 && errno == EAGAIN)
        return false;
    if (rank && server->link && !atomic_load(&server->link->members[rank].arrived))
        am__fail_join(server->link, am__fail_lost(rank));
    bool will_use_tcp = hello.uses_network && !server->link && !server->error->status;
    if (rank || received <= 0 || will_use_tcp)
        return true;
    struct reply reply = {.version = AM__WIRE_VERSION};
    am__outcome_set(&reply.outcome, admit(server, &hello));
    int memory = -1;
    if (server->link && reply.outcome.status == AM_OK) {
        server->ranks[index] = hello.rank;
        reply.desc = server->link->desc;
        memory = am__arena_descriptor(server->link->arena);
    }
    am__unix_send(client, &reply, sizeof reply, memory);
    return reply.outcome.status != AM_OK;
}

static void accept_client(struct am__descriptor_server *server)
{
    int client = am__unix_accept(server->sockets[0].fd);
    if (client < 0 && server->link && (errno == EMFILE || errno == ENFILE))
        am__fail_join(server->link, am__fail_errno("rank 0 cannot accept a rank"));
    if (client < 0)
        return;
    /* Silent clients cannot fill the table: the oldest goes, and connects again if it is a rank. */
    if (server->socket_count > AM__MOST_CLIENTS)
        drop_client(server, 1);
    server->ranks[server->socket_count] = 0;
    server->sockets[server->socket_count++] = (struct pollfd){.fd = client, .events = POLLIN};
}

static void check_beacons(struct am__descriptor_server *server)
{
    const struct am__bootstrap_config *config = server->config;
    if (am__now() < server->next_check)
        return;
    server->next_check = am__now() + CHECK_INTERVAL;
    for (int rank = 1; rank < config->size; rank++)
        if (!server->taken[rank] && has_left(config, rank))
            am__fail_join(server->link, am__fail_lost(rank));
}

void am__server_step(struct am__descriptor_server *server, int64_t until)
{
    am__poll(server->sockets, server->socket_count, until);
    accept_client(server);
    for (int i = server->socket_count - 1; i > 0; i--)
        if (serve_client(server, i))
            drop_client(server, i);
    check_beacons(server);
}

/* Leaves reply->version at 0 if rank 0 hangs up or stays silent. */
static am_status ask(int socket, const struct am__bootstrap_config *config, bool uses_network,
                     int64_t deadline, struct reply *reply, int *memory)
{
    struct hello hello = {AM__WIRE_VERSION, config->rank, config->size, "",
                          config->exit,     uses_network};
    memcpy(hello.secret, config->secret, sizeof hello.secret);
    if (!am__unix_send(socket, &hello, sizeof hello, -1))
        return AM_OK;
    while (am__unix_receive(socket, reply, sizeof *reply, memory) < 0 && errno == EAGAIN &&
           am__now() < deadline) {
        AM__TRY(am__check_interruption(&config->interruption, config->rank));
        am__poll(&(struct pollfd){socket, POLLIN, 0}, 1, am__now() + AM__INTERRUPT_INTERVAL);
    }
    return am__outcome_get(&reply->outcome);
}

static am_status attach(const struct reply *reply, int memory, int rank, struct am__link *link)
{
    if (memory < 0)
        return am__fail(AM_ERR_SYSTEM, "no descriptor is free for the job's shared memory");
    struct am__arena *arena;
    AM__TRY(am__arena_adopt(memory, &arena));
    am_status status = am__link_attach(link, arena, &reply->desc, rank, NULL);
    am__arena_drop(arena);
    return status;
}

am_status am__request_segment(const struct am__bootstrap_config *config, int64_t deadline,
                              struct am__link *link)
{
    int64_t next_check = am__now() + CHECK_INTERVAL;
    for (int64_t pause = 50 * AM__MICROSECOND;; pause += pause < LONGEST_RETRY ? pause / 2 : 0) {
        int socket = am__unix_connect(config->job), memory = -1;
        if (socket < 0 && errno == ENOTUNIQ)
            return am__fail(AM_ERR_SYSTEM, "another user holds the socket of the job at %s",
                            config->job);
        if (socket < 0 && errno != ECONNREFUSED && errno != EAGAIN)
            return am__fail_errno("cannot reach the job's socket");
        if (socket >= 0) {
            struct reply reply = {0};
            am_status status = ask(socket, config, false, deadline, &reply, &memory);
            if (status == AM_OK && reply.version)
                status = attach(&reply, memory, config->rank, link);
            am__unix_close(socket);
            if (status != AM_OK || reply.version)
                return status;
        }
        if (am__now() >= next_check) {
            if (has_left(config, 0))
                return am__fail_lost(0);
            next_check = am__now() + CHECK_INTERVAL;
        }
        if (am__now() >= deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank 0",
                            (double)config->timeout / 1e9);
        AM__TRY(am__check_interruption(&config->interruption, config->rank));
        am__poll(NULL, 0, am__now() + pause);
    }
}

am_status am__check_no_server(const struct am__bootstrap_config *config)
{
    int socket = am__unix_connect(config->job);
    if (socket < 0)
        return AM_OK;
    am_status status = ask(socket, config, true, am__now() + AM__SECOND, &(struct reply){0}, NULL);
    am__unix_close(socket);
    return status;
}
