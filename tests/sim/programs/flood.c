/* Ranks send more small messages than their connections hold to one that sleeps, or waits in a
 * barrier. It reads some of them between two such floods, and the rest at the end. */
#include "sim/job.h"
#include "sim/programs/programs.h"

enum { WORDS = 128, MOST_MESSAGES = 20 << 10, FLOODS = 2, MOST_SENDERS = 2 };

static int receiver, senders, messages; /* the last from each sender in each flood */
static bool sleeps;

static int sender_at(int index)
{
    return (receiver + 1 + index) % sim.size;
}

static void send_flood(am_comm *world, int first)
{
    uint64_t words[WORDS];
    for (int number = first; number < first + messages; number++) {
        for (int i = 0; i < WORDS; i++)
            words[i] = (uint64_t)number * WORDS + (uint64_t)i;
        CHECK_OK(am_send(world, words, WORDS, AM_U64, receiver, 0));
    }
}

static void receive_range(am_comm *world, int sender, int first, int end)
{
    uint64_t words[WORDS];
    for (int number = first; number < end; number++) {
        CHECK_OK(am_recv(world, words, WORDS, AM_U64, sender, 0));
        for (int i = 0; i < WORDS; i++)
            CHECK_EQUAL(words[i], (uint64_t)number * WORDS + (uint64_t)i);
        sim.report->results++;
    }
}

static void run_rank(int rank, am_comm *world)
{
    for (int flood = 0, received = 0; flood < FLOODS; flood++) {
        note_place(rank, "in a flood");
        for (int i = 0; i < senders; i++)
            if (rank == sender_at(i))
                send_flood(world, flood * messages);
        if (sleeps)
            meet(NULL);
        else
            CHECK_OK(am_barrier(world));
        note_place(rank, "after a flood");
        int end = flood == FLOODS - 1 ? FLOODS * messages : random_below(&sim_rng, messages + 1);
        for (int i = 0; rank == receiver && i < senders; i++)
            receive_range(world, sender_at(i), received, end);
        received = end;
    }
    am_comm_destroy(world);
}

static void start(void)
{
    receiver = random_rank();
    senders = 1 + random_below(&sim_rng, sim.size > MOST_SENDERS ? MOST_SENDERS : 1);
    sleeps = one_in(&sim_rng, 2);
    /* Five times a socket's buffer, and all of them together within the budget. */
    messages = (int)(5 * network.buffer_bytes / sizeof(uint64_t[WORDS]));
    if (messages > MOST_MESSAGES / (sim.size - 1))
        messages = MOST_MESSAGES / (sim.size - 1);
    place_in_blocks(1);
    tell("; %d ranks send %d messages twice to rank %d, which %s", senders, messages, receiver,
         sleeps ? "sleeps" : "is in a barrier");
    start_ranks(run_rank);
}

const struct program flood_program = {"flood", 0, 0, start, NULL};
