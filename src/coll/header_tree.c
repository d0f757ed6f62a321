#include "coll/header_tree.h"

#include <stdlib.h>

#include "coll/header_doubling.h"

enum phase { GATHERING, CROSSING, AWAITING, SENDING, RECEIVING, COMPLETE };

struct am__header_tree {
    struct am__link *link;
    int levels;      /* within its host */
    int led;         /* the highest of them at which this rank leads */
    int host_leader; /* a rank */
    struct am__term *terms;
    struct am__bundle
        *summaries[2]; /* of the level below and the level at hand, if it leads more */
    struct am__header_doubling doubling;

    uint64_t number; /* of the exchange at hand, as the rings count */
    struct am__inline_reduction inlined;
    bool within_host;
    enum phase phase;
    int level, arrived; /* while gathering: that many children have come */
    const struct am__bundle *whole;
    uint32_t local_flags;
    struct am__chunk_transfer multicast; /* of a whole that is too long for a summary's slot */
};

/* A rank that is alone on its host joins only its own header, at level 0. */
static int lowest_level(const struct am__header_tree *tree)
{
    return tree->levels ? 1 : 0;
}

struct am__header_tree *am__header_tree_create(struct am__link *link)
{
    const struct am__teams *teams = link->teams;
    struct am__header_tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        return NULL;
    tree->link = link;
    tree->host_leader = teams->at[teams->host_level][teams->own_host].leader;
    tree->levels = link->desc.local_size > 1 ? teams->host_level : 0;
    while (tree->led < tree->levels && teams->own[tree->led + 1].own_child == 0)
        tree->led++;
    /* Only its leader waits for a rank's header, and summaries wake whom they must one by one. */
    int leader = tree->levels ? am__leader_of_child(teams, 1, 0) : link->rank;
    link->wakes[AM__HEADERS] = (struct am__rank_range){leader, leader + 1};
    link->wakes[AM__SUMMARIES] = (struct am__rank_range){0, 0};
    am__doubling_init(&tree->doubling, link);
    bool is_complete = true;
    if (tree->led >= lowest_level(tree))
        is_complete = (tree->terms = malloc((size_t)link->size * sizeof *tree->terms));
    for (int i = 0; i < 2 && tree->led > 1; i++)
        is_complete &=
            (tree->summaries[i] = malloc(link->tuning.slot_bytes[AM__SUMMARIES])) != NULL;
    if (is_complete)
        return tree;
    am__header_tree_destroy(tree);
    return NULL;
}

void am__header_tree_destroy(struct am__header_tree *tree)
{
    if (!tree)
        return;
    am__doubling_release(&tree->doubling);
    free(tree->summaries[0]);
    free(tree->summaries[1]);
    free(tree->terms);
    free(tree);
}

void am__header_tree_start(struct am__header_tree *tree, const struct am__inline_reduction *inlined,
                           bool within_host)
{
    const struct am__link *link = tree->link;
    tree->number = link->posted[AM__HEADERS] - 1;
    tree->inlined = inlined ? *inlined : (struct am__inline_reduction){0};
    tree->within_host = within_host || !link->remote;
    tree->level = lowest_level(tree);
    tree->arrived = 1;
    tree->phase = tree->led >= tree->level ? GATHERING : AWAITING;
}

static int children_at(const struct am__teams *teams, int level)
{
    return level ? teams->own[level].children : 1;
}

static int child_leader(const struct am__link *link, int level, int child)
{
    return level ? am__leader_of_child(link->teams, level, child) : link->rank;
}

static const void *posted_by(const struct am__header_tree *tree, int rank)
{
    return am__slot_at(tree->link, tree->level > 1 ? AM__SUMMARIES : AM__HEADERS, rank,
                       tree->number);
}

static void join_headers(struct am__header_tree *tree, struct am__bundle *bundle)
{
    const struct am__link *link = tree->link;
    int count = children_at(link->teams, tree->level);
    uint64_t word = ((const struct am__header *)posted_by(tree, link->rank))->word;
    for (int i = 0; i < count; i++) {
        int rank = tree->level ? link->teams->own[1].subtrees[i].first : link->rank;
        const struct am__header *header = posted_by(tree, rank);
        bool is_short = header->word & AM__SHORT;
        word = am__join_words(word, header->word);
        tree->terms[i] = (struct am__term){rank, 1, am__inline_payload(header, is_short),
                                           is_short ? 1 : header->own.factor};
    }
    am__bundle_start(bundle, word);
    if (am__carries_partials(word, &tree->inlined))
        am__bundle_append_partials(bundle, (struct am__terms){tree->terms, count, true},
                                   &tree->inlined);
}

static void join_summaries(struct am__header_tree *tree, struct am__bundle *bundle)
{
    const struct am__bundle *bundles[AM__MOST_TEAMMATES] = {tree->summaries[(tree->level - 1) % 2]};
    int count = children_at(tree->link->teams, tree->level);
    for (int child = 1; child < count; child++)
        bundles[child] = posted_by(tree, child_leader(tree->link, tree->level, child));
    am__bundle_join(bundle, bundles, count, tree->terms, &tree->inlined);
}

