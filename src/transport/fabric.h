/* What a fabric's module, such as liballmesh_ucx.so, gives the library. Ranks still meet and prove
 * the secret over TCP; the module carries their data. It links nothing of the library's. */
#pragma once

#include <stdint.h>

#include "os/doorbell.h"
#include "transport/stream.h"

enum { AM__FABRIC_VERSION = 2, AM__FABRIC_ADDRESS_BYTES = 2048, AM__FABRIC_ERROR_BYTES = 256 };

/* One end of a new stream. */
struct am__fabric_end {
    const void *peer_address; /* valid until the fabric stops, and the same pointer for one peer */
    uint64_t tag_out, tag_in; /* random; the other end has them the other way round */
    /* The TCP connection on which the two ends met, which the new stream takes over. It ends when
     * the other end closes it or exits, and arming it wakes the same doorbell. */
    struct am__stream *tcp;
    am__doorbell *doorbell;
    void (*wake)(am__doorbell *doorbell);
};

/* The module exports one of these, as am_fabric. Any threads may use different streams at once. */
struct am__fabric {
    int version;
    /* Fills in this process's address. On failure gives NULL, and says why. */
    void *(*start)(char address[AM__FABRIC_ADDRESS_BYTES], char error[AM__FABRIC_ERROR_BYTES]);
    /* Never blocks; the other end may open sooner or later. NULL leaves `tcp` to the caller. */
    struct am__stream *(*open)(void *fabric, const struct am__fabric_end *end);
    /* After all its streams are closed. Takes a bounded time, whatever has become of the peers. */
    void (*stop)(void *fabric);
    struct am__transport (*transport)(void *fabric, const void *peer_address);
};
