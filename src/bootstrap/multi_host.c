/* Bootstrap for a job that may span hosts. Three all-gathers, the program's or ours over TCP, tell
 * who the ranks are, which of them can share memory, and where each listens. Then each host's ranks
 * run the single-host bootstrap, and from that link make the one that spans hosts. Until after the
 * second all-gather, no rank listens on the network but the root of the TCP all-gather. */
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "allmesh/info.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/listen_address.h"
#include "bootstrap/messages.h"
#include "bootstrap/subgroup.h"
#include "bootstrap/tcp_all_gather.h"
#include "net/service_thread.h"
#include "os/process.h"
#include "os/unix_socket.h"

struct job {
    const struct am__bootstrap_config *config;
    uint64_t identity;
    int beacon; /* or -1 */
    char secret[AM__SECRET_BYTES];
    struct am__service *service;
    struct am__tcp_gather *tcp; /* NULL with the program's own all-gather */
    bool one_machine, one_host;
    struct am__rank_info ranks[AM_MAX_RANKS];
    struct am__host_info hosts[AM_MAX_RANKS];
    struct am__peer_info peers[AM_MAX_RANKS];
};

/* A bad status goes with this thread's error, and fails the all-gather on every rank. */
static am_status all_gather(struct job *job, am_status status, struct am__message_header *info,
                            void *all, size_t bytes)
{
    const struct am__bootstrap_config *config = job->config;
    info->version = AM__WIRE_VERSION;
    am__outcome_set(&info->outcome, status);
    if (job->tcp) {
        AM__TRY(am__tcp_all_gather(job->tcp, info, all, bytes));
    } else {
        int result = config->all_gather(info, all, bytes, config->context);
        if (result != 0)
            return am__fail(AM_ERR_SYSTEM, "the program's all-gather returned %d", result);
    }
    for (int rank = 0; rank < config->size; rank++) {
        const struct am__message_header *header = (void *)((char *)all + (size_t)rank * bytes);
        if (header->version != AM__WIRE_VERSION)
            return am__fail(AM_ERR_MISMATCH,
                            "versions differ: rank %d speaks wire version %d, this rank %d", rank,
                            header->version, AM__WIRE_VERSION);
        AM__TRY(am__outcome_of_rank(&header->outcome, rank));
    }
    return status;
}

/* Ranks that were told different things of each other name different jobs, and cannot connect. */
static uint64_t name_job(const struct job *job)
{
    uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
    crypto_generichash((unsigned char *)digest, sizeof digest, (const unsigned char *)job->ranks,
                       (size_t)job->config->size * sizeof *job->ranks, NULL, 0);
    return digest[0];
}

static am_status check_encryption(const struct am__bootstrap_config *config)
{
    AM__CHECK_ARG(
        !config->encrypts || *config->secret,
        "encryption (ALLMESH_ENCRYPT) needs ALLMESH_SECRET, set to the same random text on "
        "every rank");
    AM__CHECK_ARG(!config->encrypts || !(config->links & AM__LINK_UCX),
                  "UCX cannot encrypt, so with ALLMESH_ENCRYPT set ALLMESH_LINK to auto or tcp");
    return AM_OK;
}

static am_status check_rank_info(const struct am__rank_info *all,
                                 const struct am__bootstrap_config *config)
{
    for (int rank = 0; rank < config->size; rank++) {
        const struct am__rank_info *info = &all[rank];
        if (info->size != all[0].size)
            return am__fail(AM_ERR_MISMATCH,
                            "sizes differ: rank %d was given size %d, rank 0 size %d", rank,
                            info->size, all[0].size);
        if (info->rank != rank)
            return am__fail(
                AM_ERR_MISMATCH,
                "duplicate or misplaced rank: the all-gather's rank %d was told that it is rank %d",
                rank, info->rank);
        if (info->links != all[0].links)
            return am__fail(AM_ERR_MISMATCH, "rank %d and rank 0 differ in ALLMESH_LINK", rank);
        if (info->has_secret != all[0].has_secret)
            return am__fail(AM_ERR_MISMATCH,
                            "only one of rank %d and rank 0 has a secret (ALLMESH_SECRET)", rank);
        if (info->encrypts != all[0].encrypts)
            return am__fail_encryption_differs(rank);
    }
    uint64_t limit = all[0].params.chunk_limit;
    return !limit || limit >= AM__SMALLEST_CHUNK
               ? AM_OK
               : am__fail(AM_ERR_FORMAT, "rank 0's bootstrap message is garbled");
}

