/* Whom a shrink leaves out when some pairs of ranks cannot reach each other. */
#include "fault/conflicts.h"
#include "support/check.h"
#include "support/rng.h"

enum { RANKS = 22, HOSTS = 3 };

static struct am__peer_info peers[RANKS];
static struct am__rank_set cuts[RANKS];

/* Interleaved hosts of 8, 7 and 7 ranks. */
static struct am__rank_set whole_job(void)
{
    struct am__rank_set group = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        peers[rank].host = rank % HOSTS;
        cuts[rank] = (struct am__rank_set){0};
        am__add_rank(&group, rank);
    }
    return group;
}

/* Only the pairs that had a connection know of the cut. */
static void a_cut_between_two_hosts_costs_no_more_than_the_smaller(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct rng rng = {seed};
        struct am__rank_set group = whole_job();
        for (int one = 0; one < RANKS; one += HOSTS)
            for (int other = 1; other < RANKS; other += HOSTS)
                if (one_in(&rng, 3))
                    am__add_rank(&cuts[one], other);
        int dropped = am__drop_conflicts(&group, cuts, peers, RANKS);
        CHECK(dropped <= 7 && am__count_ranks(&group) == RANKS - dropped);
        for (int rank = 0; rank < RANKS; rank++)
            CHECK(!am__has_rank(&group, rank) || !(cuts[rank].words[0] & group.words[0]));
    }
}

static void a_rank_that_reaches_nobody_goes_alone(void **state)
{
    (void)state;
    struct am__rank_set group = whole_job();
    for (int other = 1; other < RANKS; other += HOSTS)
        am__add_rank(&cuts[3], other);
    CHECK_EQUAL(am__drop_conflicts(&group, cuts, peers, RANKS), 1);
    CHECK(!am__has_rank(&group, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_between_two_hosts_costs_no_more_than_the_smaller),
        cmocka_unit_test(a_rank_that_reaches_nobody_goes_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
