#include "coll/header_bundle.h"

#include "util/fixed_tree.h"

void *am__bundle_append(struct am__bundle *bundle, int first, int ranks, size_t bytes)
{
    struct am__record *record = (struct am__record *)((char *)bundle + bundle->bytes);
    *record = (struct am__record){(uint16_t)first, (uint16_t)ranks, (uint32_t)bytes};
    memset((char *)(record + 1) + bytes, 0, -bytes % sizeof(uint64_t));
    bundle->bytes += (uint32_t)am__record_bytes(bytes);
    return record + 1;
}

static size_t partial_bytes(const struct am__inline_reduction *inlined)
{
    return inlined->count * am__partial_width(&inlined->reduction);
}

void am__bundle_append_partials(struct am__bundle *bundle, struct am__terms terms,
                                const struct am__inline_reduction *inlined)
{
    while (terms.count) {
        struct am__terms subtree = am__take_subtree(&terms, &inlined->reduction);
        void *partial = am__bundle_append(bundle, subtree.list->first, am__ranks_of(subtree),
                                          partial_bytes(inlined));
        am__reduce_subtree(&inlined->reduction, subtree, partial, inlined->count);
    }
}

const struct am__record *am__bundle_next(const struct am__bundle *bundle,
                                         const struct am__record *at)
{
    const char *next =
        at ? (const char *)at + am__record_bytes(at->bytes) : (const char *)(bundle + 1);
    return next < (const char *)bundle + bundle->bytes ? (const struct am__record *)next : NULL;
}

bool am__bundle_is_sound(const struct am__bundle *bundle, int size,
                         const struct am__inline_reduction *inlined)
{
    bool has_partials = am__carries_partials(bundle->word, inlined);
    int end = 0;
    if (bundle->bytes % sizeof(uint64_t))
        return false;
    for (const struct am__record *record = NULL; (record = am__bundle_next(bundle, record));) {
        size_t left = bundle->bytes - (size_t)((const char *)record - (const char *)bundle);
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
static int list_in_rank_order(struct am__term *terms, const struct am__bundle *const *bundles,
                              int count)
{
    const struct am__record *next[AM__MOST_TEAMMATES];
    for (int i = 0; i < count; i++)
        next[i] = am__bundle_next(bundles[i], NULL);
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
        next[lowest] = am__bundle_next(bundles[lowest], record);
    }
}

bool am__bundle_join(struct am__bundle *joined, const struct am__bundle *const *bundles, int count,
                     struct am__term *terms, const struct am__inline_reduction *inlined)
{
    uint64_t word = bundles[0]->word;
    for (int i = 1; i < count; i++)
        word = am__join_words(word, bundles[i]->word);
    am__bundle_start(joined, word);
    int listed = word == AM__MISMATCHED ? 0 : list_in_rank_order(terms, bundles, count);
    if (listed > 0 && am__carries_partials(word, inlined)) {
        am__bundle_append_partials(joined, (struct am__terms){terms, listed, false}, inlined);
        return true;
    }
    for (int i = 0; i < listed; i++) {
        size_t bytes = am__slot_bytes(terms[i].values);
        memcpy(am__bundle_append(joined, terms[i].first, terms[i].ranks, bytes), terms[i].values,
               bytes);
    }
    return listed >= 0;
}
