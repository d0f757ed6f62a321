/* Three rounds of an all-gather tell who the ranks are, which of them can share memory, and where
 * each listens. Then each host's ranks join as a job of their own would, and from that link make
 * the one that spans hosts. Until the second round nobody listens but rank 0 of a star. */
#include "bootstrap/cluster.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bootstrap/cards.h"
#include "bootstrap/join.h"
#include "bootstrap/listener.h"
#include "bootstrap/star.h"
#include "bootstrap/subgroup.h"
#include "net/service_thread.h"

struct cluster {
    const struct am__bootstrap_config *config;
    int64_t deadline;
    uint64_t identity;
    int beacon; /* or -1 */
    char secret[AM__SECRET_BYTES];
    struct am__service *service;
    struct am__star *star; /* NULL with the program's own all-gather */
    bool one_machine, one_host;
    struct am__introduction cards[AM_MAX_RANKS];
    struct am__whereabouts whereabouts[AM_MAX_RANKS];
    struct am__peer_info peers[AM_MAX_RANKS];
};

/* A bad status goes with this thread's message, and fails the round on every rank. */
static am_status gather(struct cluster *cluster, am_status status, struct am__outcome *card,
                        void *cards, size_t bytes)
{
    const struct am__bootstrap_config *config = cluster->config;
    *card = (struct am__outcome){AM__WIRE_VERSION, (int32_t)status, ""};
    if (status != AM_OK)
        snprintf(card->complaint, sizeof card->complaint, "%s", am__last_error());
    if (cluster->star) {
        AM__TRY(am__star_gather(cluster->star, card, cards, bytes));
    } else {
        int result = config->all_gather(card, cards, bytes, config->context);
        if (result != 0)
            return am__fail(AM_ERR_SYSTEM, "the program's all-gather returned %d", result);
    }
    for (int rank = 0; rank < config->size; rank++) {
        const struct am__outcome *outcome =
            (const struct am__outcome *)((char *)cards + (size_t)rank * bytes);
        if (outcome->version != AM__WIRE_VERSION)
            return am__fail(AM_ERR_MISMATCH,
                            "versions differ: rank %d speaks wire version %d, this rank %d", rank,
                            outcome->version, AM__WIRE_VERSION);
        if (outcome->status != AM_OK)
            return am__fail((am_status)outcome->status, "on rank %d, %.*s", rank,
                            (int)sizeof outcome->complaint, outcome->complaint);
    }
    return AM_OK;
}

static am_status introduce(struct cluster *cluster, am_status status)
{
    struct am__introduction card;
    memset(&card, 0, sizeof card);
    card.identity = cluster->identity;
    am__introduce(&card, cluster->config);
    bool makes_secret = !cluster->star && !card.has_secret;
    if (makes_secret && card.rank == 0)
        randombytes_buf(card.fresh_secret, sizeof card.fresh_secret);
    AM__TRY(gather(cluster, status, &card.outcome, cluster->cards, sizeof card));
    if (makes_secret)
        sodium_bin2hex(cluster->secret, sizeof cluster->secret,
                       (unsigned char *)cluster->cards[0].fresh_secret, sizeof card.fresh_secret);
    return am__check_introductions(cluster->cards, cluster->config);
}

static am_status take_seats(struct cluster *cluster)
{
    const struct am__bootstrap_config *config = cluster->config;
    cluster->one_machine = cluster->one_host = true;
    for (int rank = 0; rank < config->size; rank++) {
        int first = cluster->whereabouts[rank].first_neighbour;
        if (first < 0 || first > rank || cluster->whereabouts[first].first_neighbour != first)
            return am__fail(AM_ERR_SYSTEM, "rank %d cannot tell which ranks share its host", rank);
        if (first && config->links == AM__LINK_MEMORY)
            return am__fail(AM_ERR_ARGUMENT,
                            "ALLMESH_LINK is memory, but rank %d cannot share memory with rank 0",
                            rank);
        struct am__peer_info *peer_info = &cluster->peers[rank];
        *peer_info = (struct am__peer_info){rank, config->links & AM__LINK_MEMORY ? first : rank,
                                            cluster->cards[rank].pid, ""};
        memcpy(peer_info->host_name, cluster->cards[rank].host_name,
               sizeof peer_info->host_name - 1);
        cluster->one_machine &= first == 0;
        cluster->one_host &= peer_info->host == 0;
    }
    return AM_OK;
}

