#include "sim/programs/work.h"

#include <stdlib.h>

#include "sim/programs/collectives.h"

enum { MOST_FOR_ALL_TO_ALL = 12, MOST_WORDS = 2000 };

struct membership *whole_job(void)
{
    static struct membership all;
    for (; all.size < sim.size; all.size++)
        all.ranks[all.size] = all.size;
    return &all;
}

static uint64_t word_of(int job_rank, int round, int index)
{
    return random_bits(
        &(struct rng){(uint64_t)job_rank << 44 | (uint64_t)round << 24 | (uint64_t)index});
}

static uint64_t *make_words(int job_rank, int round, int count)
{
    uint64_t *words = allocate(2 * (size_t)count * sizeof *words); /* and room for an answer */
    for (int i = 0; i < count; i++)
        words[i] = word_of(job_rank, round, i);
    return words;
}

static am_status shift(am_comm *comm, const struct membership *members, int round, struct rng *rng)
{
    int rank = am_rank(comm), size = members->size, hops = random_below(rng, size);
    int count = 1 + random_below(rng, one_in(rng, 4) ? MOST_WORDS : 8),
        source = (rank + size - hops) % size;
    uint64_t *words = make_words(members->ranks[rank], round, count);
    am_call send = {sizeof send, AM_SEND, .in = am_vector(words, count, AM_U64),
                    .peer = (rank + hops) % size};
    am_request *request;
    am_status status = am_post(comm, &send, &request);
    if (status == AM_OK) {
        status = am_recv(comm, words + count, count, AM_U64, source, 0);
        am_status sent = am_wait(request);
        status = status == AM_OK ? sent : status;
    }
    for (int i = 0; i < count && status == AM_OK; i++)
        CHECK(words[count + i] == word_of(members->ranks[source], round, i));
    free(words);
    return status;
}

static am_status all_to_all(am_comm *comm, const struct membership *members, int round)
{
    int rank = am_rank(comm), size = members->size;
    uint64_t *words = make_words(members->ranks[rank], round, size);
    am_status status = am_all_to_all(comm, words, words + size, 1, AM_U64);
    for (int peer = 0; peer < size && status == AM_OK; peer++)
        CHECK(words[size + peer] == word_of(members->ranks[peer], round, rank));
    free(words);
    return status;
}

static am_status all_reduce(am_comm *comm, const struct membership *members, int round, bool *vote)
{
    uint64_t words[] = {word_of(members->ranks[am_rank(comm)], round, 0), *vote}, sum = 0;
    am_status status = am_all_reduce(comm, words, words, COUNT(words), AM_U64, AM_SUM);
    for (int rank = 0; rank < members->size; rank++)
        sum += word_of(members->ranks[rank], round, 0);
    CHECK(status != AM_OK || words[0] == sum);
    *vote = status == AM_OK && words[1] == (uint64_t)members->size;
    return status;
}

am_status work_one_round(am_comm *comm, const struct membership *members, int round, bool *vote)
{
    struct rng rng = {sim.seed << 16 | (uint64_t)round};
    am_status status = AM_OK;
    if (one_in(&rng, 2)) {
        status = members->size <= MOST_FOR_ALL_TO_ALL && one_in(&rng, 4)
                     ? all_to_all(comm, members, round)
                     : shift(comm, members, round, &rng);
        sim.report->results += status == AM_OK;
    } else if (one_in(&rng, 8)) {
        struct collective collective = pick_collective(members, round);
        status = run_collective(comm, members, &collective);
    }
    status = status == AM_OK ? all_reduce(comm, members, round, vote) : status;
    sim.report->results += status == AM_OK;
    return status;
}

void check_blame(am_comm *comm, const struct membership *members)
{
    int failed[AM_MAX_RANKS];
    for (int i = am_comm_failed_ranks(comm, failed, COUNT(failed)); i--;)
        if (!sim.ranks[members->ranks[failed[i]]].is_touched)
            check_failed(HERE, "rank %d is healthy, but counts as failed: %s", failed[i],
                         am_error(comm));
}
