#include "support/job.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "support/job_state.h"
#include "support/launch.h"
#include "support/placement.h"

static const double watchdog_seconds = 60;

enum outcome { RUNNING, PASSED, SKIPPED, FAILED, HUNG };

/* Reaps the child if it has ended, and then sets *child to 0. */
static enum outcome poll_child(pid_t *child, int index)
{
    /* A victim stays a zombie, as under a launcher that is slow to reap. */
    if (*child == 0 || job_state->ranks[index].is_victim)
        return PASSED;
    int status;
    if (waitpid(*child, &status, WNOHANG) != *child)
        return RUNNING;
    *child = 0;
    if (status == 0 || job_state->ranks[index].is_victim)
        return PASSED;
    if (WIFSIGNALED(status))
        fprintf(stderr, "process %d ended by signal %d\n", index, WTERMSIG(status));
    return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED ? SKIPPED : FAILED;
}

static enum outcome watch(pid_t *children, int count)
{
    for (double start = now(); now() - start < watchdog_seconds; pause_for(1e-3)) {
        int passed = 0;
        for (int index = 0; index < count; index++) {
            enum outcome outcome = poll_child(&children[index], index);
            if (outcome != RUNNING && outcome != PASSED)
                return outcome;
            passed += outcome == PASSED;
        }
        if (passed == count)
            return PASSED;
    }
    return HUNG;
}

static void end_children(const pid_t *children, int count)
{
    for (int index = 0; index < count; index++)
        if (children[index] > 0)
            kill(children[index], SIGKILL);
    for (int index = 0; index < count; index++)
        if (children[index] > 0)
            waitpid(children[index], NULL, 0);
}

static void show_cases(int size)
{
    for (int index = 0; index < size; index++)
        if (job_state->ranks[index].description[0])
            fprintf(stderr, "rank %d was at: %s\n", index, job_state->ranks[index].description);
}

static void run_once(const struct job *job, int size, int round)
{
    pid_t children[MOST_RANKS];
    struct address address;
    CHECK(size <= MOST_RANKS);
    address_reserve(&address);
    placement_open(job, size);
    job_state_open();
    int count = launch(job, size, round, address.text, children);
    enum outcome outcome = watch(children, count);
    end_children(children, count);
    if (outcome == FAILED || outcome == HUNG)
        show_cases(size);
    job_state_close();
    placement_close(job);
    address_release(&address);
    if (outcome == SKIPPED)
        skip();
    else if (outcome != PASSED)
        fail_msg("%d ranks %s in round %d", size, outcome == HUNG ? "hung" : "failed", round);
}

static void run_rounds(const struct job *job, int size)
{
    if (size == 0)
        skip();
    for (int round = 0; round < (job->rounds ? job->rounds : 1); round++)
        run_once(job, size, round);
}

void run_job(const struct job *job)
{
    if (layout_of(job)) {
        run_rounds(job, size_on_layout(job));
        return;
    }
    CHECK(job->sizes[0] > 0);
    for (int i = 0; i < COUNT(job->sizes) && job->sizes[i]; i++)
        run_rounds(job, job->sizes[i]);
}

void run_job_in_state(void **state)
{
    run_job(*state);
}
