#include "bootstrap/tcp_all_gather.h"

#include <errno.h>

#include "bootstrap/bootstrap.h"
#include "bootstrap/launcher.h"
#include "bootstrap/listen_address.h"
#include "bootstrap/root_probe.h"
#include "fault/failure_state.h"

#define LINGER (300 * AM__MILLISECOND)   /* the root tells late ranks of a failure */
#define NAME_WAIT (60 * AM__SECOND)      /* for a cluster to publish the root's name */
#define LOOKUP_INTERVAL (2 * AM__SECOND) /* the name may move to a new host */
#define ALLOWANCE (2 * AM__SECOND)       /* for the root to say who is missing at a deadline */

/* The kind of a proxy's connection. `channel` then holds the wait status of the rank. */
enum { FROM_PROXY = AM__TO_JOIN | 1 << 8 };

/* Comes before each of the root's replies. */
typedef AM__OUTCOME(252) reply_header;

/* Records a status with this thread's error, unless there is one already. Gives the first. */
static am_status fail(struct am__tcp_gather *tcp, am_status status)
{
    if (!tcp->error.status)
        am__outcome_set(&tcp->error, status);
    return am__outcome_get(&tcp->error);
}

static int admit(void *owner, const struct am__connect_params *params)
{
    struct am__tcp_gather *tcp = owner;
    int rank = params->process, size = tcp->config->size;
    bool is_member = params->size == size && rank >= 1 && rank < size;
    struct am__rank_exit exit = {params->kind == FROM_PROXY && is_member, params->channel};
    if (params->kind != AM__TO_JOIN && !exit.happened)
        return AM__NOT_YET;
    if (is_member && (exit.happened || tcp->error.status))
        tcp->told[rank] = true;
    bool taken = is_member ? tcp->sockets[rank] >= 0 : true;
    AM__TRY(fail(tcp, am__check_member(tcp->config, rank, params->size, exit, taken)));
    if (params->encrypts != tcp->config->encrypts)
        return fail(tcp, am__fail_encryption_differs(rank));
    int64_t deadline = am__now() + params->patience * AM__MILLISECOND;
    if (params->patience < UINT32_MAX && deadline < tcp->deadline)
        tcp->deadline = deadline;
    return AM_OK;
}

static void arrived(void *owner, const struct am__new_connection *made)
{
    struct am__tcp_gather *tcp = owner;
    tcp->sockets[made->process] = made->socket;
    tcp->tls[made->process] = made->tls;
    tcp->present++;
    tcp->root = made->address;
    tcp->own = am__local_address(made->socket);
}

/* Only a refusal is final, as the root may not have started yet. */
static bool dial_failed(void *owner, const struct am__dial_failure *failure)
{
    struct am__tcp_gather *tcp = owner;
    tcp->dial_error = (struct am__text){0};
    if (failure->status > AM_OK)
        fail(tcp, am__fail((am_status)failure->status, "refused at %s", am__last_error()));
    else if (failure->status == AM_OK)
        am__append(&tcp->dial_error, "%s", am__last_error());
    return false;
}

/* Polls until a time, but wakes early enough to check for an interruption. */
static am_status wait_until(const struct am__tcp_gather *tcp, struct pollfd *sockets, int count,
                            int64_t until)
{
    int64_t latest = am__now() + AM__INTERRUPT_INTERVAL;
    am__poll(sockets, count, until < latest ? until : latest);
    return am__check_interruption(&tcp->config->interruption, tcp->config->rank);
}

/* Leaves the addresses as they were if it fails. */
static am_status look_up_root(const struct am__bootstrap_config *config,
                              struct am__addresses *addresses)
{
    struct am__addresses found = {0};
    AM__TRY(am__resolve(config->host, config->port, &found));
    /* A root that listens beyond loopback does so on the chosen interface alone. */
    if (config->names_loopback && !config->on_loopback && *config->interface)
        AM__TRY(am__find_interfaces(config->interface, config->port, &found));
    *addresses = found;
    return AM_OK;
}

static am_status resolve_root(const struct am__tcp_gather *tcp, struct am__addresses *addresses)
{
    int64_t last = am__now() + NAME_WAIT;
    for (last = last < tcp->deadline ? last : tcp->deadline;;) {
        am_status status = look_up_root(tcp->config, addresses);
        if (status == AM_OK || am__now() + AM__SECOND > last)
            return status;
        for (int64_t next = am__now() + AM__SECOND; am__now() < next;)
            AM__TRY(wait_until(tcp, NULL, 0, next));
    }
}

