#include "bootstrap/cards.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "os/unix_socket.h"
#include "util/hash.h"

_Static_assert(sizeof(struct am__introduction) == 640, "the same in every version");

enum { BEACON_NAME_BYTES = 32 };

static uint64_t kernel_identity(void)
{
    uint64_t hash = 0;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    for (int c; file && (c = getc(file)) != EOF;)
        hash = am__fold(hash, (uint64_t)c);
    if (file)
        fclose(file);
    return hash;
}

static uint64_t secret_tag(uint64_t identity, const char *secret)
{
    uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
    crypto_generichash((unsigned char *)digest, sizeof digest, (const unsigned char *)secret,
                       strlen(secret), (unsigned char *)&identity, sizeof identity);
    return digest[0];
}

void am__introduce(struct am__introduction *card, const struct am__bootstrap_config *config)
{
    card->rank = config->rank;
    card->size = config->size;
    card->pid = getpid();
    card->links = config->links;
    card->params = config->params;
    card->kernel = kernel_identity();
    card->has_secret = *config->secret;
    card->secret_tag = secret_tag(card->identity, config->secret);
    am__cpus_read(&card->cpus);
    gethostname(card->host_name, sizeof card->host_name - 1);
}

am_status am__check_introductions(const struct am__introduction *cards,
                                  const struct am__bootstrap_config *config)
{
    for (int rank = 0; rank < config->size; rank++) {
        const struct am__introduction *card = &cards[rank];
        if (card->size != cards[0].size)
            return am__fail(AM_ERR_MISMATCH,
                            "sizes differ: rank %d was given size %d, rank 0 size %d", rank,
                            card->size, cards[0].size);
        if (card->rank != rank)
            return am__fail(
                AM_ERR_MISMATCH,
                "duplicate or misplaced rank: the all-gather's rank %d was told that it is rank %d",
                rank, card->rank);
        if (card->links != cards[0].links)
            return am__fail(AM_ERR_MISMATCH, "rank %d and rank 0 differ in ALLMESH_LINK", rank);
        if (card->has_secret != cards[0].has_secret)
            return am__fail(AM_ERR_MISMATCH,
                            "only one of rank %d and rank 0 has a secret (ALLMESH_SECRET)", rank);
    }
    for (int rank = 0; rank < config->size; rank++) {
        if (cards[rank].secret_tag != secret_tag(cards[rank].identity, config->secret))
            return am__fail(AM_ERR_MISMATCH, "rank %d has another secret (ALLMESH_SECRET)", rank);
    }
    uint64_t limit = cards[0].params.chunk_limit;
    return !limit || limit >= AM__SMALLEST_CHUNK
               ? AM_OK
               : am__fail(AM_ERR_FORMAT, "rank 0's card is garbled");
}

bool am__is_oversubscribed(const struct am__introduction *cards,
                           const struct am__bootstrap_config *config)
{
    const struct am__introduction *own = &cards[config->rank];
    struct am__cpus cpus = own->cpus;
    int rivals = 0;
    for (const struct am__introduction *card = cards; card < cards + config->size; card++) {
        if (card->kernel == own->kernel) {
            am__cpus_merge(&cpus, &card->cpus);
            rivals++;
        }
    }
    return rivals > am__cpus_count(&cpus);
}

static const char *beacon_name(uint64_t identity, char name[BEACON_NAME_BYTES])
{
    snprintf(name, BEACON_NAME_BYTES, "beacon %" PRIx64, identity);
    return name;
}

int am__open_beacon(uint64_t identity)
{
    return am__unix_listen(beacon_name(identity, (char[BEACON_NAME_BYTES]){0}));
}

bool am__beacon_is_closed(uint64_t identity)
{
    int socket = am__unix_connect(beacon_name(identity, (char[BEACON_NAME_BYTES]){0}));
    if (socket >= 0)
        close(socket);
    return socket < 0 && errno == ECONNREFUSED;
}

/* Ranks that reach each other's abstract sockets can pass a descriptor, and so share memory. */
int am__first_neighbour(const struct am__introduction *cards, int rank)
{
    for (int other = 0; other < rank; other++) {
        int socket =
            am__unix_connect(beacon_name(cards[other].identity, (char[BEACON_NAME_BYTES]){0}));
        if (socket < 0)
            continue;
        bool ours = am__unix_is_own_user(socket);
        close(socket);
        if (ours)
            return other;
    }
    return rank;
}
