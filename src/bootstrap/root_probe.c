#include "bootstrap/root_probe.h"

#include <errno.h>

#include "bootstrap/descriptor_server.h"
#include "bootstrap/launcher.h"
#include "net/handshake.h"
#include "os/socket.h"

#define INTERVAL (500 * AM__MILLISECOND)
/* Rank 0 sends its challenge as soon as it accepts, so this allows for a very busy host. */
#define LONGEST_SILENCE (8 * AM__SECOND)
/* Several launchers may share a host, and meet on its loopback address. */
#define LOOPBACK_WAIT (10 * AM__SECOND)

static am_status blame_program(const struct am__probe *probe,
                               const struct am__bootstrap_config *config, const char *behaviour)
{
    return am__fail(AM_ERR_SYSTEM,
                    "another program holds rank 0's port at %s (%s), and %s; set ALLMESH_ADDR to "
                    "rank 0's host and a free port",
                    am__address_text(&probe->address, (char[AM__ADDRESS_TEXT_BYTES]){0}),
                    config->port_origin, behaviour);
}

/* Hanging up proves nothing: a port forwarder does so until rank 0 is there. */
static am_status judge_listener(struct am__probe *probe, const struct am__bootstrap_config *config,
                                int64_t now)
{
    struct am__handshake received;
    am__write_challenge(&received, 0, false); /* so that a part of one is judged by what has come */
    ssize_t bytes = am__receive_some(probe->socket, &received.challenge, sizeof received.challenge);
    if (bytes > 0 && am__check_challenge(&received, 0) == AM_ERR_FORMAT)
        return blame_program(probe, config, "answers in another protocol");
    if (bytes >= 0 || errno != EAGAIN) {
        am__close(probe->socket);
        probe->socket = -1;
        return AM_OK;
    }
    struct pollfd connected = {probe->socket, POLLOUT, 0};
    if (am__poll(&connected, 1, 0) <= 0)
        probe->unanswered_since = now; /* not connected yet */
    return now - probe->unanswered_since < LONGEST_SILENCE
               ? AM_OK
               : blame_program(probe, config, "does not answer");
}

/* Rank 0's own host may know its name as a loopback address, and ranks may be dealt to hosts in
 * turn. So with a name, only a host's first rank can be sure that rank 0 is elsewhere. */
static bool dials_wrong_host(const struct am__bootstrap_config *config,
                             const struct am__addresses *addresses)
{
    if (config->spread != AM__MANY_HOSTS || config->local_rank < 0 ||
        config->local_rank == config->rank || (config->local_rank && !config->names_loopback))
        return false;
    /* The chosen interface's address may follow those of a loopback name. */
    for (uint32_t i = 0; i < addresses->count && !config->names_loopback; i++)
        if (!am__is_loopback(&addresses->list[i]))
            return false;
    /* PyTorch's store listens on rank 0's host. */
    return !am__first_launcher_is_here() && !am__port_is_taken(am__number_in("MASTER_PORT"));
}

am_status am__probe_step(struct am__probe *probe, const struct am__bootstrap_config *config,
                         const struct am__addresses *addresses)
{
    int64_t now = am__now();
    if (now < probe->started + INTERVAL || now < probe->last_step + INTERVAL)
        return AM_OK;
    probe->last_step = now;
    AM__TRY(am__check_no_server(config));
    if (probe->socket >= 0)
        AM__TRY(judge_listener(probe, config, now));
    if (probe->socket < 0) {
        probe->address = addresses->list[probe->turn++ % addresses->count];
        probe->socket = am__tcp_connect(&probe->address);
        probe->unanswered_since = now;
    }
    if (now - probe->started < LOOPBACK_WAIT || !dials_wrong_host(config, addresses))
        return AM_OK;
    return am__fail(AM_ERR_ARGUMENT,
                    "%s is a loopback address here, but the launcher put rank 0 on another host; "
                    "set ALLMESH_ADDR or MASTER_ADDR to an address of that host",
                    config->host);
}
