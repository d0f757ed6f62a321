/* Two forked processes, each with the UCX module. A line is a socket pair that stands in for the
 * TCP connection on which the two ends of a stream have met. */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "transport/fabric.h"

enum { LINES = 4, PATIENCE_SECONDS = 60 };

/* The test's doorbell is an eventfd, so that one poll can watch it and the line. */
struct end {
    struct am__stream line;
    struct am__stream *stream;
    am__doorbell doorbell;
    int socket, rings;
    bool line_armed;
};

struct side {
    int index;
    int cue, sockets[LINES];
    pid_t other;
    const struct am__fabric *module;
    void *fabric;
    char address[AM__FABRIC_ADDRESS_BYTES], peer_address[AM__FABRIC_ADDRESS_BYTES];
    struct end ends[LINES];
};

static inline ssize_t line_receive(struct am__stream *line, void *to, size_t room)
{
    ssize_t got = recv(((struct end *)line)->socket, to, room, MSG_DONTWAIT);
    return got > 0 ? got : got == 0 ? AM__ENDED : 0;
}

static inline void line_arm(struct am__stream *line, bool receiving, bool sending)
{
    CHECK(!sending);
    ((struct end *)line)->line_armed |= receiving;
}

static inline void line_close(struct am__stream *line)
{
    CHECK_EQUAL(close(((struct end *)line)->socket), 0);
}

static inline void ring(am__doorbell *doorbell)
{
    eventfd_write(((struct end *)((char *)doorbell - offsetof(struct end, doorbell)))->rings, 1);
}

/* Whether the doorbell rang in time. No nap covers up for a lost wake. */
static inline bool wakes_within(struct end *end, bool receiving, bool sending, int milliseconds)
{
    end->stream->ops->arm(end->stream, receiving, sending);
    struct pollfd watched[] = {{end->rings, POLLIN, 0}, {end->socket, POLLIN, 0}};
    int ready = poll(watched, end->line_armed ? 2 : 1, milliseconds);
    end->line_armed &= !watched[1].revents;
    eventfd_read(end->rings, &(eventfd_t){0});
    return ready > 0;
}

static inline void await(struct end *end, bool receiving, bool sending)
{
    CHECK(wakes_within(end, receiving, sending, 1000 * PATIENCE_SECONDS / 2));
}

static inline struct end *open_to(struct side *side, int line, const char *address,
                                  uint64_t tag_out, uint64_t tag_in)
{
    static const struct am__stream_ops line_ops = {
        .receive = line_receive, .arm = line_arm, .close = line_close};
    struct end *end = &side->ends[line];
    *end = (struct end){.line = {.ops = &line_ops},
                        .socket = side->sockets[line],
                        .rings = eventfd(0, EFD_NONBLOCK)};
    end->stream = side->module->open(
        side->fabric,
        &(struct am__fabric_end){address, tag_out, tag_in, &end->line, &end->doorbell, ring});
    CHECK(end->stream);
    return end;
}

static inline struct end *open_end(struct side *side, int line)
{
    uint64_t tag = (uint64_t)(line + 1) << 40;
    return open_to(side, line, side->peer_address, tag + side->index, tag + !side->index);
}

static inline void close_end(struct end *end)
{
    end->stream->ops->close(end->stream);
    end->stream = NULL;
    close(end->rings);
}

static inline void give_cue(const struct side *side)
{
    CHECK_EQUAL(write(side->cue, "", 1), 1);
}

/* Also returns when the other side has exited. */
static inline void await_cue(const struct side *side)
{
    CHECK(read(side->cue, &(char){0}, 1) >= 0);
}

static inline void load_module(struct side *side)
{
    void *library = dlopen(UCX_MODULE, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        check_failed(HERE, "%s", dlerror());
    side->module = dlsym(library, "am_fabric");
    CHECK(side->module);
    CHECK_EQUAL(side->module->version, AM__FABRIC_VERSION);
}

static inline void swap(const struct side *side, const void *mine, void *theirs, size_t bytes)
{
    CHECK_EQUAL(write(side->cue, mine, bytes), bytes);
    CHECK_EQUAL(recv(side->cue, theirs, bytes, MSG_WAITALL), bytes);
}

static inline void start_fabric(struct side *side)
{
    char error[AM__FABRIC_ERROR_BYTES];
    load_module(side);
    side->fabric = side->module->start(side->address, error);
    if (!side->fabric)
        check_failed(HERE, "%s", error);
    swap(side, side->address, side->peer_address, sizeof side->address);
    swap(side, &(pid_t){getpid()}, &side->other, sizeof side->other);
}

static inline void stop_fabric(struct side *side)
{
    for (int line = 0; line < LINES; line++)
        if (side->ends[line].stream)
            close_end(&side->ends[line]);
    if (side->fabric)
        side->module->stop(side->fabric);
    side->fabric = NULL;
}

static inline _Noreturn void play(int index, void (*part)(struct side *), int pairs[][2],
                                  int output)
{
    static am_comm *const no_comm;
    static char description[256];
    static struct side side;
    check_as_rank(index, &no_comm, description, sizeof description);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE_SECONDS);
    signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test */
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    side = (struct side){.index = index, .cue = pairs[LINES][index]};
    for (int line = 0; line < LINES; line++)
        side.sockets[line] = pairs[line][index];
    for (int line = 0; line <= LINES; line++)
        close(pairs[line][!index]);
    part(&side);
    stop_fabric(&side);
    exit(0);
}

/* Side 0 must exit with 0, and side 1 with that wait status. Neither may print anything. */
static inline void run_sides(void (*first)(struct side *), void (*second)(struct side *),
                             int second_status)
{
    int pairs[LINES + 1][2], statuses[2], output = memfd_create("output", 0);
    pid_t pids[2];
    fcntl(output, F_SETFL, O_APPEND);
    for (int line = 0; line <= LINES; line++)
        CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[line]), 0);
    fflush(NULL);
    for (int index = 0; index < 2; index++) {
        pids[index] = fork();
        CHECK(pids[index] >= 0);
        if (pids[index] == 0)
            play(index, index ? second : first, pairs, output);
    }
    for (int i = 0; i < 2 * (LINES + 1); i++)
        close(pairs[i / 2][i % 2]);
    waitpid(pids[0], &statuses[0], 0);
    if (statuses[0])
        kill(pids[1], SIGKILL); /* it may be stopped, and deaf to its alarm */
    waitpid(pids[1], &statuses[1], 0);
    char printed[8192] = "";
    ssize_t length = pread(output, printed, sizeof printed - 1, 0);
    close(output);
    if (length || statuses[0] || statuses[1] != second_status)
        fail_msg("wait statuses %#x and %#x; output: %s", statuses[0], statuses[1], printed);
}