static am_status exchange_rank_info(struct job *job, am_status status)
{
    const struct am__bootstrap_config *config = job->config;
    struct am__rank_info info;
    memset(&info, 0, sizeof info);
    info.identity = job->identity;
    info.rank = config->rank;
    info.size = config->size;
    info.pid = am__pid();
    info.links = config->links;
    info.params = config->params;
    info.boot_id = am__boot_id();
    info.has_secret = *config->secret;
    info.encrypts = config->encrypts;
    am__cpus_read(&info.cpus);
    info.domain = am__choose_domain(&(struct am__tuning_params){0}, config->size, 0, &info.cpus);
    am__host_name(info.host_name, sizeof info.host_name);
    bool makes_secret = !job->tcp && !info.has_secret;
    if (makes_secret && info.rank == 0)
        randombytes_buf(info.fresh_secret, sizeof info.fresh_secret);
    AM__TRY(all_gather(job, status, &info.header, job->ranks, sizeof info));
    if (makes_secret)
        sodium_bin2hex(job->secret, sizeof job->secret, (unsigned char *)job->ranks[0].fresh_secret,
                       sizeof info.fresh_secret);
    return check_rank_info(job->ranks, config);
}

static am_status fill_peer_info(struct job *job)
{
    const struct am__bootstrap_config *config = job->config;
    const struct am__tuning_params *params = &job->ranks[0].params;
    int host_ranks[AM_MAX_RANKS] = {0};
    job->one_machine = job->one_host = true;
    for (int rank = 0; rank < config->size; rank++) {
        int first = job->hosts[rank].first_neighbour;
        if (first < 0 || first > rank || job->hosts[first].first_neighbour != first)
            return am__fail(AM_ERR_SYSTEM, "rank %d cannot tell which ranks share its host", rank);
        if (first && config->links == AM__LINK_MEMORY)
            return am__fail(AM_ERR_ARGUMENT,
                            "ALLMESH_LINK is memory, but rank %d cannot share memory with rank 0",
                            rank);
        struct am__peer_info *peer_info = &job->peers[rank];
        *peer_info = (struct am__peer_info){rank, config->links & AM__LINK_MEMORY ? first : rank,
                                            job->ranks[rank].pid, "", job->ranks[rank].domain};
        if (params->domain_ranks)
            peer_info->domain = am__choose_domain(params, config->size, host_ranks[first]++, NULL);
        memcpy(peer_info->host_name, job->ranks[rank].host_name, sizeof peer_info->host_name - 1);
        job->one_machine &= first == 0;
        job->one_host &= peer_info->host == 0;
    }
    return AM_OK;
}

/* Ranks that reach each other's beacons can pass a descriptor, and so share memory. */
static am_status find_hosts(struct job *job, am_status status)
{
    job->beacon = am__unix_listen(AM__BEACON_NAME(job->identity));
    AM__TRY(exchange_rank_info(job, job->beacon < 0 ? am__fail_errno("cannot open a Unix socket")
                                                    : status));
    int first = 0;
    while (first < job->config->rank &&
           !am__unix_is_listening(AM__BEACON_NAME(job->ranks[first].identity)))
        first++;
    struct am__host_info info = {.first_neighbour = first};
    AM__TRY(all_gather(job, AM_OK, &info.header, job->hosts, sizeof info));
    return fill_peer_info(job);
}

static am_status create_service(struct job *job)
{
    struct am__service *service;
    am_status status = am__service_create(job->config->rank, job->config->size, job->secret,
                                          job->config->encrypts, job->identity, &service);
    job->service = service;
    return status;
}

