#include "sim/programs/recovery.h"

enum { QUICK_SHRINKS = 2, MOST_SHRINKS = 12 };

struct recovery recovery;

static const struct membership *finished; /* the group that worked to the end */
static const struct membership *group_of[AM_MAX_RANKS];
static int shrinks_since_calm;

static bool has_member(const struct membership *members, int job_rank)
{
    for (int rank = 0; rank < members->size; rank++)
        if (members->ranks[rank] == job_rank)
            return true;
    return false;
}

/* The living members that a lasting cut leaves together, if it costs one of its sides. One that
 * the network kept from hearing of the group does not count. */
static bool has_majority(const struct membership *members)
{
    int without_from = 0, without_to = 0;
    const struct cut *cut = recovery.lasting_cut;
    for (int rank = 0; rank < members->size; rank++) {
        const struct job_rank *member = &sim.ranks[members->ranks[rank]];
        bool is_there = !member->process->was_killed && group_of[members->ranks[rank]] == members;
        without_from += is_there && !(cut && cut->from[member->host]);
        without_to += is_there && !(cut && cut->to[member->host]);
    }
    return 2 * later(without_from, without_to) > members->size;
}

static void check_successor(const struct membership *before)
{
    const struct membership *after = before->successor;
    bool others_have_exited = true;
    for (int rank = 0, kept = 0; rank < before->size; rank++) {
        const struct job_rank *member = &sim.ranks[before->ranks[rank]];
        if (kept < after->size && after->ranks[kept] == before->ranks[rank]) {
            kept++;
            continue;
        }
        if (!member->is_touched)
            check_failed(HERE, "rank %d of the job is healthy, but a shrink has excluded it",
                         before->ranks[rank]);
        others_have_exited &= member->process->ended || !strcmp(member->where, "leaving");
    }
    if (2 * after->size <= before->size && !others_have_exited)
        check_failed(HERE, "%d of %d ranks have gone on, though others live", after->size,
                     before->size);
}

/* The first rank to come out of a shrink records its result, and all others must agree. */
static struct membership *record_shrink(struct membership *before, int size, const int *former)
{
    struct membership *after = before->successor;
    if (!after) {
        after = before->successor = allocate(sizeof *after);
        for (; after->size < size; after->size++)
            after->ranks[after->size] = before->ranks[former[after->size]];
        check_successor(before);
        sim.report->shrinks++;
        CHECK_BELOW(shrinks_since_calm += sim_now > recovery.calm, MOST_SHRINKS);
        tell("; at %.4f s %d go on", in_seconds(sim_now), size);
    }
    for (int rank = 0; rank < size; rank++)
        if (size != after->size || after->ranks[rank] != before->ranks[former[rank]])
            check_failed(HERE, "a shrink has made two groups, of %d and of %d ranks", after->size,
                         size);
    return after;
}

/* While all members are there, the network may yet heal, so a shrink must use all its patience. */
static void check_patience(const struct membership *members, int64_t entered)
{
    for (int rank = 0; rank < members->size; rank++) {
        const struct job_rank *member = &sim.ranks[members->ranks[rank]];
        if (member->process->ended || !strcmp(member->where, "leaving"))
            return;
    }
    if (!members->successor && sim_now - entered < recovery.patience)
        check_failed(HERE, "a shrink has given up after %.3f s of its %.3f s",
                     in_seconds(sim_now - entered), in_seconds(recovery.patience));
}

/* Gives NULL if the others have gone on, or if a shrink fails that began after the faults. */
static am_comm *shrink(int rank, am_comm *comm, struct membership **members)
{
    for (;;) {
        int former[AM_MAX_RANKS];
        am_comm *shrunk;
        int64_t entered = sim_now;
        note_place(rank, "shrinking");
        am_status status = am_comm_shrink(comm, in_seconds(recovery.patience), &shrunk, former);
        if (status == AM_OK) {
            *members = record_shrink(*members, am_size(shrunk), former);
            CHECK_EQUAL((*members)->ranks[am_rank(shrunk)], rank);
            return shrunk;
        }
        describe("%s", am_error(comm));
        CHECK_STATUS(status, AM_ERR_EXCLUDED);
        if (!strstr(am_error(comm), "have gone on"))
            check_patience(*members, entered);
        if ((*members)->successor && !has_member((*members)->successor, rank))
            return NULL;
        if (entered > recovery.calm + CUT_BOUND) {
            sim.ranks[rank].is_touched |= !has_majority(*members); /* so it is right to give up */
            return NULL;
        }
        sleep_for(AM__SECOND);
    }
}

/* False after a failure. */
static bool work(int rank, am_comm *comm, const struct membership *members)
{
    note_place(rank, "working");
    group_of[rank] = members;
    for (int round = 0;; round++) {
        int64_t entered = sim_now;
        bool is_over = sim_now > recovery.calm;
        am_status status = work_one_round(comm, members, round, &is_over);
        if (status != AM_OK) {
            describe("%s", am_error(comm));
            if (members == whole_job())
                recovery.check_error(rank, comm, status, entered);
            return false;
        }
        if (is_over)
            return true;
        int64_t pause = random_between(
            0, members == whole_job() ? recovery.pause_between_rounds
                                      : later(recovery.calm - sim_now, 0) + AM__MILLISECOND);
        /* A shrink rightly leaves out a rank that computes for longer than its timeout. */
        int64_t longest = later(recovery.patience - 5 * AM__SECOND, 6 * AM__SECOND);
        sleep_for(pause < longest ? pause : longest);
    }
}

void run_recovering_rank(int rank, am_comm *world)
{
    struct membership *members = whole_job();
    am_comm *comm = world;
    meet(recovery.plan);
    while (comm && !work(rank, comm, members)) {
        bool is_first = members == whole_job();
        check_blame(comm, members);
        if (is_first && recovery.before_shrink)
            recovery.before_shrink(rank);
        /* While connects are refused, each new group fails at once. */
        if (sim.report->shrinks > QUICK_SHRINKS)
            sleep_for(4 * AM__SECOND);
        am_comm *shrunk = shrink(rank, comm, &members);
        if (is_first && recovery.after_shrink)
            recovery.after_shrink(rank);
        if (!shrunk)
            note_place(rank, "leaving");
        am_comm_destroy(comm);
        comm = shrunk;
    }
    if (comm)
        finished = members;
    note_place(rank, "leaving");
    am_comm_destroy(comm);
}

void check_recovery(void)
{
    const struct membership *last = whole_job();
    while (last->successor)
        last = last->successor;
    if (!finished && has_majority(last))
        check_failed(HERE, "a majority of %d ranks could have gone on, but did not", last->size);
}
