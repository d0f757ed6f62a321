#include "support/launch.h"

#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/job_state.h"
#include "support/placement.h"

void address_reserve(struct address *address)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof name;
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(holder >= 0);
    CHECK(bind(holder, (struct sockaddr *)&name, length) == 0);
    CHECK(getsockname(holder, (struct sockaddr *)&name, &length) == 0);
    /* The holder never listens, so rank 0 may. */
    CHECK(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    address->holder = holder;
    snprintf(address->text, sizeof address->text, "127.0.0.1:%d", ntohs(name.sin_port));
}

void address_release(struct address *address)
{
    close(address->holder);
}

/* cmocka catches these and jumps to its next test, which a child must not do. */
static const int crash_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction crash_actions[COUNT(crash_signals)];

__attribute__((constructor)) static void save_crash_actions(void)
{
    for (int i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &crash_actions[i]);
}

static pid_t fork_child(void)
{
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &crash_actions[i], NULL);
    return 0;
}

void join(struct rank *self)
{
    CHECK_OK(am_comm_init(&self->options, &self->comm));
}

void check_join_refused(struct rank *self, am_status status, const char *words)
{
    CHECK_STATUS(am_comm_init(&self->options, &self->comm), status);
    CHECK(!self->comm);
    CHECK_SAYS(NULL, "%s", words);
}

void leave(struct rank *self)
{
    am_comm_destroy(self->comm);
    self->comm = NULL;
}

static void register_rank(struct rank *self)
{
    struct rank_state *rank_state = &job_state->ranks[self->index];
    rank_state->pid = getpid();
    check_as_rank(self->index, &self->comm, rank_state->description,
                  sizeof rank_state->description);
}

struct thread {
    pthread_t handle;
    const struct job *job;
    struct rank rank;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    register_rank(&thread->rank);
    thread->job->run(&thread->rank);
    leave(&thread->rank);
    return NULL;
}

static void run_threads(const struct job *job, const struct rank *model)
{
    struct thread threads[MOST_RANKS];
    am_comm *comms[MOST_RANKS];
    int size = model->size;
    CHECK_OK(am_comm_init_threads(size, &model->options, comms));
    for (int index = 0; index < size; index++) {
        struct thread *thread = &threads[index];
        *thread = (struct thread){.job = job, .rank = *model};
        thread->rank.index = index;
        thread->rank.comm = comms[index];
        CHECK(pthread_create(&thread->handle, NULL, run_thread, thread) == 0);
    }
    for (int index = 0; index < size; index++)
        pthread_join(threads[index].handle, NULL);
}

static _Noreturn void run_child(const struct job *job, struct rank *self)
{
    register_rank(self);
    enter_own_host(self);
    if (job->configure)
        job->configure(self);
    if (job->threads) {
        run_threads(job, self);
    } else {
        if (!job->unjoined) {
            join(self);
            check_links(self);
            if (getenv("TEST_CONNECT_FIRST"))
                check_all_pairs(self->comm);
        }
        job->run(self);
        leave(self);
    }
    exit(EXIT_SUCCESS); /* not _exit: the leak checker runs here */
}

int launch(const struct job *job, int size, int round, const char *address, pid_t *children)
{
    struct rank rank = {.size = size, .round = round, .is_thread = job->threads};
    rank.options = job->options;
    rank.options.struct_size = sizeof rank.options;
    if (!job->threads) {
        rank.options.size = size;
        rank.options.address = address;
    }
    int processes = job->threads ? 1 : size;
    for (int index = 0; index < processes; index++) {
        rank.index = rank.options.rank = index;
        children[index] = fork_child();
        if (children[index] == 0)
            run_child(job, &rank);
    }
    return processes;
}
