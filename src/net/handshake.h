/* Three packets of fixed size, by which both ends of a connection prove the job's secret without
 * sending it. Each proof covers both ends' fresh nonces, so none can be replayed.
 *
 *     listener: challenge        caller: hello        listener: verdict
 *
 * If both ends encrypt, a TLS handshake follows the hello's first byte, and the rest goes through
 * TLS. If only one does, the verdict is a refusal.
 *
 * In every version the challenge has one size, and starts with the same magic and its own number.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "allmesh/status.h"

enum { AM__KEY_BYTES = 32, AM__NONCE_BYTES = 16, AM__PROOF_BYTES = 32 };

struct am__key {
    unsigned char bytes[AM__KEY_BYTES];
};

enum am__connection_kind { AM__TO_JOIN = 1, AM__FOR_CONTROL, AM__FOR_DATA };

/* What a caller wants. */
struct am__connect_params {
    uint8_t encrypts; /* this and `job` are the connection manager's to fill in */
    uint8_t unused;
    uint16_t kind;
    int32_t process; /* its own number */
    int32_t size;    /* to join: of the job, as it was told */
    int32_t rank;    /* for data: its own, and the channel, in a communicator */
    int32_t channel;
    uint32_t patience; /* to join: milliseconds until its deadline */
    uint64_t communicator;
    uint64_t job; /* 0 to join */
};

struct am__challenge {
    char magic[8];
    uint64_t version, identity;
    unsigned char nonce[AM__NONCE_BYTES - 1];
    uint8_t encrypts;
};

struct am__hello {
    struct am__connect_params params;
    unsigned char nonce[AM__NONCE_BYTES];
    unsigned char proof[AM__PROOF_BYTES];
};

enum { AM__NOT_YET = -1, AM__WRONG_SECRET = -2 };

struct am__verdict {
    int32_t status; /* an am_status, or one of the two above */
    char refusal[220];
    unsigned char proof[AM__PROOF_BYTES];
};

/* A proof covers all that lies before it here. */
struct am__handshake {
    struct am__challenge challenge;
    struct am__hello hello;
    struct am__verdict verdict;
};

/* Slow on purpose for a short secret. */
am_status am__make_key(const char *secret, struct am__key *key);
struct am__key am__key_for_tls(const struct am__key *key);

void am__write_challenge(struct am__handshake *handshake, uint64_t identity, bool encrypts);
void am__write_hello(struct am__handshake *handshake, const struct am__key *key,
                     const struct am__connect_params *params);
/* A refusal is this thread's error. A caller with the wrong secret is given no proof. */
void am__write_verdict(struct am__handshake *handshake, const struct am__key *key, int status);

/* AM_ERR_FORMAT: it is not allmesh, or not that process. AM_ERR_MISMATCH: another version. */
am_status am__check_challenge(const struct am__handshake *handshake, uint64_t identity);
bool am__check_hello(const struct am__handshake *handshake, const struct am__key *key);
/* The verdict's status, with the refusal as this thread's error. */
int am__check_verdict(const struct am__handshake *handshake, const struct am__key *key);