static am_status find_hosts(struct cluster *cluster)
{
    int beacon = cluster->beacon = am__open_beacon(cluster->identity);
    am_status status =
        introduce(cluster, beacon < 0 ? am__fail_errno("cannot open a Unix socket") : AM_OK);
    if (status == AM_OK) {
        struct am__whereabouts card = {
            .first_neighbour = am__first_neighbour(cluster->cards, cluster->config->rank)};
        status = gather(cluster, AM_OK, &card.outcome, cluster->whereabouts, sizeof card);
    }
    return status == AM_OK ? take_seats(cluster) : status;
}

static am_status create_station(struct cluster *cluster)
{
    const struct am__bootstrap_config *config = cluster->config;
    struct am__service *service;
    am_status status = am__service_create(config->rank, config->size, cluster->secret,
                                          cluster->identity, &service);
    cluster->service = service;
    return status;
}

static am_status give_directions(struct cluster *cluster, struct am__directions *card)
{
    const struct am__bootstrap_config *config = cluster->config;
    const struct am__address *peer_state = cluster->star ? &cluster->star->own : NULL;
    struct am__address listening;
    if (!cluster->service)
        AM__TRY(create_station(cluster));
    struct am__service *service = cluster->service;
    /* Rank 0 too, which frees the job's address for the next joining. */
    AM__TRY(am__listen_as_rank(&service->manager, config, cluster->one_machine, peer_state,
                               &listening));
    card->addresses.identity = cluster->identity;
    AM__TRY(am__advertise(config, &listening, peer_state, &card->addresses));
    if (!(config->links & AM__LINK_UCX))
        return AM_OK;
    service->network.name = "ucx";
    service->module.addresses = malloc((size_t)config->size * sizeof *service->module.addresses);
    return service->module.addresses ? am__start_ucx(&service->module, card->fabric)
                                     : am__fail(AM_ERR_MEMORY, "out of memory");
}

static am_status take_directions(struct cluster *cluster, int rank,
                                 const struct am__directions *card)
{
    struct am__service *service = cluster->service;
    struct am__addresses *addresses = &service->peers[rank].addresses;
    int own = cluster->config->rank;
    bool is_near =
        cluster->whereabouts[rank].first_neighbour == cluster->whereabouts[own].first_neighbour;
    addresses->identity = card->addresses.identity;
    if (rank == 0 && own && cluster->star) {
        struct am__address proven = cluster->star->hub;
        proven.port = card->addresses.list[0].port;
        am__add_address(addresses, proven);
    }
    /* Another user's rank on this machine also counts as far, so loopback is tried for all. */
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < card->addresses.count && i < AM__MOST_ADDRESSES; i++)
            if (pass || (is_near && am__is_loopback(&card->addresses.list[i])))
                am__add_address(addresses, card->addresses.list[i]);
    if (service->module.fabric)
        memcpy(service->module.addresses[rank], card->fabric, sizeof card->fabric);
    return addresses->count ? AM_OK : am__fail(AM_ERR_FORMAT, "rank %d's card is garbled", rank);
}

static am_status swap_directions(struct cluster *cluster)
{
    const struct am__bootstrap_config *config = cluster->config;
    struct am__directions card;
    memset(&card, 0, sizeof card);
    size_t bytes =
        config->links & AM__LINK_UCX ? sizeof card : offsetof(struct am__directions, fabric);
    char *cards = malloc((size_t)config->size * bytes + sizeof card);
    if (!cards)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    am_status status =
        gather(cluster, give_directions(cluster, &card), &card.outcome, cards, bytes);
    for (int rank = 0; rank < config->size && status == AM_OK; rank++)
        status =
            take_directions(cluster, rank, (struct am__directions *)(cards + (size_t)rank * bytes));
    free(cards);
    return status;
}

static am_status confer(struct cluster *cluster)
{
    AM__TRY(find_hosts(cluster));
    return cluster->one_host ? AM_OK : swap_directions(cluster);
}

static am_status confer_in_star(struct cluster *cluster)
{
    const struct am__bootstrap_config *config = cluster->config;
    AM__TRY(create_station(cluster));
    if (config->rank == 0)
        AM__TRY(am__listen_as_hub(&cluster->service->manager, config));
    struct am__star star;
    cluster->star = &star;
    am_status status = am__star_open(&star, config, &cluster->service->manager, cluster->deadline);
    if (status == AM_OK)
        status = confer(cluster);
    am__star_close(&star, status);
    cluster->star = NULL;
    return status;
}