static am_status start_listening(struct job *job, struct am__address_info *info)
{
    const struct am__bootstrap_config *config = job->config;
    const struct am__address *route = job->tcp ? &job->tcp->own : NULL;
    if (!job->service)
        AM__TRY(create_service(job));
    struct am__service *service = job->service;
    service->manager.job = name_job(job);
    /* Rank 0 too, which frees the job's address for the next bootstrap. */
    AM__TRY(
        am__listen_as_rank(&service->manager, config, job->one_machine, route, &info->addresses));
    info->addresses.identity = job->identity;
    if (!(config->links & AM__LINK_UCX))
        return AM_OK;
    service->network.name = "ucx";
    service->module.addresses = malloc((size_t)config->size * sizeof *service->module.addresses);
    return service->module.addresses ? am__start_ucx(&service->module, info->fabric)
                                     : am__fail_memory();
}

static am_status store_addresses(struct job *job, int rank, const struct am__address_info *info)
{
    struct am__service *service = job->service;
    struct am__addresses *addresses = &service->peers[rank].addresses;
    int own = job->config->rank;
    bool is_local = job->hosts[rank].first_neighbour == job->hosts[own].first_neighbour;
    addresses->identity = info->addresses.identity;
    addresses->is_forwarded = info->addresses.is_forwarded;
    if (rank == 0 && own && job->tcp) {
        struct am__address proven = job->tcp->root;
        proven.port = info->addresses.list[0].port;
        am__add_address(addresses, proven);
    }
    /* Another user's rank on this machine also counts as remote, so loopback is tried for all. */
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < info->addresses.count && i < AM__MOST_ADDRESSES; i++)
            if (pass || (is_local && am__is_loopback(&info->addresses.list[i])))
                am__add_address(addresses, info->addresses.list[i]);
    if (service->module.fabric)
        memcpy(service->module.addresses[rank], info->fabric, sizeof info->fabric);
    return addresses->count
               ? AM_OK
               : am__fail(AM_ERR_FORMAT, "rank %d's bootstrap message is garbled", rank);
}

static am_status exchange_addresses(struct job *job)
{
    const struct am__bootstrap_config *config = job->config;
    struct am__address_info info;
    memset(&info, 0, sizeof info);
    size_t bytes =
        config->links & AM__LINK_UCX ? sizeof info : offsetof(struct am__address_info, fabric);
    char *all = malloc((size_t)config->size * bytes + sizeof info);
    AM__CHECK_ALLOC(all);
    am_status status = all_gather(job, start_listening(job, &info), &info.header, all, bytes);
    for (int rank = 0; rank < config->size && status == AM_OK; rank++)
        status =
            store_addresses(job, rank, (struct am__address_info *)(all + (size_t)rank * bytes));
    free(all);
    return status;
}

/* A bad status goes with this thread's error, and is told to all ranks. */
static am_status exchange_all(struct job *job, am_status status)
{
    AM__TRY(find_hosts(job, status));
    return job->one_host ? AM_OK : exchange_addresses(job);
}

static am_status exchange_over_tcp(struct job *job)
{
    const struct am__bootstrap_config *config = job->config;
    AM__TRY(check_encryption(config));
    AM__TRY(create_service(job));
    if (config->rank == 0)
        AM__TRY(am__listen_as_root(&job->service->manager, config));
    struct am__tcp_gather tcp;
    job->tcp = &tcp;
    am_status status = am__tcp_gather_open(&tcp, config, &job->service->manager);
    if (status == AM_OK)
        status = exchange_all(job, AM_OK);
    am__tcp_gather_close(&tcp, status);
    job->tcp = NULL;
    return status;
}

