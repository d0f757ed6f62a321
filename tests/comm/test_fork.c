/* A forked child neither harms its parent nor hides its death. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/usage.h"

static pid_t fork_checked(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    return child;
}

static void check_exits_well(pid_t child)
{
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static _Noreturn void misuse_inherited(am_comm *comm, am_request *request, void *memory)
{
    am_comm *group;
    void *more;
    check_stuck(comm, AM_ERR_CLOSED);
    CHECK_STATUS(am_comm_split(comm, 0, 0, &group), AM_ERR_CLOSED);
    CHECK_STATUS(am_alloc(comm, 1, &more), AM_ERR_CLOSED);
    CHECK_STATUS(am_wait(request), AM_ERR_CLOSED);
    am_comm_abort(comm, "from the child");
    am_free(comm, memory);
    am_comm_destroy(comm);
    _exit(0);
}

static void inherited_handles_are_closed(struct rank *self)
{
    struct arena arena = {alloc_shared(self->comm, 1 << 20), 1 << 20};
    struct call_spec spec = plain_spec(AM_ALL_REDUCE, 50000);
    struct contiguous_case test;
    spec.arena = arena;
    contiguous_prepare(&test, self->comm, &spec);
    if (self->index == 1)
        event_time(); /* so that rank 0's request is unfinished when it forks */
    am_request *request = post(self->comm, &test.call);
    if (self->index == 0) {
        pid_t child = fork_checked();
        if (child == 0)
            misuse_inherited(self->comm, request, arena.base);
        check_exits_well(child);
        set_event_time(now());
    }
    CHECK_OK(am_wait(request));
    contiguous_verify(&test);
    check_every_kind(self->comm, 20000, arena);
}

static void child_holds_no_descriptor(struct rank *self)
{
    int descriptors = usage_now().descriptors;
    join(self);
    am_comm *group = split(self->comm, 0, 0);
    alloc_shared(group, 100);
    pid_t child = fork_checked();
    if (child == 0) {
        CHECK_EQUAL(usage_now().descriptors, descriptors);
        _exit(0);
    }
    check_exits_well(child);
    CHECK_OK(am_comm_check(self->comm));
    check_usable(group);
    am_comm_destroy(group);
}

/* The child stays for longer than a death may take to show. */
static void child_does_not_hide_a_death(struct rank *self)
{
    harness_barrier(self);
    if (self->index == self->round) {
        if (fork_checked() == 0) {
            close(STDOUT_FILENO); /* or whoever reads the test's output waits for it */
            close(STDERR_FILENO);
            pause_for(1.5);
            _exit(0);
        }
        become_victim_of_signal(self, SIGKILL, 0);
    }
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
    CHECK_BELOW(now() - event_time(), 1);
    CHECK_SAYS(self->comm, "rank %d", self->round);
}

static void children_can_form_a_job_of_their_own(struct rank *self)
{
    check_usable(self->comm);
    harness_barrier(self);
    pid_t child = fork_checked();
    if (child == 0) {
        join(self);
        check_usable(self->comm);
        leave(self);
        _exit(0);
    }
    check_exits_well(child);
    check_usable(self->comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(inherited_handles_are_closed, .sizes = {2}),
        ON_PROCESSES(inherited_handles_are_closed, .sizes = {2}, .options.progress_thread = true),
        ON_PROCESSES(child_holds_no_descriptor, .sizes = {3}, .unjoined = true),
        ON_PROCESSES(child_does_not_hide_a_death, .sizes = {3}, .rounds = 2),
        ON_PROCESSES(children_can_form_a_job_of_their_own, .sizes = {2}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