static bool has_left(const struct am__bootstrap_config *config, int rank)
{
    return am__beacon_is_closed(config->identities[rank]);
}

static am_status join_host(struct cluster *cluster, struct am__link *link,
                           struct am__subgroup *world)
{
    int host = cluster->peers[world->rank].host;
    struct am__bootstrap_config config = *cluster->config;
    config.size = 0;
    for (int rank = 0; rank < world->size; rank++)
        world->parents[rank] = cluster->peers[rank].host == host ? config.size++ : -1;
    uint64_t identities[AM_MAX_RANKS];
    for (int rank = 0; rank < world->size; rank++)
        if (world->parents[rank] >= 0)
            identities[world->parents[rank]] = cluster->cards[rank].identity;
    config.identities = identities;
    config.has_left = has_left;
    config.rank = world->parents[world->rank];
    config.params = cluster->cards[0].params;
    snprintf(config.job, sizeof config.job, "host %" PRIx64, cluster->cards[host].identity);
    memcpy(config.secret, cluster->secret, sizeof config.secret);
    am_status status = am__join_host(link, &config, am__now() + config.timeout);
    return status == AM_OK || cluster->one_host
               ? status
               : am__fail(status, "among the ranks of this host, counted from 0: %s",
                          am__last_error());
}

static am_status span_hosts(struct cluster *cluster, struct am__link *link,
                            const struct am__link *host, const struct am__subgroup *world)
{
    struct am__segment_desc desc;
    struct am__remote_desc span = {&cluster->service->network, cluster->peers};
    AM__TRY(am__successor_segment(&desc, host, world));
    AM__TRY(am__link_attach(link, host->arena, &desc, world->rank, &span));
    link->oversubscribed = am__is_oversubscribed(cluster->cards, cluster->config);
    am_status status = am__link_back(link);
    if (status != AM_OK)
        am__link_detach(link);
    return status;
}

static am_status join(struct cluster *cluster, struct am__link *link)
{
    const struct am__bootstrap_config *config = cluster->config;
    AM__TRY(config->all_gather ? confer(cluster) : confer_in_star(cluster));
    struct am__subgroup world = {.rank = config->rank, .size = config->size};
    if (cluster->one_host)
        return join_host(cluster, link, &world);

    struct am__link host;
    AM__TRY(am__service_start(cluster->service));
    AM__TRY(join_host(cluster, &host, &world));
    am_status status = span_hosts(cluster, link, &host, &world);
    am__link_detach(&host);
    return status;
}

am_status am__join_cluster(struct am__link *link, const struct am__bootstrap_config *config,
                           void **keeper)
{
    *keeper = NULL;
    if (sodium_init() < 0)
        return am__fail(AM_ERR_SYSTEM, "libsodium cannot start");
    struct cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    cluster->config = config;
    cluster->beacon = -1;
    cluster->deadline = am__now() + config->timeout;
    randombytes_buf(&cluster->identity, sizeof cluster->identity);
    memcpy(cluster->secret, config->secret, sizeof cluster->secret);
    am_status status = join(cluster, link);
    if (cluster->beacon >= 0)
        close(cluster->beacon);
    *keeper = cluster->service;
    free(cluster);
    return status;
}

void am__end_cluster(void *keeper)
{
    am__service_release(keeper);
}

void am__cluster_tell_of_exit(const struct am__bootstrap_config *config, int wait_status)
{
    struct am__connection_manager manager;
    if (am__cm_open(&manager, config->secret, 0) == AM_OK)
        am__star_tell_of_exit(config, &manager, wait_status);
    am__cm_close(&manager);
}

void am__cluster_stand_in(const struct am__bootstrap_config *config, am_status status)
{
    struct am__text refusal = {0};
    am__append(&refusal, "%s", am__last_error());
    struct am__connection_manager manager;
    if (am__cm_open(&manager, config->secret, 0) == AM_OK &&
        am__listen_as_hub(&manager, config) == AM_OK)
        am__star_stand_in(config, &manager, am__fail(status, "%s", refusal.chars));
    am__cm_close(&manager);
}

const char *am__links(void)
{
    return am__has_ucx() ? "memory tcp ucx" : "memory tcp";
}
