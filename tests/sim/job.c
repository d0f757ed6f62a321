#include "sim/job.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "sim/kernel/file.h"

struct simulated_job sim;

static void (*run_rank)(int rank, am_comm *world);

void tell(const char *format, ...)
{
    size_t length = strlen(sim.story);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sim.story + length, sizeof sim.story - length, format, arguments);
    va_end(arguments);
}

void note_place(int rank, const char *where)
{
    snprintf(sim.ranks[rank].where, sizeof sim.ranks[rank].where, "%s", where);
}

void place_in_blocks(int ranks_per_host)
{
    sim.host_count = (sim.size + ranks_per_host - 1) / ranks_per_host;
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].host = rank / ranks_per_host;
    tell(", %d a host", ranks_per_host);
}

void describe_domains(int ranks)
{
    char text[16];
    snprintf(text, sizeof text, "%d", ranks);
    CHECK(setenv("ALLMESH_DOMAIN_RANKS", text, 1) == 0);
    tell(", domains of %d", ranks);
}

void place_in_teams(struct rng *rng, bool allows_one_host)
{
    enum { MOST_ON_A_HOST = 64, MOST_TOLD = 16 };
    int sizes[AM_MAX_RANKS], placed = 0;
    int most = (int)am__min(MOST_ON_A_HOST, (size_t)(sim.size - !allows_one_host));
    bool is_one_host = most == sim.size && one_in(rng, 3), interleaves = one_in(rng, 3);
    most = one_in(rng, 2) ? most : 1 + random_below(rng, most);
    tell(", %shosts of", interleaves ? "interleaved " : "");
    for (sim.host_count = 0; placed < sim.size; placed += sizes[sim.host_count++]) {
        int size = is_one_host ? sim.size : 1 + random_below(rng, most);
        sizes[sim.host_count] = size < sim.size - placed ? size : sim.size - placed;
        if (sim.host_count <= MOST_TOLD)
            tell(" %d%s", sizes[sim.host_count], sim.host_count == MOST_TOLD ? " and so on" : "");
    }
    for (int rank = 0, host = 0; rank < sim.size; host = (host + 1) % sim.host_count)
        for (int run = interleaves ? 1 + random_below(rng, 3) : sim.size; run && sizes[host];
             run--, sizes[host]--)
            sim.ranks[rank++].host = host;
    if (sim.size <= 16 || one_in(rng, 2))
        describe_domains(2 + random_below(rng, sim.size <= 16 ? 3 : 9));
}

/* On two hosts at least. */
void place_at_random(void)
{
    struct rng rng = {sim.seed << 8};
    if (one_in(&rng, 3)) {
        place_in_teams(&rng, false);
        return;
    }
    int most = sim.size > 8 ? 8 : sim.size - 1;
    int ranks_per_host = one_in(&sim_rng, 2) ? 1 : 1 + random_below(&sim_rng, most);
    place_in_blocks(ranks_per_host);
    if (ranks_per_host == 1 || !one_in(&sim_rng, 3))
        return;
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].host = rank % sim.host_count;
    tell(" or so, interleaved");
}

static void join_and_run(void *subject)
{
    struct job_rank *self = subject;
    am_options options = sim.options;
    am_comm *world;
    options.rank = (int)(self - sim.ranks);
    options.size = sim.size;
    if (self->lacks_parallel_for)
        options.parallel_threads = 1;
    check_as_rank(options.rank, NULL, self->description, sizeof self->description);
    note_place(options.rank, "joining");
    sleep_for(random_between(0, AM__MILLISECOND));
    CHECK_OK(am_comm_init(&options, &world));
    note_place(options.rank, "the start");
    run_rank(options.rank, world);
    CHECK_EQUAL(count_files(self->process), 0);
    CHECK(self->process->threads == current && !current->next);
}

void start_ranks(void (*run)(int rank, am_comm *world))
{
    run_rank = run;
    for (struct job_rank *rank = sim.ranks; rank < sim.ranks + sim.size; rank++)
        rank->process = start_process(rank->host, join_and_run, rank);
}

void meet(void (*then)(void))
{
    static int arrived, meetings;
    if (++arrived < living_processes) {
        for (int meeting = meetings; meeting == meetings;)
            wait_for(&meetings, AM__NEVER);
        return;
    }
    arrived = 0;
    meetings++;
    for (int rank = 0; rank < sim.size; rank++)
        signal_waiters(sim.ranks[rank].process, &meetings);
    if (then)
        then();
}

/* The lowest ranks have special parts in most protocols. */
int random_rank(void)
{
    return random_below(&sim_rng, one_in(&sim_rng, 3) ? 2 : sim.size);
}

void touch_host(int host)
{
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].is_touched |= sim.ranks[rank].host == host;
}

bool names_rank(const char *text, int rank)
{
    char words[32];
    int length = snprintf(words, sizeof words, "rank %d", rank);
    while ((text = strstr(text, words)) && isdigit((unsigned char)text[length]))
        text++;
    return text;
}

struct traffic total_traffic(enum traffic_kind kind)
{
    struct traffic total = {0};
    for (int rank = 0; rank < sim.size && sim.ranks[rank].process; rank++) {
        const struct traffic *own = &sim.ranks[rank].process->traffic[kind];
        total.messages += own->messages;
        total.bytes += own->bytes;
        total.sockets += own->sockets;
    }
    return total;
}