/* Dialed afresh each time, so that the root learns how much time this rank has left. */
static am_status dial_root(struct am__tcp_gather *tcp, const struct am__addresses *addresses)
{
    int64_t left = (tcp->deadline - am__now()) / AM__MILLISECOND;
    left = left > 0 ? left : 0;
    struct am__connect_params params = {
        .kind = tcp->config->exit.happened ? FROM_PROXY : AM__TO_JOIN,
        .process = tcp->config->rank,
        .size = tcp->config->size,
        .channel = tcp->config->exit.wait_status,
        .patience = left < UINT32_MAX ? (uint32_t)left : UINT32_MAX};
    return am__cm_dial(tcp->manager, 0, addresses, &params) ? AM_OK : am__fail_memory();
}

static am_status connect_to_root(struct am__tcp_gather *tcp, struct am__probe *probe)
{
    const struct am__bootstrap_config *config = tcp->config;
    struct am__addresses addresses = {0};
    AM__TRY(resolve_root(tcp, &addresses));
    int64_t next_lookup = am__now() + LOOKUP_INTERVAL;
    for (int64_t pause = AM__MILLISECOND, next_dial = 0; tcp->sockets[0] < 0;) {
        int64_t now = am__now();
        AM__TRY(am__outcome_get(&tcp->error));
        if (now >= tcp->deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank 0 (%s)",
                            (double)config->timeout / 1e9,
                            tcp->dial_error.length ? tcp->dial_error.chars : config->job);
        if (!config->exit.happened)
            AM__TRY(am__probe_step(probe, config, &addresses));
        if (am__list_empty(&tcp->manager->dials) && now >= next_dial) {
            if (now >= next_lookup) {
                look_up_root(config, &addresses);
                next_lookup = am__now() + LOOKUP_INTERVAL;
            }
            AM__TRY(dial_root(tcp, &addresses));
            next_dial = now + pause;
            pause += pause < 100 * AM__MILLISECOND ? pause / 2 : 0;
        }
        int64_t next = am__cm_step(tcp->manager);
        next = am__list_empty(&tcp->manager->dials) ? next_dial : next;
        if (tcp->sockets[0] < 0)
            AM__TRY(wait_until(tcp, &(struct pollfd){tcp->manager->poller, POLLIN, 0}, 1,
                               next < tcp->deadline ? next : tcp->deadline));
    }
    tcp->deadline += ALLOWANCE;
    return AM_OK;
}

static void blame_absent(struct am__tcp_gather *tcp)
{
    bool absent[AM_MAX_RANKS];
    struct am__text text = {0};
    for (int rank = 0; rank < tcp->config->size; rank++)
        absent[rank] = rank && tcp->sockets[rank] < 0;
    am__append_ranks(&text, absent, tcp->config->size);
    am__append(&text, " to call %s", tcp->config->job);
    if (tcp->manager->saw_wrong_secret)
        am__append(&text, AM__WRONG_SECRET_HINT);
    fail(tcp, am__fail(AM_ERR_TIMEOUT, "waited %g s for %s", (double)tcp->config->timeout / 1e9,
                       text.chars));
}

static void accept_ranks(struct am__tcp_gather *tcp, int64_t until)
{
    struct pollfd sockets[AM_MAX_RANKS] = {{tcp->manager->poller, POLLIN, 0}};
    int ranks[AM_MAX_RANKS], count = 1;
    int64_t next = am__cm_step(tcp->manager);
    if ((errno = tcp->manager->accept_error))
        fail(tcp, am__fail_errno("rank 0 cannot accept a rank"));
    if (tcp->present == tcp->config->size)
        return;
    if (tcp->server.socket_count)
        am__server_step(&tcp->server, 0);
    for (int rank = 1; rank < tcp->config->size && tcp->error.status == AM_OK; rank++) {
        ranks[count] = rank;
        sockets[count] = (struct pollfd){tcp->sockets[rank], POLLRDHUP, 0};
        count += tcp->sockets[rank] >= 0;
    }
    if (wait_until(tcp, sockets, count, next < until ? next : until) != AM_OK)
        fail(tcp, AM_ERR_ABORTED);
    for (int i = 1; i < count; i++)
        if (sockets[i].revents)
            fail(tcp, am__fail_lost(ranks[i]));
}

static am_status await_ranks(struct am__tcp_gather *tcp)
{
    tcp->server = (struct am__descriptor_server){.config = tcp->config, .error = &tcp->error};
    am__server_open(&tcp->server); /* the job can do without it */
    while (tcp->present < tcp->config->size && tcp->error.status == AM_OK) {
        if (am__now() >= tcp->deadline)
            blame_absent(tcp);
        else
            accept_ranks(tcp, tcp->deadline);
    }
    for (int64_t end = am__now() + LINGER; tcp->error.status != AM_OK &&
                                           tcp->error.status != AM_ERR_TIMEOUT &&
                                           tcp->present < tcp->config->size && am__now() < end;)
        accept_ranks(tcp, end);
    am__server_close(&tcp->server);
    return am__outcome_get(&tcp->error);
}

