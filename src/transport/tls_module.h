/* The interface of the TLS module, which is loaded at run time so that only jobs that encrypt need
 * OpenSSL. It speaks TLS 1.3 with a pre-shared key, and leaves all system calls to the library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    AM__TLS_MODULE_VERSION = 1,
    AM__TLS_KEY_BYTES = 32,
    AM__TLS_RECORD_BYTES = 16 << 10 /* of plaintext, at most */
};

/* Where a session's ciphertext comes from and goes. */
struct am__tls_wire {
    size_t (*pull)(struct am__tls_wire *wire, void *to, size_t room); /* 0: no more for now */
    bool (*push)(struct am__tls_wire *wire, const void *data, size_t bytes);
};

/* One thread at a time uses a session. After NULL, false or -1, `failure` tells that thread why. */
struct am__tls_module {
    uint32_t version;
    const char *(*failure)(void);

    void *(*open_context)(const unsigned char key[AM__TLS_KEY_BYTES]);
    void (*close_context)(void *context); /* its sessions may outlive it */

    void *(*open)(void *context, bool is_caller, struct am__tls_wire *wire);
    void (*close)(void *session);
    /* A session frees its buffers whenever they are empty, until this is called. */
    void (*keep_buffers)(void *session);

    /* Both give 0 if the wire must bring more first. The first gives 1 once it is done. */
    int (*handshake)(void *session);
    ssize_t (*read)(void *session, void *to, size_t room);
    bool (*write)(void *session, const void *data, size_t bytes);
};
