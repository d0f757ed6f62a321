/* TLS 1.3 from OpenSSL. The pre-shared key authenticates both ends, so there are no certificates,
 * and an X25519 exchange on each connection gives forward secrecy. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/tls_module.h"

/* RFC 8446, section 5.5, allows one AES-GCM key about 2^24.5 full records. */
enum { RECORDS_PER_KEY = 1 << 23 };

static const char identity[] = "allmesh";

struct context {
    SSL_CTX *ssl;
    unsigned char key[AM__TLS_KEY_BYTES];
};

struct session {
    SSL *ssl;
    struct am__tls_wire *wire;
    unsigned char key[AM__TLS_KEY_BYTES];
    size_t records; /* written under the current key */
};

static BIO_METHOD *wire_method;

/* OpenSSL shuts down in `exit` if the program used it first, and the library's threads may still
 * run then. So each use lies between `enter` and `leave`, and afterwards sessions fall silent. */
static atomic_bool is_shut_down;
static atomic_int users;

static void leave(void)
{
    atomic_fetch_sub(&users, 1);
}

static bool enter(void)
{
    /* Sequentially consistent: either this sees the flag, or shut_down sees this user. */
    atomic_fetch_add(&users, 1);
    if (!atomic_load(&is_shut_down))
        return true;
    leave();
    return false;
}

/* Waits a second at most, as a signal handler may call `exit` on a thread that has entered. */
static void shut_down(void)
{
    atomic_store(&is_shut_down, true);
    for (int i = 0; i < 1000 && atomic_load(&users); i++)
        usleep(1000);
}

static void forget_users(void)
{
    atomic_store(&users, 0);
}

/* Stalls, and leaves nothing on the wire that would wake its owner again. */
static int discard_input(struct session *session)
{
    char ignored[1 << 10];
    while (session->wire->pull(session->wire, ignored, sizeof ignored))
        continue;
    return 0;
}

static const char *failure(void)
{
    if (!enter())
        return "it has been shut down";
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error(); /* the program may use OpenSSL on this thread too */
    leave();
    return reason ? reason : "out of memory";
}

static int pull(BIO *bio, char *to, size_t room, size_t *bytes)
{
    struct am__tls_wire *wire = BIO_get_data(bio);
    *bytes = wire->pull(wire, to, room);
    BIO_clear_retry_flags(bio);
    if (!*bytes)
        BIO_set_retry_read(bio);
    return *bytes > 0;
}

static int push(BIO *bio, const char *data, size_t bytes, size_t *taken)
{
    struct am__tls_wire *wire = BIO_get_data(bio);
    *taken = wire->push(wire, data, bytes) ? bytes : 0;
    return *taken > 0;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void start(void)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) || !OPENSSL_atexit(shut_down) ||
        pthread_atfork(NULL, NULL, forget_users) != 0)
        return;
    wire_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "allmesh");
    if (wire_method) {
        BIO_meth_set_read_ex(wire_method, pull);
        BIO_meth_set_write_ex(wire_method, push);
        BIO_meth_set_ctrl(wire_method, control);
    }
}

/* OpenSSL takes a pre-shared key in the form of a session to resume. */
static SSL_SESSION *shared_key(SSL *ssl)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const struct session *session = SSL_get_app_data(ssl);
    SSL_SESSION *shared = SSL_SESSION_new();
    if (shared && SSL_SESSION_set1_master_key(shared, session->key, sizeof session->key) &&
        SSL_SESSION_set_cipher(shared, SSL_CIPHER_find(ssl, aes_128_gcm_sha256)) &&
        SSL_SESSION_set_protocol_version(shared, TLS1_3_VERSION))
        return shared;
    SSL_SESSION_free(shared);
    return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *hash, const unsigned char **name, size_t *length,
                     SSL_SESSION **shared)
{
    (void)hash;
    *name = (const unsigned char *)identity;
    *length = strlen(identity);
    return (*shared = shared_key(ssl)) != NULL;
}

static int find_key(SSL *ssl, const unsigned char *name, size_t length, SSL_SESSION **shared)
{
    (void)name, (void)length;
    return (*shared = shared_key(ssl)) != NULL;
}

