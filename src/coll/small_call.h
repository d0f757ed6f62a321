/* A small call is a valid collective on dense host memory, in equal pieces, that can travel inline.
 * On a flat communicator these functions run it with no layouts and no algorithm. They post a
 * header that the engine could have, so ranks may mix the two, and the engine can take over. Each
 * is meant to be inlined where the kind is a constant. */
#pragma once

#include "coll/header.h"
#include "reduce/reduce.h"
#include "task/kinds.h"

struct am__small_call {
    am_kind kind;
    am_op op; /* 0 where the kind has no use for it, and so is root */
    int root;
    am_dtype dtype;
    const char *in; /* NULL where this rank has none, and so is out */
    char *out;
    size_t count, bytes; /* of one rank's piece; or of all, if the kind has no pieces */
    size_t length;       /* of a piece, along the call's dimension */
    uint64_t signature;
};

#define AM__EACH_SMALL_KIND(X) \
    X(AM_ALL_REDUCE)           \
    X(AM_REDUCE)               \
    X(AM_ALL_GATHER)           \
    X(AM_GATHER) X(AM_REDUCE_SCATTER) X(AM_SCATTER) X(AM_ALL_TO_ALL) X(AM_BROADCAST) X(AM_BARRIER)

/* Whether two buffers are apart, or the smaller is at `offset` in the larger. */
static inline bool am__are_disjoint_or_in_place(const void *smaller, size_t smaller_bytes,
                                                const void *larger, size_t larger_bytes,
                                                size_t offset)
{
    uintptr_t distance = (uintptr_t)smaller - (uintptr_t)larger;
    return distance == offset || (distance >= larger_bytes && -distance >= smaller_bytes);
}

AM__ALWAYS_INLINE bool am__has_sound_buffers(struct am__small_call *call,
                                             const struct am__link *link)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    size_t piece = call->bytes, whole = piece * (size_t)link->size;
    size_t own = piece * (size_t)link->rank;
    if (link->rank != call->root && traits->from_root) {
        call->in = NULL;
        return call->out;
    }
    if (link->rank != call->root && traits->to_root) {
        call->out = NULL;
        return call->in;
    }
    if (!call->in || !call->out)
        return false;
    if (traits->scatters && traits->gathers)
        return am__are_disjoint_or_in_place(call->in, whole, call->out, whole, 0);
    if (traits->scatters)
        return am__are_disjoint_or_in_place(call->out, piece, call->in, whole, own);
    return traits->gathers ? am__are_disjoint_or_in_place(call->in, piece, call->out, whole, own)
                           : am__are_disjoint_or_in_place(call->in, piece, call->out, piece, 0);
}

/* Checks the fields up to `count`, and sets `bytes`. False leaves the call, and the wording of any
 * error, to the engine. */
AM__ALWAYS_INLINE bool am__check_small(struct am__small_call *call, const struct am__link *link)
{
    if (call->kind == AM_BARRIER)
        return true;
    size_t width = am__width(call->dtype);
    bool is_plain = am__traits_of(call->kind)->reduces
                        ? am__can_reduce(call->dtype, call->op) && call->op != AM_SCALED_SUM
                        : width && (am__is_numeric(call->dtype) || call->dtype == AM_OPAQUE(width));
    call->bytes = call->count * width;
    return is_plain && call->count <= AM__LARGEST_INLINE && call->bytes <= AM__LARGEST_INLINE &&
           (unsigned)call->root < (unsigned)link->size && am__has_sound_buffers(call, link);
}

AM__ALWAYS_INLINE size_t am__small_input(const struct am__small_call *call,
                                         const struct am__link *link)
{
    return call->bytes * (am__traits_of(call->kind)->scatters ? (size_t)link->size : 1);
}

AM__ALWAYS_INLINE bool am__fits_flat_header(const struct am__small_call *call,
                                            const struct am__link *link)
{
    return am__small_input(call, link) <= link->tuning.inline_bytes;
}

/* In a gather and a scatter, lengths are compared in the headers and not in the signature. */
AM__ALWAYS_INLINE bool am__tells_length(am_kind kind)
{
    return kind == AM_GATHER || kind == AM_SCATTER;
}

/* `shape` is that of a piece. */
AM__ALWAYS_INLINE uint64_t am__sign_small(const struct am__small_call *call, int ranks, int dim,
                                          int ndim, const size_t *shape)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool has_pieces = traits->scatters || traits->gathers;
    size_t signed_length = am__tells_length(call->kind) ? 0 : call->length * (size_t)ranks;
    uint64_t hash = am__sign(call->kind, call->op, call->root, dim, 0, ndim, false, call->dtype);
    for (int d = 0; d < ndim; d++)
        hash = am__fold(hash, has_pieces && d == dim ? signed_length : shape[d]);
    return am__signature_of(hash);
}

