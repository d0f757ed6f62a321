/* What ranks tell each other while joining, in rounds of an all-gather. Any change here needs a new
 * AM__WIRE_VERSION; the first card keeps its size and its first field in every version. */
#pragma once

#include "bootstrap/settings.h"
#include "os/address.h"
#include "transport/fabric.h"
#include "transport/remote.h"

/* Each card starts with how its rank has fared. */
struct am__outcome {
    int32_t version, status;
    char complaint[216];
};

struct am__introduction {
    struct am__outcome outcome;
    union {
        struct {
            int32_t rank, size, pid;
            uint32_t links;
            uint64_t identity;
            struct am__tuning_params params;
            uint64_t kernel; /* tells the ranks that compete for the same CPUs */
            struct am__cpus cpus;
            char host_name[AM__HOST_NAME_BYTES];
            bool has_secret;
            uint64_t secret_tag;      /* a hash of the secret, salted with `identity` */
            uint64_t fresh_secret[4]; /* only through the program's own all-gather */
        };
        char reserved[512 - sizeof(struct am__outcome) + 128];
    };
};

struct am__whereabouts {
    struct am__outcome outcome;
    int32_t first_neighbour; /* the lowest rank whose abstract socket this one can reach */
};

struct am__directions {
    struct am__outcome outcome;
    struct am__addresses addresses;
    char fabric[AM__FABRIC_ADDRESS_BYTES]; /* left off without a fabric */
};

/* `identity` is already set, and `card` otherwise zero. */
void am__introduce(struct am__introduction *card, const struct am__bootstrap_config *config);
am_status am__check_introductions(const struct am__introduction *cards,
                                  const struct am__bootstrap_config *config);

/* Whether the ranks under this one's kernel outnumber their CPUs. */
bool am__is_oversubscribed(const struct am__introduction *cards,
                           const struct am__bootstrap_config *config);

/* A rank holds a socket of this name while it joins; the result is its descriptor. */
int am__open_beacon(uint64_t identity);
bool am__beacon_is_closed(uint64_t identity);
int am__first_neighbour(const struct am__introduction *cards, int rank);
