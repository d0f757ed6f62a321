#include "bootstrap/probe.h"

#include <errno.h>
#include <netinet/in.h>

#include "bootstrap/door.h"
#include "bootstrap/environment.h"
#include "bootstrap/run_marker.h"
#include "net/handshake.h"
#include "os/socket.h"

#define INTERVAL (500 * AM__MILLISECOND)
/* Rank 0 sends its challenge as soon as it accepts, so this allows for a very busy host. */
#define LONGEST_SILENCE (8 * AM__SECOND)
/* Several launchers may share a host, and meet on its loopback address. */
#define LOOPBACK_WAIT (10 * AM__SECOND)

void am__probe_start(struct am__probe *probe)
{
    int64_t now = am__now();
    *probe = (struct am__probe){.socket = -1, .started = now, .next = now + INTERVAL};
}

void am__probe_end(struct am__probe *probe)
{
    am__close(probe->socket);
    probe->socket = -1;
}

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
    struct am__handshake heard;
    am__write_challenge(&heard, 0); /* so that a part of one is judged by what has come */
    ssize_t bytes = am__receive_some(probe->socket, &heard.challenge, sizeof heard.challenge);
    if (bytes > 0 && am__check_challenge(&heard, 0) == AM_ERR_FORMAT)
        return blame_program(probe, config, "answers in another protocol");
    if (bytes >= 0 || errno != EAGAIN) {
        am__probe_end(probe);
        return AM_OK;
    }
    struct sockaddr_storage peer;
    if (getpeername(probe->socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        probe->unanswered_since = now; /* not connected yet */
    return now - probe->unanswered_since < LONGEST_SILENCE
               ? AM_OK
               : blame_program(probe, config, "does not answer");
}

/* Whether PyTorch's store listens on this host. Binding so neither calls it nor stands in its way.
 */
static bool store_is_here(void)
{
    return am__port_is_taken(am__number_in("MASTER_PORT"));
}

/* Rank 0's own host may know its name as a loopback address, and ranks may be dealt to hosts in
 * turn. So with a name, only a host's first rank can be sure that rank 0 is elsewhere. */
static bool calls_wrong_host(const struct am__bootstrap_config *config,
                             const struct am__addresses *addresses)
{
    if (config->spread != AM__MANY_HOSTS || config->local_rank < 0 ||
        config->local_rank == config->rank || (config->local_rank && !config->names_loopback))
        return false;
    /* The chosen interface's address may follow those of a loopback name. */
    for (uint32_t i = 0; i < addresses->count && !config->names_loopback; i++)
        if (!am__is_loopback(&addresses->list[i]))
            return false;
    return !am__first_launcher_is_here() && !store_is_here();
}

am_status am__probe_step(struct am__probe *probe, const struct am__bootstrap_config *config,
                         const struct am__addresses *addresses)
{
    int64_t now = am__now();
    if (now < probe->next)
        return AM_OK;
    probe->next = now + INTERVAL;
    AM__TRY(am__check_no_door(config));
    if (probe->socket >= 0)
        AM__TRY(judge_listener(probe, config, now));
    if (probe->socket < 0) {
        probe->address = addresses->list[probe->turn++ % addresses->count];
        probe->socket = am__tcp_connect(&probe->address);
        probe->unanswered_since = now;
    }
    if (now - probe->started < LOOPBACK_WAIT || !calls_wrong_host(config, addresses))
        return AM_OK;
    return am__fail(AM_ERR_ARGUMENT,
                    "%s is a loopback address here, but the launcher put rank 0 on another host; "
                    "set ALLMESH_ADDR or MASTER_ADDR to an address of that host",
                    config->host);
}
