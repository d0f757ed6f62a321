/* What sends and receives tell each other. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "transport/link.h"

enum am__envelope_kind {
    AM__EAGER = 1, /* a small message, whole */
    AM__RTS,       /* a large one, which waits for its receive */
    AM__CTS,       /* the reply: stream it */
    AM__FIN        /* the reply: it has been read where it lies */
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
            uint64_t token;     /* of its buffer, if that is lent; in AM__FIN, a time or 0 */
            uint64_t on_device; /* offered to the devices' back end, or accepted for it */
        };
    };
    char payload[];
};

_Static_assert(sizeof(struct am__stamp) + sizeof(struct am__envelope) == AM__LINE, "one line");

static inline char *am__eager_payload(const struct am__envelope *envelope, size_t bytes)
{
    return (char *)(bytes <= AM__SHORT_MESSAGE ? envelope->short_payload : envelope->payload);
}
