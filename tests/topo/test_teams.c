/* The hierarchy of teams, for seeded placements of up to 1,024 ranks. */
#include "support/check.h"
#include "support/rng.h"
#include "topo/teams.h"

static struct am__place places[AM_MAX_RANKS];

static int place_at_random(uint64_t seed)
{
    struct rng rng = {seed};
    int size = 2 + random_below(&rng, one_in(&rng, 8) ? AM_MAX_RANKS - 1 : 70);
    int host_ranks = 1 + random_below(&rng, size), cache_ranks = 1 + random_below(&rng, 12);
    bool scatters_hosts = one_in(&rng, 4), scatters_caches = one_in(&rng, 4);
    for (int rank = 0; rank < size; rank++) {
        int cache = (scatters_caches ? random_below(&rng, size) : rank) % host_ranks / cache_ranks;
        int host = (scatters_hosts ? random_below(&rng, size) : rank) / host_ranks;
        places[rank] = (struct am__place){host, {cache / 3, cache}};
    }
    describe("seed %d: %d ranks, %d a host, %d a cache", (int)seed, size, host_ranks, cache_ranks);
    return size;
}

static struct am__route route_to(const struct am__teams *teams, int rank, unsigned turn)
{
    struct am__route route;
    am__route_to(&route, teams, rank, turn);
    return route;
}

static void teams_are_small_and_end_at_hosts(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        int size = place_at_random(seed), own = (int)seed % size, listed[AM_MAX_RANKS] = {0};
        struct am__teams *teams = am__teams_create(places, size, own);
        struct am__route mine = route_to(teams, own, 0);
        for (int rank = 0; rank < size; rank++) {
            struct am__route other = route_to(teams, rank, 0);
            CHECK_EQUAL(other.team[teams->host_level] == mine.team[teams->host_level],
                        places[rank].host == places[own].host);
            CHECK_EQUAL(other.team[teams->top], 0);
            for (int level = 1; level <= teams->top; level++)
                CHECK(other.children[level] <= AM__MOST_TEAMMATES);
            CHECK_EQUAL(listed[teams->spread[rank]]++, 0);
        }
        am__teams_destroy(teams);
    }
}

static void holders_nest_and_end_at_the_owner(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        int size = place_at_random(seed);
        struct am__teams *teams = am__teams_create(places, size, 0);
        for (int owner = 0; owner < size; owner += 1 + size / 16) {
            struct am__route route = route_to(teams, owner, (unsigned)(seed + owner));
            CHECK_EQUAL(am__holder(teams, &route, teams->top, 0), owner);
            for (int level = 1; level <= teams->top; level++) {
                int team = teams->own[level].team, holder = am__holder(teams, &route, level, team);
                struct am__route its = route_to(teams, holder, 0);
                CHECK_EQUAL(its.team[level], team);
                CHECK_EQUAL(am__holder(teams, &route, level - 1, its.team[level - 1]), holder);
            }
        }
        am__teams_destroy(teams);
    }
}

static void eight_hosts_of_eight_caches_have_three_levels_of_whole_subtrees(void **state)
{
    (void)state;
    enum { RANKS = 512 };
    for (int rank = 0; rank < RANKS; rank++)
        places[rank] = (struct am__place){rank / 64, {0, rank % 64 / 8 * 8}};
    struct am__teams *teams = am__teams_create(places, RANKS, 77);
    CHECK_EQUAL(teams->top, 3);
    CHECK_EQUAL(teams->host_level, 2);
    CHECK_EQUAL(teams->most_subtrees, 1);
    int dealt[RANKS] = {0};
    for (size_t tile = 0; tile < RANKS; tile++) {
        CHECK_EQUAL(dealt[am__dealt_to(teams, tile)]++, 0);
        CHECK(!tile || places[teams->spread[tile]].host != places[teams->spread[tile - 1]].host);
    }
    am__teams_destroy(teams);
}

/* Ranks 0 to 2 of 6 hold (0 + 1) and 2; the others hold 3 and (4 + 5). */
static void an_uneven_host_holds_several_subtrees(void **state)
{
    (void)state;
    for (int rank = 0; rank < 6; rank++)
        places[rank] = (struct am__place){rank / 3, {AM__NO_DOMAIN, AM__NO_DOMAIN}};
    struct am__teams *teams = am__teams_create(places, 6, 4);
    const struct am__subtree expected[] = {{0, 2, 0, 0}, {2, 1, 0, 1}, {3, 1, 1, 0}, {4, 2, 1, 1}};
    CHECK_EQUAL(teams->own[2].subtree_count, COUNT(expected));
    CHECK_BYTES(teams->own[2].subtrees, expected, sizeof expected);
    am__teams_destroy(teams);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(teams_are_small_and_end_at_hosts),
        cmocka_unit_test(holders_nest_and_end_at_the_owner),
        cmocka_unit_test(eight_hosts_of_eight_caches_have_three_levels_of_whole_subtrees),
        cmocka_unit_test(an_uneven_host_holds_several_subtrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
