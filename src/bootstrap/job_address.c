/* Finds rank 0's host and port, from the options, ALLMESH_ADDR, PyTorch's variables or Slurm's, and
 * derives the job's name. A job on one host needs only the name. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "bootstrap/launcher.h"
#include "os/process.h"
#include "util/parse.h"

enum { LAST_PORT = 65535, FIRST_SLURM_PORT = 20000, SLURM_PORTS = 10000 };

/* Spells it in one way, so that all ranks find the same name for the job. */
static bool copy_host(char host[AM__HOST_BYTES], const char *text, size_t length)
{
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length > 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    }
    if (!length || length >= AM__HOST_BYTES)
        return false;
    for (size_t i = 0; i < length; i++)
        host[i] = (char)tolower((unsigned char)text[i]);
    host[length] = '\0';
    return true;
}

static bool parse_port(const char *text, int *port)
{
    return am__parse_int(text, port) && *port >= 1 && *port <= LAST_PORT;
}

bool am__parse_host_port(const char *text, bool needs_port, char host[AM__HOST_BYTES], int *port)
{
    size_t length;
    text = am__trim(text, &length);
    const char *colon = strrchr(text, ':');
    bool ends_in_port = colon && (needs_port || colon == strchr(text, ':') || colon[-1] == ']');
    *port = 0;
    if (!ends_in_port)
        return !needs_port && copy_host(host, text, length);
    return copy_host(host, text, (size_t)(colon - text)) && parse_port(colon + 1, port);
}

/* The first name in a list such as "gpu[03-05,09]-ib,login1". */
static bool first_slurm_host(const char *list, char host[AM__HOST_BYTES])
{
    struct am__text name = {0};
    while (*list && *list != ',') {
        bool in_range = *list == '[';
        int length = (int)(in_range ? strcspn(++list, ",-]") : strcspn(list, ",["));
        am__append(&name, "%.*s", length, list);
        list += in_range ? strcspn(list, "]") : (size_t)length;
        list += *list == ']';
    }
    return copy_host(host, name.chars, name.length);
}

static bool is_loopback(const char *host)
{
    struct in_addr four;
    struct in6_addr six;
    return strcmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &four) == 1 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six));
}

/* Under a launcher inside `allmesh run`, that one's addresses belong to another job. */
static void forget_outer_address(struct am__bootstrap_config *config, int offset)
{
    struct am__run_marker run;
    if (config->nested && am__read_run_marker(&run) && strcmp(config->host, run.host) == 0 &&
        config->port == run.port + offset) {
        *config->host = '\0';
        config->port = 0;
    }
}

static am_status read_own_address(const am_options *options, struct am__bootstrap_config *config)
{
    const char *address = options->address ? options->address : am__setting("ALLMESH_ADDR");
    config->port_origin = options->address ? "the address" : "ALLMESH_ADDR";
    if (address && !am__parse_host_port(address, true, config->host, &config->port))
        return am__fail(AM_ERR_ARGUMENT, "%s is \"%.64s\", but must be host:port",
                        config->port_origin, address);
    if (!options->address)
        forget_outer_address(config, 0);
    return AM_OK;
}

static am_status read_master_address(struct am__bootstrap_config *config)
{
    const char *host = am__setting("MASTER_ADDR"), *port = am__setting("MASTER_PORT");
    if (!host || !port)
        return AM_OK;
    size_t length;
    const char *master = am__trim(host, &length);
    if (!copy_host(config->host, master, length))
        return am__bad_setting("MASTER_ADDR", host, "a host's name or address");
    if (!parse_port(port, &config->port))
        return am__bad_setting("MASTER_PORT", port, "a port number");
    forget_outer_address(config, 1);
    /* PyTorch's store holds that one. */
    config->port_origin = config->port < LAST_PORT ? "MASTER_PORT + 1" : "MASTER_PORT - 1";
    if (config->port)
        config->port += config->port < LAST_PORT ? 1 : -1;
    return AM_OK;
}

/* srun gives all nodes the same settings, so a loopback address there means the first node. */
static am_status read_slurm_address(struct am__bootstrap_config *config)
{
    const char *nodes = am__setting("SLURM_STEP_NODELIST"), *own = am__setting("SLURMD_NODENAME");
    bool spans_nodes = config->under_srun && am__number_in("SLURM_STEP_NUM_NODES") > 1;
    if (!nodes || config->spread != AM__MANY_HOSTS ||
        (config->port && !(spans_nodes && is_loopback(config->host))))
        return AM_OK;
    if (!first_slurm_host(nodes, config->host))
        return am__bad_setting("SLURM_STEP_NODELIST", nodes, "a list of hosts");
    if (spans_nodes && own)
        config->displaced =
            am__is_word(own, config->host) ? config->rank && !config->local_rank : !config->rank;
    if (config->port)
        return AM_OK;
    unsigned step =
        61 * (unsigned)am__number_in("SLURM_JOB_ID") + (unsigned)am__number_in("SLURM_STEP_ID");
    config->port = FIRST_SLURM_PORT + (int)(step % SLURM_PORTS);
    config->port_origin = "chosen from Slurm's job and step";
    return AM_OK;
}

/* MPICH's launcher holds the other end of a socket, which still tells it from behind a script. */
static int starting_process(void)
{
    int peer = am__number_in("PMI_FD") ? am__unix_peer_pid(am__number_in("PMI_FD")) : 0;
    return peer ? peer : am__parent_pid();
}

am_status am__read_job_address(const am_options *options, struct am__bootstrap_config *config)
{
    AM__TRY(read_own_address(options, config));
    if (!config->port)
        AM__TRY(read_master_address(config));
    AM__TRY(read_slurm_address(config));
    const char *namespace = am__setting("PMIX_NAMESPACE");
    config->on_loopback = config->names_loopback = is_loopback(config->host);
    if (config->port)
        snprintf(config->job, sizeof config->job, "%s:%d", config->host, config->port);
    else if (namespace)
        snprintf(config->job, sizeof config->job, "PMIx namespace %.200s", namespace);
    else if (am__number_in("SLURM_STEP_NUM_TASKS") == config->size)
        snprintf(config->job, sizeof config->job, "Slurm step %d.%d", am__number_in("SLURM_JOB_ID"),
                 am__number_in("SLURM_STEP_ID"));
    else
        snprintf(config->job, sizeof config->job, "parent process %d", starting_process());
    return AM_OK;
}
