/* What each rank sends in the three all-gathers of a multi-host bootstrap. Any change here needs a
 * new AM__WIRE_VERSION; the first message keeps its size and its first field in every version. */
#pragma once

#include "bootstrap/settings.h"
#include "os/address.h"
#include "transport/fabric.h"
#include "transport/remote.h"

struct am__message_header {
    int32_t version;
    AM__OUTCOME(216) outcome; /* of the sender's steps so far */
};

struct am__rank_info {
    struct am__message_header header;
    union {
        struct {
            int32_t rank, size, pid;
            uint32_t links;
            uint64_t identity;
            struct am__tuning_params params;
            uint64_t boot_id; /* tells the ranks that compete for the same CPUs */
            struct am__cpus cpus;
            struct am__domain domain;
            char host_name[AM__HOST_NAME_BYTES];
            bool has_secret, encrypts;
            uint64_t fresh_secret[4]; /* only through the program's own all-gather */
        };
        char reserved[640 - sizeof(struct am__message_header)];
    };
};
_Static_assert(sizeof(struct am__rank_info) == 640, "the same in every version");

struct am__host_info {
    struct am__message_header header;
    int32_t first_neighbour; /* the lowest rank whose beacon this one can reach */
};

struct am__address_info {
    struct am__message_header header;
    struct am__addresses addresses;
    char fabric[AM__FABRIC_ADDRESS_BYTES]; /* left off without a fabric */
};
