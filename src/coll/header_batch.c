#include "coll/header_batch.h"

#include "util/fixed_tree.h"

void *am__batch_append(struct am__batch *batch, int first, int ranks, size_t bytes)
{
    struct am__record *record = (struct am__record *)((char *)batch + batch->bytes);
    *record = (struct am__record){(uint16_t)first, (uint16_t)ranks, (uint32_t)bytes};
    memset((char *)(record + 1) + bytes, 0, -bytes % sizeof(uint64_t));
    batch->bytes += (uint32_t)am__record_bytes(bytes);
    return record + 1;
}

static size_t partial_bytes(const struct am__inline_reduction *inlined)
{
    return inlined->count * am__partial_width(&inlined->reduction);
}

void am__batch_append_partials(struct am__batch *batch, struct am__terms terms,
                               const struct am__inline_reduction *inlined)
{
    while (terms.count) {
        struct am__terms subtree = am__take_subtree(&terms, &inlined->reduction);
        void *partial = am__batch_append(batch, subtree.list->first, am__ranks_of(subtree),
                                         partial_bytes(inlined));
        am__reduce_subtree(&inlined->reduction, subtree, partial, inlined->count);
    }
}

const struct am__record *am__batch_next(const struct am__batch *batch, const struct am__record *at)
{
    const char *next =
        at ? (const char *)at + am__record_bytes(at->bytes) : (const char *)(batch + 1);
    return next < (const char *)batch + batch->bytes ? (const struct am__record *)next : NULL;
}

bool am__batch_is_sound(const struct am__batch *batch, int size,
                        const struct am__inline_reduction *inlined)
{
    bool has_partials = am__carries_partials(batch->word, inlined);
    int end = 0;
    if (batch->bytes % sizeof(uint64_t))
        return false;
    for (const struct am__record *record = NULL; (record = am__batch_next(batch, record));) {
        size_t left = batch->bytes - (size_t)((const char *)record - (const char *)batch);
        if (record->first < end || !record->ranks || am__record_bytes(record->bytes) > left)
            return false;
        end = record->first + record->ranks;
        if (end > size || am__largest_subtree(record->first, end, size) != record->ranks ||
            (has_partials ? record->bytes != partial_bytes(inlined)
                          : record->ranks > 1 || record->bytes < sizeof(uint64_t)))
            return false;
    }
    return true;
}

/* Returns the number of records, or -1 if two overlap. */
static int list_in_rank_order(struct am__term *terms, const struct am__batch *const *batches,
                              int count)
{
    const struct am__record *next[AM__MOST_TEAMMATES];
    for (int i = 0; i < count; i++)
        next[i] = am__batch_next(batches[i], NULL);
    for (int listed = 0, end = 0;; listed++) {
        int lowest = -1;
        for (int i = 0; i < count; i++)
            if (next[i] && (lowest < 0 || next[i]->first < next[lowest]->first))
                lowest = i;
        if (lowest < 0)
            return listed;
        const struct am__record *record = next[lowest];
        if (record->first < end)
            return -1;
        end = record->first + record->ranks;
        terms[listed] =
            (struct am__term){record->first, record->ranks, (const char *)(record + 1), 1};
        next[lowest] = am__batch_next(batches[lowest], record);
    }
}

bool am__batch_join(struct am__batch *joined, const struct am__batch *const *batches, int count,
                    struct am__term *terms, const struct am__inline_reduction *inlined)
{
    uint64_t word = batches[0]->word;
    for (int i = 1; i < count; i++)
        word = am__join_words(word, batches[i]->word);
    am__batch_start(joined, word);
    int listed = word == AM__MISMATCHED ? 0 : list_in_rank_order(terms, batches, count);
    if (listed > 0 && am__carries_partials(word, inlined)) {
        am__batch_append_partials(joined, (struct am__terms){terms, listed, false}, inlined);
        return true;
    }
    for (int i = 0; i < listed; i++) {
        size_t bytes = am__slot_bytes(terms[i].values);
        memcpy(am__batch_append(joined, terms[i].first, terms[i].ranks, bytes), terms[i].values,
               bytes);
    }
    return listed >= 0;
}
