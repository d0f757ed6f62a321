/* An envelope is what a send and its receive tell each other: see protocol.h.
 * Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "transport/zero_copy.h"

enum am__envelope_kind {
    AM__EAGER = 1, /* a small message, whole */
    AM__RTS,       /* request to send a large one */
    AM__CTS,       /* clear to send its chunks */
    AM__FIN,       /* finished: it has been read in place */
    AM__CREDIT,    /* `count` is the cost of all eager messages that have been received */
    AM__PAYLOAD    /* of a deferred message: `count` bytes, with the send's number as `dtype` */
};

enum { AM__SHORT_MESSAGE = 32 };

struct am__envelope {
    uint32_t kind;
    int32_t tag;
    uint64_t dtype, count;
    union {
        char short_payload[AM__SHORT_MESSAGE];
        struct {
            uint64_t send_id;   /* the send's number */
            uint16_t on_device; /* in RTS and CTS: 1 if it is for a backend; 2 if captured too */
            uint16_t deferred;  /* in RTS: it is small, and lacks credit */
            uint32_t ahead; /* in RTS: chunks that follow at once. In CTS: whether they were kept */
            union {
                struct am__token token; /* in RTS: of its buffer, if that is exported */
                int64_t matched;        /* in FIN: when the reading began, for a trace; or 0 */
            };
        };
    };
    char payload[];
};

_Static_assert(sizeof(struct am__stamp) + sizeof(struct am__envelope) == AM__LINE, "one line");

static inline char *am__eager_payload(const struct am__envelope *envelope, size_t bytes)
{
    return (char *)(bytes <= AM__SHORT_MESSAGE ? envelope->short_payload : envelope->payload);
}