static bool needs_travel(const struct am__header *header)
{
    return !(header->word & AM__STAYS);
}

/* Adds the headers that other hosts need to this host's bundle, which then has no partials. */
static bool add_headers(struct am__header_tree *tree)
{
    struct am__link *link = tree->link;
    uint64_t word = tree->doubling.held.bundle->word;
    size_t room = sizeof(struct am__bundle);
    if (word & AM__STAYS || word == AM__MISMATCHED)
        return true;
    for (int i = 0; i < link->desc.local_size; i++)
        room += am__record_bytes(
            am__slot_bytes(am__slot_at(link, AM__HEADERS, link->locals[i], tree->number)));
    if (!am__make_room(link, &tree->doubling.held, room))
        return false;
    struct am__bundle *bundle = tree->doubling.held.bundle;
    am__bundle_start(bundle, word);
    for (int i = 0; i < link->desc.local_size; i++) {
        const struct am__header *header =
            am__slot_at(link, AM__HEADERS, link->locals[i], tree->number);
        size_t bytes = am__slot_bytes(header);
        if (needs_travel(header))
            memcpy(am__bundle_append(bundle, link->locals[i], 1, bytes), header, bytes);
    }
    return true;
}

static bool crosses_hosts(const struct am__header_tree *tree)
{
    return !tree->within_host && tree->link->rank == tree->host_leader;
}

/* Where the bundle of the level at hand goes; NULL if memory is short. */
static struct am__bundle *target(struct am__header_tree *tree)
{
    struct am__link *link = tree->link;
    if (tree->level < tree->led)
        return tree->summaries[tree->level % 2];
    if (!crosses_hosts(tree))
        return am__reserve(link, AM__SUMMARIES, AM__EVERYONE);
    size_t room = am__max(link->tuning.slot_bytes[AM__SUMMARIES], AM__LINE + AM__LARGEST_INLINE);
    return am__make_room(link, &tree->doubling.held, room) ? tree->doubling.held.bundle : NULL;
}

/* Each leader wakes the leaders of its children, so no rank makes many system calls. */
static void wake_children(const struct am__header_tree *tree)
{
    const struct am__link *link = tree->link;
    for (int level = tree->led; level > 0; level--)
        for (int child = 1; child < link->teams->own[level].children; child++)
            am__doorbell_ring(&link->doorbells[child_leader(link, level, child)]);
}

static void publish_summary(struct am__header_tree *tree, struct am__bundle *summary)
{
    struct am__link *link = tree->link;
    summary->local_flags = (uint32_t)(summary->word & AM__FLAGS);
    am__publish(link, AM__SUMMARIES, AM__EVERYONE, summary->bytes);
    if (link->rank != tree->host_leader)
        am__doorbell_ring(&link->doorbells[child_leader(link, tree->led + 1, 0)]);
    tree->phase = AWAITING;
}

static bool gather(struct am__header_tree *tree)
{
    struct am__link *link = tree->link;
    enum am__channel channel = tree->level > 1 ? AM__SUMMARIES : AM__HEADERS;
    for (; tree->arrived < children_at(link->teams, tree->level); tree->arrived++)
        if (!am__peek_at(link, channel, child_leader(link, tree->level, tree->arrived),
                         tree->number))
            return false;
    struct am__bundle *bundle = target(tree);
    if (!bundle)
        return false;
    (tree->level > 1 ? join_summaries : join_headers)(tree, bundle);
    if (tree->level < tree->led) {
        tree->level++;
        tree->arrived = 1;
    } else if (!crosses_hosts(tree)) {
        publish_summary(tree, bundle);
    } else {
        tree->local_flags = (uint32_t)(bundle->word & AM__FLAGS);
        if (!add_headers(tree))
            return false;
        am__doubling_start(&tree->doubling);
        tree->phase = CROSSING;
    }
    return true;
}

static void start_multicast(struct am__header_tree *tree, size_t bytes, enum phase phase)
{
    am__view_flat(&tree->multicast.view, tree->whole = tree->doubling.held.bundle, bytes);
    am__set_range(&tree->multicast, 0, bytes);
    tree->phase = phase;
}

static bool cross(struct am__header_tree *tree)
{
    struct am__link *link = tree->link;
    bool moved = am__doubling_step(&tree->doubling, tree->terms, &tree->inlined);
    if (tree->doubling.at < tree->doubling.count)
        return moved;
    struct am__bundle *whole = tree->doubling.held.bundle;
    whole->local_flags = tree->local_flags;
    bool has_teammates = link->desc.local_size > 1;
    bool fits = whole->bytes <= link->tuning.slot_bytes[AM__SUMMARIES];
    if (has_teammates) {
        size_t bytes = fits ? whole->bytes : sizeof *whole;
        memcpy(am__reserve(link, AM__SUMMARIES, AM__EVERYONE), whole, bytes);
        am__publish(link, AM__SUMMARIES, AM__EVERYONE, bytes);
        wake_children(tree);
    }
    start_multicast(tree, whole->bytes, fits || !has_teammates ? COMPLETE : SENDING);
    return true;
}