/* Copies the input to the header, but for the part that no other rank reads. */
AM__ALWAYS_INLINE void am__copy_for_peers(const struct am__small_call *call,
                                          const struct am__link *link, char *payload, size_t bytes)
{
    size_t own = call->bytes * (size_t)link->rank, after = own + call->bytes;
    if (!am__traits_of(call->kind)->scatters || call->bytes < AM__LINE) {
        memcpy(payload, call->in, bytes);
        return;
    }
    if (own)
        memcpy(payload, call->in, own);
    if (after < bytes)
        memcpy(payload + after, call->in + after, bytes - after);
}

AM__ALWAYS_INLINE void am__post_small(const struct am__small_call *call, struct am__link *link)
{
    bool sends = call->in && !(am__traits_of(call->kind)->to_root && link->rank == call->root);
    bool tells_length = am__tells_length(call->kind);
    size_t bytes = sends ? am__small_input(call, link) : 0;
    struct am__header *header = am__reserve(link, AM__HEADERS, AM__EVERYONE);
    unsigned flags =
        AM__INLINED | AM__READABLE | (am__is_short(bytes, tells_length) ? AM__SHORT : 0);
    char *payload = am__payload_of(header, flags, tells_length, link->size);
    if (bytes)
        am__copy_for_peers(call, link, payload, bytes);
    if (tells_length)
        header->own.length = call->length;
    header->word = call->signature | flags;
    am__publish(link, AM__HEADERS, AM__EVERYONE, (size_t)(payload - (char *)header) + bytes);
}

/* Where this rank's part lies in a peer's header. NULL if the peer has made another call, or one
 * with unequal pieces. */
AM__ALWAYS_INLINE const char *am__small_part(const struct am__small_call *call,
                                             const struct am__link *link,
                                             const struct am__header *header)
{
    const uint64_t compared = ~(uint64_t)AM__FLAGS | AM__INLINED | AM__TABLED;
    bool tells_length = am__tells_length(call->kind);
    uint64_t word = header->word;
    if (AM__UNLIKELY((word & compared) != (call->signature | AM__INLINED) ||
                     (tells_length && header->own.length != call->length)))
        return NULL;
    return am__payload_of(header, word & AM__SHORT, tells_length, link->size) +
           (am__traits_of(call->kind)->scatters ? call->bytes * (size_t)link->rank : 0);
}

AM__ALWAYS_INLINE bool am__small_reads(const struct am__small_call *call, int peer)
{
    return call->out && (!am__traits_of(call->kind)->from_root || peer == call->root);
}

/* `parts` has each peer's, by rank. */
AM__ALWAYS_INLINE void am__write_small_result(const struct am__small_call *call,
                                              const struct am__link *link, const void **parts)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    if (!call->out)
        return;
    if (call->in)
        parts[link->rank] = call->in + (traits->scatters ? call->bytes * (size_t)link->rank : 0);
    if (traits->reduces) {
        am__reduce(&(struct am__reduction){call->dtype, call->op, link->size, .factors = NULL},
                   parts, call->out, call->count);
    } else if (traits->gathers) {
        char *place = call->out;
        for (int rank = 0; rank < link->size; rank++, place += call->bytes)
            if (parts[rank] != place)
                memcpy(place, parts[rank], call->bytes);
    } else if (parts[call->root] != call->out) {
        memcpy(call->out, parts[call->root], call->bytes);
    }
}

/* After the result is written. Two ranks that read all of each other's headers need not, as they
 * swap their slots. */
AM__ALWAYS_INLINE void am__dirty_small_parts(const struct am__small_call *call,
                                             struct am__link *link, const void **parts)
{
    enum { WORTH_DIRTYING = 256 };
    const struct am__traits *traits = am__traits_of(call->kind);
    bool reads_alone =
        traits->scatters || traits->to_root || (traits->from_root && link->size == 2);
    if (!reads_alone || call->bytes < WORTH_DIRTYING || !am__may_dirty(link))
        return;
    AM__EACH_PEER (peer, link)
        if (am__small_reads(call, peer))
            am__dirty_if_cheap(link, parts[peer], call->bytes);
}

AM__ALWAYS_INLINE am_stats am__small_stats(const struct am__small_call *call,
                                           const struct am__link *link, uint64_t number)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    size_t all = call->bytes * (size_t)(link->size - 1);
    bool is_root = link->rank == call->root;
    return (am_stats){
        .name = traits->name,
        .algorithm = "one-shot",
        .link = "memory",
        .number = number,
        .participants = link->size,
        .peer = -1,
        .steps = 1,
        .bytes_sent = !call->in          ? 0
                      : !traits->to_root ? all
                      : is_root          ? 0
                                         : call->bytes,
        .bytes_received = !call->out           ? 0
                          : !traits->from_root ? all
                          : is_root            ? 0
                                               : call->bytes,
    };
}
