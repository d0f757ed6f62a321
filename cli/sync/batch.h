/* A batch: the next few thousand pieces of the manifest, which ranks compare and then move
 * together. A piece is one chunk of a file. A folder or an empty file is one piece of no bytes. */
#pragma once

#include <xxhash.h>

#include "sync/manifest.h"

enum { BATCH_PIECES = 4096 };

struct piece {
    const struct entry *entry;
    am_range bytes;
};

/* Of a batch's pieces, by their index. */
struct piece_set {
    uint64_t words[BATCH_PIECES / 64];
};

/* What rank 0 tells of a batch. Only the digests of the pieces in the batch travel. */
struct source_digests {
    struct piece_set holes;
    XXH128_hash_t digests[BATCH_PIECES];
};

struct batch {
    struct piece pieces[BATCH_PIECES];
    size_t count;
    struct piece_set held, absent; /* on this rank: pieces that may be right, and that cannot be */
    struct piece_set lacked;       /* by this rank: absent, or held but different */
    struct piece_set compared, any_lacked; /* held, and lacked, by any rank */
    struct source_digests source;
};

static inline bool has_piece(const struct piece_set *set, size_t index)
{
    return set->words[index / 64] >> index % 64 & 1;
}

static inline void add_piece(struct piece_set *set, size_t index)
{
    set->words[index / 64] |= UINT64_C(1) << index % 64;
}

static inline bool ends_entry(const struct piece *piece)
{
    return !piece->bytes.length ||
           piece->bytes.start + piece->bytes.length == piece->entry->stamp.size;
}

/* Whether a piece travels: a hole does not. */
static inline bool is_sent(const struct batch *batch, size_t index)
{
    return has_piece(&batch->any_lacked, index) && !has_piece(&batch->source.holes, index);
}

/* Replaces a batch by the next, or one with a count of 0 by the first. False at the end. */
bool batch_next(struct batch *batch, const struct manifest *manifest);
