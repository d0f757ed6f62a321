#include "net/handshake.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "transport/control_block.h"

_Static_assert(AM__KEY_BYTES == crypto_auth_KEYBYTES && AM__PROOF_BYTES == crypto_auth_BYTES, "");

/* Whoever sees a proof can test guesses at the secret. So the key of one that is short enough to
 * have been thought up comes from Argon2id, which makes each guess dear. */
enum { SHORT_SECRET = 32, STRETCH_PASSES = 2, STRETCH_BYTES = 16 << 20 };

static const char magic[8] = "allmesh";

am_status am__make_key(const char *secret, struct am__key *key)
{
    static const unsigned char salt[crypto_pwhash_SALTBYTES] = "allmesh secret";
    size_t length = strlen(secret);
    if (sodium_init() < 0)
        return am__fail(AM_ERR_SYSTEM, "libsodium cannot start");
    if (!length || length >= SHORT_SECRET)
        crypto_generichash(key->bytes, sizeof key->bytes, (const unsigned char *)secret, length,
                           NULL, 0);
    else if (crypto_pwhash(key->bytes, sizeof key->bytes, secret, length, salt, STRETCH_PASSES,
                           STRETCH_BYTES, crypto_pwhash_ALG_ARGON2ID13) != 0)
        return am__fail_memory();
    return AM_OK;
}

struct am__key am__key_for_tls(const struct am__key *key)
{
    struct am__key derived;
    crypto_kdf_derive_from_key(derived.bytes, sizeof derived.bytes, 1, "tls psk", key->bytes);
    return derived;
}

void am__write_challenge(struct am__handshake *handshake, uint64_t identity, bool encrypts)
{
    struct am__challenge *challenge = &handshake->challenge;
    memcpy(challenge->magic, magic, sizeof magic);
    challenge->version = AM__WIRE_VERSION;
    challenge->identity = identity;
    challenge->encrypts = encrypts;
    randombytes_buf(challenge->nonce, sizeof challenge->nonce);
}

void am__write_hello(struct am__handshake *handshake, const struct am__key *key,
                     const struct am__connect_params *params)
{
    handshake->hello.params = *params;
    randombytes_buf(handshake->hello.nonce, sizeof handshake->hello.nonce);
    crypto_auth(handshake->hello.proof, (unsigned char *)handshake,
                offsetof(struct am__handshake, hello.proof), key->bytes);
}

void am__write_verdict(struct am__handshake *handshake, const struct am__key *key, int status)
{
    struct am__verdict *verdict = &handshake->verdict;
    *verdict = (struct am__verdict){.status = status};
    if (status > AM_OK)
        snprintf(verdict->refusal, sizeof verdict->refusal, "%s", am__last_error());
    if (status != AM__WRONG_SECRET)
        crypto_auth(verdict->proof, (unsigned char *)handshake,
                    offsetof(struct am__handshake, verdict.proof), key->bytes);
}

am_status am__check_challenge(const struct am__handshake *handshake, uint64_t identity)
{
    const struct am__challenge *challenge = &handshake->challenge;
    if (memcmp(challenge->magic, magic, sizeof magic) != 0 ||
        (identity && challenge->identity != identity))
        return am__fail(AM_ERR_FORMAT, "another program answers there");
    if (challenge->version != AM__WIRE_VERSION)
        return am__fail(AM_ERR_MISMATCH,
                        "versions differ: it speaks wire version %" PRIu64 ", this rank %d",
                        challenge->version, AM__WIRE_VERSION);
    return AM_OK;
}

bool am__check_hello(const struct am__handshake *handshake, const struct am__key *key)
{
    return crypto_auth_verify(handshake->hello.proof, (const unsigned char *)handshake,
                              offsetof(struct am__handshake, hello.proof), key->bytes) == 0;
}

int am__check_verdict(const struct am__handshake *handshake, const struct am__key *key)
{
    const struct am__verdict *verdict = &handshake->verdict;
    if (crypto_auth_verify(verdict->proof, (const unsigned char *)handshake,
                           offsetof(struct am__handshake, verdict.proof), key->bytes) != 0)
        return am__fail(AM_ERR_MISMATCH, "it has another secret (ALLMESH_SECRET)");
    return am__fail(verdict->status, "%.*s", (int)sizeof verdict->refusal, verdict->refusal);
}