static void prepare(struct am__tcp_gather *tcp, const struct am__bootstrap_config *config,
                    struct am__connection_manager *manager)
{
    static const struct am__cm_ops ops = {admit, arrived, dial_failed};
    *tcp = (struct am__tcp_gather){.config = config,
                                   .manager = manager,
                                   .deadline = am__now() + config->timeout,
                                   .present = 1};
    for (int rank = 0; rank < config->size; rank++)
        tcp->sockets[rank] = -1;
    manager->ops = &ops;
    manager->owner = tcp;
}

am_status am__tcp_gather_open(struct am__tcp_gather *tcp, const struct am__bootstrap_config *config,
                              struct am__connection_manager *manager)
{
    prepare(tcp, config, manager);
    if (config->rank == 0)
        return await_ranks(tcp);
    struct am__probe probe = {.socket = -1, .started = am__now()};
    am_status status = connect_to_root(tcp, &probe);
    am__close(probe.socket);
    return status;
}

void am__refuse_at_port(const struct am__bootstrap_config *config, const am__first_error *error)
{
    struct am__connection_manager manager;
    if (am__cm_open(&manager, config->secret, config->encrypts, 0) == AM_OK &&
        am__listen_as_root(&manager, config) == AM_OK) {
        struct am__tcp_gather tcp;
        prepare(&tcp, config, &manager);
        tcp.error = *error;
        tcp.told[0] = tcp.told[config->rank] = true;
        while (memchr(tcp.told, false, (size_t)config->size) && am__now() < tcp.deadline &&
               am__check_interruption(&config->interruption, config->rank) == AM_OK)
            accept_ranks(&tcp, tcp.deadline);
    }
    am__cm_close(&manager);
}

static am_status transfer(struct am__tcp_gather *tcp, int rank, void *data, size_t bytes,
                          bool sending)
{
    struct pollfd socket = {tcp->sockets[rank], sending ? POLLOUT : POLLIN, 0};
    for (size_t done = 0; done < bytes;) {
        char *rest = (char *)data + done;
        ssize_t moved = sending ? am__send_on(socket.fd, tcp->tls[rank], rest, bytes - done)
                                : am__receive_on(socket.fd, tcp->tls[rank], rest, bytes - done);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved < 0 && errno == EBADMSG)
            return fail(tcp, am__fail_altered(rank, tcp->config->rank));
        else if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return fail(tcp, am__fail_lost(rank));
        else if (am__now() >= tcp->deadline)
            return am__fail(AM_ERR_TIMEOUT, "waited %g s for rank %d",
                            (double)tcp->config->timeout / 1e9, rank);
        else
            AM__TRY(wait_until(tcp, &socket, 1, tcp->deadline));
    }
    return AM_OK;
}

am_status am__tcp_all_gather(struct am__tcp_gather *tcp, const void *own, void *all, size_t bytes)
{
    size_t ranks = (size_t)tcp->config->size;
    reply_header header = {0};
    if (tcp->config->rank) {
        transfer(tcp, 0, (void *)own, bytes, true); /* a root that has gone may have said why */
        AM__TRY(transfer(tcp, 0, &header, sizeof header, false));
        AM__TRY(am__outcome_get(&header));
        return transfer(tcp, 0, all, ranks * bytes, false);
    }
    memcpy(all, own, bytes);
    for (size_t rank = 1; rank < ranks; rank++)
        AM__TRY(transfer(tcp, (int)rank, (char *)all + rank * bytes, bytes, false));
    /* A rank that is lost now is missed in the next all-gather, or by the others' connections. */
    for (size_t rank = 1; rank < ranks; rank++)
        if (transfer(tcp, (int)rank, &header, sizeof header, true) == AM_OK)
            transfer(tcp, (int)rank, all, ranks * bytes, true);
    return AM_OK;
}

/* Whether all who would wait for this rank learn of a failure without its launcher's help. */
static bool is_failure_known(const struct am__tcp_gather *tcp)
{
    if (tcp->config->rank)
        return tcp->sockets[0] >= 0 || tcp->error.status != AM_OK;
    for (int rank = 1; rank < tcp->config->size; rank++)
        if (tcp->sockets[rank] < 0 && !tcp->told[rank])
            return false;
    return true;
}

void am__tcp_gather_close(struct am__tcp_gather *tcp, am_status status)
{
    if (status != AM_OK && is_failure_known(tcp))
        am__report_join(tcp->config, status, true);
    reply_header header = {0};
    am__outcome_set(&header, status);
    for (int rank = 0; rank < tcp->config->size; rank++) {
        if (status != AM_OK && rank && tcp->sockets[rank] >= 0)
            am__send_on(tcp->sockets[rank], tcp->tls[rank], &header, sizeof header);
        am__close(tcp->sockets[rank]);
        am__tls_close(tcp->tls[rank]);
    }
}