static bool await_whole(struct am__header_tree *tree)
{
    struct am__link *link = tree->link;
    const struct am__bundle *whole =
        am__peek_at(link, AM__SUMMARIES, tree->host_leader, tree->number);
    if (!whole)
        return false;
    wake_children(tree);
    tree->whole = whole;
    tree->phase = COMPLETE;
    if (whole->bytes == am__slot_bytes(whole))
        return true;
    tree->phase = AWAITING;
    if (!am__make_room(link, &tree->doubling.held, whole->bytes))
        return false;
    start_multicast(tree, whole->bytes, RECEIVING);
    return true;
}

static bool multicast(struct am__header_tree *tree)
{
    struct am__chunk_transfer *transfer = &tree->multicast;
    bool moved =
        tree->phase == SENDING
            ? am__send_chunk(tree->link, AM__MULTICAST, AM__EVERYONE, transfer, SIZE_MAX)
            : am__receive_chunk(tree->link, AM__MULTICAST, tree->host_leader, transfer, SIZE_MAX);
    tree->phase = am__bytes_left(transfer) ? tree->phase : COMPLETE;
    return moved;
}

/* A header that stayed on its host has nothing but the common word. */
static void point_at_headers(struct am__header_exchange *exchange, const struct am__bundle *whole)
{
    const struct am__record *record = am__bundle_next(whole, NULL);
    exchange->bare.words[0] = whole->word;
    exchange->has_remote_headers = record;
    for (int rank = 0; exchange->has_remote_headers && rank < exchange->link->size; rank++) {
        bool is_next = record && record->first == rank;
        exchange->headers[rank] =
            is_next ? (const struct am__header *)(record + 1) : am__bare_header(exchange);
        exchange->word &= exchange->headers[rank]->word | ~(uint64_t)AM__FLAGS;
        record = is_next ? am__bundle_next(whole, record) : record;
    }
}

bool am__header_tree_step(struct am__header_exchange *exchange)
{
    struct am__header_tree *tree = exchange->tree;
    bool moved = false;
    for (bool stepped = true; stepped && tree->phase != COMPLETE; moved |= stepped)
        stepped = tree->phase == GATHERING  ? gather(tree)
                  : tree->phase == CROSSING ? cross(tree)
                  : tree->phase == AWAITING ? await_whole(tree)
                                            : multicast(tree);
    if (tree->phase != COMPLETE)
        return moved;
    const struct am__record *record = am__bundle_next(tree->whole, NULL);
    exchange->arrived = tree->link->size;
    exchange->number = tree->number;
    exchange->word = tree->whole->word;
    exchange->local_flags = tree->whole->local_flags;
    bool has_partials = am__carries_partials(exchange->word, &tree->inlined);
    exchange->partial = has_partials && record && record->ranks == tree->link->size
                            ? (const char *)(record + 1)
                            : NULL;
    if (!has_partials)
        point_at_headers(exchange, tree->whole);
    return true;
}

int am__header_tree_awaited(const struct am__header_tree *tree)
{
    return tree->phase == GATHERING ? child_leader(tree->link, tree->level, tree->arrived) : -1;
}

void am__header_tree_count(const struct am__header_tree *tree, am_stats *stats,
                           struct am__sent *sent)
{
    const struct am__link *link = tree->link;
    const struct am__teams *teams = link->teams;
    const struct am__header_doubling *doubling = &tree->doubling;
    stats->steps += (size_t)(tree->levels + (tree->levels > 0));
    stats->steps += tree->within_host ? 0 : (size_t)doubling->count;
    if (!tree->inlined.count)
        return;
    size_t input = tree->inlined.count * am__width(tree->inlined.reduction.dtype);
    size_t partial = tree->inlined.count * am__partial_width(&tree->inlined.reduction);
    for (int level = 1; level <= tree->levels && level <= tree->led + 1; level++) {
        const struct am__level *own = &teams->own[level];
        size_t each = level > 1 ? partial : input;
        size_t own_bytes = each * (size_t)own->child_subtrees[own->own_child];
        if (level > tree->led)
            am__add_sent(stats, sent, child_leader(link, level, 0), own_bytes);
        else
            stats->bytes_received += each * (size_t)own->subtree_count - own_bytes;
    }
    if (link->rank != tree->host_leader) {
        stats->bytes_received += partial;
        return;
    }
    for (int i = 0; i < link->desc.local_size; i++)
        if (link->locals[i] != link->rank)
            am__add_sent(stats, sent, link->locals[i], partial);
    for (int i = 0; i < doubling->count; i++)
        if (doubling->sent[i])
            am__add_sent(stats, sent, doubling->steps[i].to, doubling->sent[i]);
    stats->bytes_received += doubling->received;
}
