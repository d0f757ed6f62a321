/* The header that every rank posts at the start of every collective. It has a signature of what
 * ranks must agree on, flags from which all select one algorithm, and a small input itself.
 * Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "allmesh/call.h"
#include "transport/zero_copy.h"
#include "util/hash.h"

/* Flags that no call has together may share a bit. */
enum am__flag {
    AM__INLINED = 1,      /* the input is in this header, or there is none */
    AM__SHORT = 2,        /* and it lies in the first cache line: see am__payload_of */
    AM__READABLE = 4,     /* the input is inline, or exported for zero copy */
    AM__OUT_EXPORTED = 8, /* the output is exported too */
    AM__CONTIGUOUS = 8,   /* of a device op: see am__has_contiguous_parts */
    AM__STAYS = 16, /* other hosts need no more of this header than its word and its partial */
    AM__SHORT_PARTS = 32, /* of an all-to-all: teams can gather all that this rank sends */
    AM__NEAR_PEERS = 32,  /* of a long all-reduce: its connections have short round trips */
    AM__HAS_ROOM = 64,    /* in an exchange that follows the counts: its output is long enough */
    AM__TABLED = 128,     /* it has a table of shares. A root without one has equal shares */
    AM__FLAGS = 0xFF
};

enum { AM__SHORT_BYTES = 48 };

/* What may differ between ranks. Lengths are in blocks, along the call's dimension. */
struct am__rank_args {
    uint64_t length; /* of its piece; or its run of parts; or in an exchange, 0 or a hash */
    double factor;
    struct am__token in;
    union {
        struct am__token out; /* of an all-reduce */
        uint64_t capacity;    /* of a ragged output */
    };
};

struct am__header {
    uint64_t word; /* the signature, with flags for its lowest byte */
    union {
        char short_payload[AM__SHORT_BYTES];
        struct am__rank_args own;
    };
    /* If only this rank knows its shares, where each ends. After that, an inline input. */
    uint64_t ends[];
};

_Static_assert(sizeof(struct am__stamp) + sizeof(struct am__header) == AM__LINE, "one line");

/* All invalid calls share a signature, which in practice no valid one has. */
#define AM__INVALID_CALL UINT64_C(0)
/* Likewise for exchanges that follow a call's first, and for ranks that are known to disagree. */
#define AM__LATER_EXCHANGE (UINT64_C(1) << 8)
#define AM__MISMATCHED (UINT64_C(2) << 8)

/* A signature is this, folded with each length of the agreed shape, and cleared of its flags. */
static inline uint64_t am__sign(am_kind kind, am_op op, int root, int dim, int concat_dim, int ndim,
                                bool ragged, am_dtype dtype)
{
    uint64_t scalars = (uint64_t)kind | (uint64_t)op << 8 | (uint64_t)dim << 16 |
                       (uint64_t)concat_dim << 20 | (uint64_t)ndim << 24 | (uint64_t)ragged << 28 |
                       (uint64_t)root << 32;
    return am__fold(am__fold(0, scalars), dtype);
}

static inline uint64_t am__signature_of(uint64_t hash)
{
    return hash & ~(uint64_t)AM__FLAGS;
}

static inline uint64_t am__fold_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = am__fold(hash, (uint64_t)*text);
    return hash;
}

/* For a call that has more to agree on: its variant (args.h), folded with its purpose. */
static inline uint64_t am__sign_variant(uint64_t signature, uint64_t variant)
{
    return am__signature_of(am__fold(signature, variant));
}

static inline size_t am__table_bytes(int ranks)
{
    return am__round_up((size_t)ranks * sizeof(uint64_t), AM__LINE);
}

static inline bool am__has_table(uint64_t flags)
{
    return (flags & (AM__TABLED | AM__SHORT)) == AM__TABLED;
}

static inline bool am__is_short(size_t bytes, bool tells_length)
{
    return bytes + (tells_length ? sizeof(uint64_t) : 0) <= AM__SHORT_BYTES;
}

/* A short input takes the place of am__rank_args, but for the length if the header tells one. */
static inline char *am__payload_of(const struct am__header *header, uint64_t flags,
                                   bool tells_length, int ranks)
{
    if (flags & AM__SHORT)
        return (char *)header->short_payload + (tells_length ? sizeof header->own.length : 0);
    return (char *)header->ends + (flags & AM__TABLED ? am__table_bytes(ranks) : 0);
}

/* Of a header with no length and no table. */
static inline char *am__inline_payload(const struct am__header *header, bool is_short)
{
    return am__payload_of(header, is_short ? AM__SHORT : 0, false, 0);
}

/* The share of a rank, from a table. */
static inline am_range am__tabled_share(const struct am__header *header, int rank)
{
    size_t start = rank ? header->ends[rank - 1] : 0;
    return (am_range){start, header->ends[rank] - start};
}