static void close_context(void *subject)
{
    struct context *context = subject;
    if (enter()) {
        SSL_CTX_free(context->ssl);
        leave();
    }
    OPENSSL_clear_free(context, sizeof *context);
}

static bool configure(SSL_CTX *ssl)
{
    SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
    SSL_CTX_set_psk_find_session_callback(ssl, find_key);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    return SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) && SSL_CTX_set_num_tickets(ssl, 0) &&
           SSL_CTX_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256") &&
           SSL_CTX_set1_groups_list(ssl, "X25519");
}

static void *open_context(const unsigned char key[AM__TLS_KEY_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    struct context *context = wire_method ? OPENSSL_zalloc(sizeof *context) : NULL;
    if (!context)
        return NULL;
    memcpy(context->key, key, sizeof context->key);
    bool is_ready = false;
    if (enter()) {
        context->ssl = SSL_CTX_new(TLS_method());
        is_ready = context->ssl && configure(context->ssl);
        leave();
    }
    if (is_ready)
        return context;
    close_context(context);
    return NULL;
}

static void close_session(void *subject)
{
    struct session *session = subject;
    if (enter()) {
        SSL_free(session->ssl);
        leave();
    }
    OPENSSL_clear_free(session, sizeof *session);
}

static bool prepare(struct session *session, SSL_CTX *context, bool is_caller)
{
    session->ssl = SSL_new(context);
    BIO *bio =
        session->ssl && SSL_set_app_data(session->ssl, session) ? BIO_new(wire_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, session->wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    /* Nothing is trusted, so a listener that shows a certificate in place of the key is refused. */
    SSL_set_verify(session->ssl, is_caller ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    (is_caller ? SSL_set_connect_state : SSL_set_accept_state)(session->ssl);
    return true;
}

static void *open_session(void *subject, bool is_caller, struct am__tls_wire *wire)
{
    const struct context *context = subject;
    struct session *session = OPENSSL_zalloc(sizeof *session);
    if (!session)
        return NULL;
    memcpy(session->key, context->key, sizeof session->key);
    session->wire = wire;
    if (!enter())
        return session;
    bool is_ready = prepare(session, context->ssl, is_caller);
    leave();
    if (is_ready)
        return session;
    close_session(session);
    return NULL;
}

static void keep_buffers(void *subject)
{
    if (enter()) {
        SSL_clear_mode(((struct session *)subject)->ssl, SSL_MODE_RELEASE_BUFFERS);
        leave();
    }
}

/* It has stalled if its last pull gave nothing. SSL_get_error would take the program's old errors
 * on this thread for ours. */
static int stall_or_failure(const SSL *ssl)
{
    return BIO_should_read(SSL_get_rbio(ssl)) ? 0 : -1;
}

static int continue_handshake(struct session *session)
{
    if (SSL_do_handshake(session->ssl) != 1)
        return stall_or_failure(session->ssl);
    OPENSSL_cleanse(session->key, sizeof session->key);
    return SSL_session_reused(session->ssl) ? 1 : -1;
}

static int handshake(void *session)
{
    if (!enter())
        return discard_input(session);
    int result = continue_handshake(session);
    leave();
    return result;
}

static ssize_t read_plaintext(void *subject, void *to, size_t room)
{
    SSL *ssl = ((struct session *)subject)->ssl;
    if (!enter())
        return discard_input(subject);
    size_t bytes;
    ssize_t result = SSL_read_ex(ssl, to, room, &bytes) ? (ssize_t)bytes : stall_or_failure(ssl);
    leave();
    return result;
}

static bool write_records(struct session *session, const void *data, size_t bytes)
{
    if (session->records >= RECORDS_PER_KEY) {
        if (!SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
            return false;
        session->records = 0;
    }
    session->records += 1 + bytes / AM__TLS_RECORD_BYTES;
    return SSL_write_ex(session->ssl, data, bytes, &(size_t){0});
}

static bool write_plaintext(void *session, const void *data, size_t bytes)
{
    if (!enter())
        return false;
    bool is_written = write_records(session, data, bytes);
    leave();
    return is_written;
}

__attribute__((visibility("default"))) const struct am__tls_module am_tls = {
    AM__TLS_MODULE_VERSION, failure,      open_context, close_context,  open_session,
    close_session,          keep_buffers, handshake,    read_plaintext, write_plaintext};
