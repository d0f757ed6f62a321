/* Rings of slots in shared memory, driven from one thread. */
#include "comm/comm.h"
#include "support/check.h"
#include "support/usage.h"

enum { BYTES = 1024 }; /* enough for a release to swap buffers */

static void a_release_leaves_a_reserved_slot_its_buffer(void **state)
{
    (void)state;
    am_comm *comms[2];
    char from_0[BYTES], from_1[BYTES];
    CHECK_OK(am_comm_init_threads(2, NULL, comms));
    struct am__link *zero = &comms[0]->link, *one = &comms[1]->link;
    for (int turn = 0; turn < 20; turn++) {
        memset(from_0, 2 * turn, BYTES);
        memset(from_1, 2 * turn + 1, BYTES);
        CHECK(am__send(one, AM__COLL_DATA, 0, from_1, BYTES));
        memcpy(am__reserve(zero, AM__COLL_DATA, 1), from_0, BYTES);
        CHECK(memcmp(am__peek(zero, AM__COLL_DATA, 1), from_1, BYTES) == 0);
        am__release(zero, AM__COLL_DATA, 1);
        am__publish(zero, AM__COLL_DATA, 1, BYTES);
        CHECK(memcmp(am__peek(one, AM__COLL_DATA, 0), from_0, BYTES) == 0);
        am__release(one, AM__COLL_DATA, 0);
    }
    am_comm_destroy(comms[0]);
    am_comm_destroy(comms[1]);
}

/* As if the rank's thread ran there. */
static struct am__link *place(am_comm *comm, int node, int cache)
{
    struct am__link *link = &comm->link;
    link->location = am__local_member(link, link->rank)->location =
        (struct am__domain){node, cache};
    link->is_located = true;
    link->oversubscribed = false;
    atomic_store(&am__local_member(link, link->rank)->pool_node, node);
    return link;
}

/* Returns the buffer that the chunk went through. */
static const void *pass(struct am__link *from, struct am__link *to, enum am__channel channel,
                        size_t bytes)
{
    static char chunk[1 << 16];
    memset(chunk, chunk[0] + 1, bytes);
    CHECK(
        am__send(from, channel, channel == AM__MULTICAST ? AM__EVERYONE : to->rank, chunk, bytes));
    const void *buffer = am__peek(to, channel, from->rank);
    CHECK(buffer && am__peeked_bytes(to, channel, from->rank) == bytes);
    CHECK(memcmp(buffer, chunk, bytes) == 0);
    am__release(to, channel, from->rank);
    return buffer;
}

static bool buffers_change_hands(enum am__channel channel, int other_node)
{
    enum { TURNS = 32 };
    am_comm *comms[2];
    const void *used[2][TURNS];
    CHECK_OK(am_comm_init_threads(2, NULL, comms));
    struct am__link *links[] = {place(comms[0], 0, 0), place(comms[1], other_node, 8)};
    for (int turn = 0; turn < TURNS; turn++)
        for (int rank = 0; rank < 2; rank++)
            used[rank][turn] = pass(links[rank], links[1 - rank], channel, BYTES);
    bool shared = false;
    for (int i = 0; i < TURNS * TURNS; i++)
        shared |= used[0][i / TURNS] == used[1][i % TURNS];
    am_comm_destroy(comms[0]);
    am_comm_destroy(comms[1]);
    return shared;
}

static void buffers_stay_on_their_node(void **state)
{
    (void)state;
    CHECK(buffers_change_hands(AM__COLL_DATA, 0) && buffers_change_hands(AM__MULTICAST, 0));
    CHECK(!buffers_change_hands(AM__COLL_DATA, 8) && !buffers_change_hands(AM__MULTICAST, 8));
}

static bool headers_change_hands(int other_node)
{
    struct am__segment_desc desc = {.params.core_cache = 1 << 20, .size = 2, .local_size = 2};
    struct am__arena *arena;
    struct am__mapping *segment;
    struct am__link links[2];
    CHECK_OK(am__arena_create(1, &arena));
    CHECK_OK(am__segment_create(&desc, arena, NULL, &segment));
    for (int rank = 0; rank < 2; rank++) {
        CHECK_OK(am__link_attach(&links[rank], arena, &desc, rank, NULL));
        links[rank].local_members[rank].location.node = rank * other_node;
    }
    CHECK_OK(am__link_complete(&links[0]));
    bool shared = am__slot_at(links, AM__HEADERS, 0, 2) == am__slot_at(links, AM__HEADERS, 1, 0);
    am__link_detach(&links[0]);
    am__link_detach(&links[1]);
    am__arena_unmap(arena, segment);
    am__arena_drop(arena);
    return shared;
}