static am_status join_host(struct job *job, struct am__link *link, struct am__subgroup *world)
{
    int host = job->peers[world->rank].host;
    struct am__bootstrap_config config = *job->config;
    uint64_t identities[AM_MAX_RANKS];
    config.identities = identities;
    config.size = 0;
    for (int rank = 0; rank < world->size; rank++) {
        world->parents[rank] = job->peers[rank].host == host ? config.size++ : -1;
        if (world->parents[rank] >= 0)
            identities[world->parents[rank]] = job->ranks[rank].identity;
    }
    config.rank = world->parents[world->rank];
    config.params = job->ranks[0].params;
    snprintf(config.job, sizeof config.job, "host %" PRIx64, job->ranks[host].identity);
    memcpy(config.secret, job->secret, sizeof config.secret);
    am_status status = am__bootstrap_single_host(link, &config);
    return status == AM_OK || job->one_host
               ? status
               : am__fail(status, "among the ranks of this host, counted from 0: %s",
                          am__last_error());
}

/* Whether the ranks under this one's kernel outnumber their CPUs. */
static bool is_oversubscribed(const struct am__rank_info *all,
                              const struct am__bootstrap_config *config)
{
    const struct am__rank_info *own = &all[config->rank];
    struct am__cpus cpus = own->cpus;
    int sharing = 0;
    for (const struct am__rank_info *info = all; info < all + config->size; info++) {
        if (info->boot_id == own->boot_id) {
            am__cpus_merge(&cpus, &info->cpus);
            sharing++;
        }
    }
    return sharing > am__cpus_count(&cpus);
}

static am_status span_hosts(struct job *job, struct am__link *link, const struct am__link *host,
                            const struct am__subgroup *world)
{
    struct am__segment_desc desc;
    struct am__remote_desc remote = {&job->service->network, job->peers};
    AM__TRY(am__successor_segment(&desc, host, world));
    AM__TRY(am__link_attach(link, host->arena, &desc, world->rank, &remote));
    link->oversubscribed = is_oversubscribed(job->ranks, job->config);
    am_status status = am__link_complete(link);
    if (status == AM_OK)
        status = am__link_back(link);
    if (status != AM_OK)
        am__link_detach(link);
    return status;
}

static am_status join(struct job *job, struct am__link *link)
{
    const struct am__bootstrap_config *config = job->config;
    AM__TRY(config->all_gather ? exchange_all(job, check_encryption(config))
                               : exchange_over_tcp(job));
    struct am__subgroup world = {.rank = config->rank, .size = config->size};
    if (job->one_host)
        return join_host(job, link, &world);

    struct am__link host;
    AM__TRY(am__service_start(job->service));
    AM__TRY(join_host(job, &host, &world));
    am_status status = span_hosts(job, link, &host, &world);
    am__link_detach(&host);
    return status;
}

am_status am__bootstrap_multi_host(struct am__link *link, const struct am__bootstrap_config *config,
                                   struct am__service **service)
{
    if (sodium_init() < 0)
        return am__fail(AM_ERR_SYSTEM, "libsodium cannot start");
    struct job *job = calloc(1, sizeof *job);
    AM__CHECK_ALLOC(job);
    job->config = config;
    job->beacon = -1;
    randombytes_buf(&job->identity, sizeof job->identity);
    memcpy(job->secret, config->secret, sizeof job->secret);
    am_status status = join(job, link);
    am__unix_close(job->beacon);
    *service = job->service;
    free(job);
    return status;
}

/* A rank that has refused another may see no more of it than that it has gone. Before the service
 * thread runs, the root of the TCP all-gather gives this hint itself, so that all ranks get it. */
static am_status mention_wrong_secret(struct am__service *service, am_status status)
{
    pthread_mutex_lock(&service->network.lock);
    bool has_refused = service->running && service->manager.saw_wrong_secret;
    pthread_mutex_unlock(&service->network.lock);
    return has_refused && status != AM_ERR_MISMATCH
               ? am__fail(status, "%s" AM__WRONG_SECRET_HINT, am__last_error())
               : status;
}

am_status am__bootstrap_end(struct am__service *service, am_status status)
{
    if (service && status != AM_OK)
        status = mention_wrong_secret(service, status);
    am__service_release(service);
    return status;
}

const char *am_links(void)
{
    return am__has_ucx() ? "memory tcp ucx" : "memory tcp";
}