static void headers_stay_on_their_node(void **state)
{
    (void)state;
    CHECK(headers_change_hands(0) && !headers_change_hands(8));
}

static void only_a_known_shared_cache_avoids_non_temporal_stores(void **state)
{
    (void)state;
    static const struct {
        int caches[3];
        bool to_one, to_all; /* rank 0 uses them */
    } cases[] = {{{0, 0, 0}, false, false},
                 {{0, 0, 8}, false, true},
                 {{0, 8, 0}, true, true},
                 {{AM__NO_DOMAIN, AM__NO_DOMAIN, AM__NO_DOMAIN}, true, true}};
    for (int i = 0; i < COUNT(cases); i++) {
        am_comm *comms[3];
        CHECK_OK(am_comm_init_threads(3, NULL, comms));
        for (int rank = 0; rank < 3; rank++)
            place(comms[rank], 0, cases[i].caches[rank]);
        struct am__link *link = &comms[0]->link;
        pass(link, &comms[1]->link, AM__P2P_DATA, BYTES);
        pass(link, &comms[1]->link, AM__MULTICAST, BYTES);
        CHECK_EQUAL(am__writer_to(link, AM__P2P_DATA, 1)->uncached < SIZE_MAX, cases[i].to_one);
        CHECK_EQUAL(link->multicast.uncached < SIZE_MAX, cases[i].to_all);
        for (int rank = 0; rank < 3; rank++)
            am_comm_destroy(comms[rank]);
    }
}

static void looking_at_unused_rings_takes_no_memory(void **state)
{
    (void)state;
    enum { RANKS = 32 };
    am_comm *comms[RANKS];
    CHECK_OK(am_comm_init_threads(RANKS, NULL, comms));
    size_t before = shared_file_bytes();
    for (int i = 0; i < RANKS * RANKS; i++)
        for (int channel = 0; channel < AM__CHANNELS; channel++)
            CHECK(!am__peek(&comms[i / RANKS]->link, channel, i % RANKS));
    CHECK_EQUAL(shared_file_bytes(), before);
    for (int rank = 0; rank < RANKS; rank++)
        am_comm_destroy(comms[rank]);
}

/* Chunks that grow little by little make every slot take every size of buffer. */
static void the_pool_suffices_and_is_backed_before_use(void **state)
{
    (void)state;
    enum { RANKS = 12 };
    static const enum am__channel channels[] = {AM__COLL_DATA, AM__P2P_DATA};
    am_comm *comms[RANKS];
    CHECK_OK(am_comm_init_threads(RANKS, NULL, comms));
    const struct am__link *first = &comms[0]->link;
    size_t before = shared_file_bytes(), most = first->tuning.pair_chunk;
    for (size_t bytes = 1; bytes < 2 * most; bytes *= 2)
        for (int i = 0; i < RANKS * RANKS * COUNT(channels); i++)
            for (unsigned slot = 0; slot < first->tuning.slots[AM__COLL_DATA]; slot++)
                pass(&comms[i % RANKS]->link, &comms[i / RANKS % RANKS]->link,
                     channels[i / RANKS / RANKS], am__min(bytes, most));
    size_t taken = atomic_load(&first->control->pool_taken);
    CHECK_EQUAL(shared_file_bytes() - before, taken);
    CHECK_BELOW(first->pool.start + taken, first->segment->bytes);
    for (int rank = 0; rank < RANKS; rank++)
        am_comm_destroy(comms[rank]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_leaves_a_reserved_slot_its_buffer),
        cmocka_unit_test(buffers_stay_on_their_node),
        cmocka_unit_test(headers_stay_on_their_node),
        cmocka_unit_test(only_a_known_shared_cache_avoids_non_temporal_stores),
        cmocka_unit_test(looking_at_unused_rings_takes_no_memory),
        cmocka_unit_test(the_pool_suffices_and_is_backed_before_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
