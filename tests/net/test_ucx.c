/* The UCX module's streams, over UCX's tcp transport on loopback. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#include "net/ucx_traffic.h"
#include "support/clock.h"
#include "support/rng.h"
#include "support/usage.h"

enum { WINDOW = 2 << 20, FLOOD = 24 << 20 };

static int variant;
static bool exits_without_stopping, connects_first;

static void echo_sizes(struct side *side)
{
    struct end *end = start_and_open(side);
    for (size_t power = 1; power < NOISE; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++) {
            if (side->index == 0)
                send_noise(end, 0, bytes);
            CHECK_EQUAL(receive_noise(end, 0, bytes), bytes);
            if (side->index == 1)
                send_noise(end, 0, bytes);
        }
    settle(end);
}

TEST(messages_of_every_size_go_both_ways)
{
    run_sides(echo_sizes, echo_sizes, 0);
}

static size_t random_size(struct rng *rng, size_t at)
{
    size_t bytes = 1 + (size_t)random_below(rng, 1 << random_below(rng, 21));
    return am__min(am__min(bytes, FLOOD - at), NOISE - at % NOISE);
}

/* Small messages follow large ones, and the owner now spins and now sleeps. */
static void *flood(void *argument)
{
    struct end *end = argument;
    struct rng rng = {(uint64_t)end->socket};
    char *part = allocate(NOISE);
    for (size_t sent = 0, got = 0; sent < FLOOD || got < FLOOD;) {
        ssize_t out =
            sent < FLOOD ? try_send(end, noise + sent % NOISE, random_size(&rng, sent)) : 0;
        ssize_t in = got < FLOOD ? try_receive(end, part, random_size(&rng, got)) : 0;
        CHECK(out >= 0 && in >= 0);
        CHECK_BYTES(part, noise + got % NOISE, (size_t)in);
        sent += (size_t)out;
        got += (size_t)in;
        if (!out && !in && one_in(&rng, 30))
            await(end, got < FLOOD, sent < FLOOD);
    }
    settle(end);
    close_end(end);
    free(part);
    return NULL;
}

static void flood_from_threads(struct side *side, int count)
{
    pthread_t threads[LINES];
    for (int line = 0; line < count; line++)
        CHECK_EQUAL(pthread_create(&threads[line], NULL, flood, &side->ends[line]), 0);
    for (int line = 0; line < count; line++)
        pthread_join(threads[line], NULL);
}

static void flood_every_line(struct side *side)
{
    start_fabric(side);
    for (int line = 0; line < LINES; line++)
        open_end(side, line);
    flood_from_threads(side, LINES);
}

TEST(threads_use_streams_to_one_peer_at_once)
{
    run_sides(flood_every_line, flood_every_line, 0);
}

/* UCX's tcp transport picks rendezvous later than InfiniBand does. */
TEST(rendezvous_keeps_the_order)
{
    setenv("UCX_RNDV_THRESH", "2048", 1);
    run_sides(flood_every_line, flood_every_line, 0);
}

static void flood_itself(struct side *side)
{
    start_fabric(side);
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, side->sockets), 0);
    open_to(side, 0, side->address, 1, 2);
    open_to(side, 1, side->address, 2, 1);
    flood_from_threads(side, 2);
}

TEST(both_ends_may_be_in_one_process)
{
    run_sides(flood_itself, start_fabric, 0);
}

static void fill_window(struct side *side)
{
    struct end *end = start_and_open(side);
    size_t sent = 0, bytes = variant ? 1 : NOISE;
    for (ssize_t some; (some = try_send(end, noise + sent, am__min(bytes, NOISE - sent)));)
        sent += (size_t)some;
    CHECK_EQUAL(sent, variant ? WINDOW / 256 : WINDOW);
    settle(end);
    CHECK_EQUAL(try_send(end, noise, 1), 0);
    wakes_within(end, false, true, 0); /* settling may have left a ring */
    CHECK(!wakes_within(end, false, true, 50));
    give_cue(side);
    send_noise(end, sent, NOISE);
    settle(end);
}

static void read_on_cue(struct side *side)
{
    struct end *end = start_and_open(side);
    await_cue(side);
    CHECK_EQUAL(receive_noise(end, 0, NOISE + 1), NOISE);
}

TEST(unread_bytes_are_bounded)
{
    for (variant = 0; variant < 2; variant++)
        run_sides(fill_window, read_on_cue, 0);
}

enum { STOPS, EXITS, IS_KILLED, PARTINGS };

static void settle_and_leave(struct side *side)
{
    struct end *end = start_and_open(side);
    send_noise(end, 0, 5);
    send_noise(end, 5, WINDOW / 2);
    settle(end);
    exits_without_stopping = variant % PARTINGS == EXITS;
    if (exits_without_stopping) /* UCX's exit handlers race with its own thread */
        (THREAD_SANITIZER ? _exit : exit)(0);
    if (variant % PARTINGS == IS_KILLED)
        raise(SIGKILL);
}

static void read_after_the_exit(struct side *side)
{
    start_fabric(side);
    struct end *end = variant < PARTINGS ? open_end(side, 0) : NULL;
    await_cue(side);
    pause_for(0.02);
    end = end ? end : open_end(side, 0);
    CHECK_EQUAL(receive_noise(end, 0, NOISE), WINDOW / 2);
    CHECK_EQUAL(try_send(end, noise, 1), AM__ENDED);
    CHECK(wakes_within(end, true, false, 0));
}

/* The receiver makes no call meanwhile, and in half of the cases has not even opened. */
TEST(settled_bytes_outlive_the_sender)
{
    for (variant = 0; variant < 2 * PARTINGS; variant++)
        run_sides(read_after_the_exit, settle_and_leave,
                  variant % PARTINGS == IS_KILLED ? SIGKILL : 0);
}

static void close_one_line(struct side *side)
{
    struct end *closing = start_and_open(side), *staying = open_end(side, 1);
    for (ssize_t sent = 0; side->index == 0 && sent != AM__ENDED;)
        if ((sent = try_send(closing, noise, NOISE)) == 0)
            await(closing, false, true);
    if (side->index == 1)
        await(closing, true, false);
    close_end(closing);
    greet(staying);
}

TEST(closing_one_stream_spares_the_others)
{
    run_sides(close_one_line, close_one_line, 0);
}

/* Gives false once the stream has ended. */
static bool chatter(struct end *end)
{
    static char part[NOISE];
    ssize_t out = try_send(end, noise, variant % 2 ? NOISE : 100);
    ssize_t in = try_receive(end, part, sizeof part);
    end->stream->ops->settled(end->stream);
    if (!out && !in)
        await(end, true, true);
    return in != AM__ENDED;
}

static void chatter_until_killed(struct side *side)
{
    struct end *end = start_and_open(side);
    if (connects_first)
        greet(end);
    while (chatter(end))
        continue;
}

static void check_stream_ends(struct side *side, struct end *end)
{
    while (chatter(end))
        continue;
    CHECK(end->stream->ops->settled(end->stream));
    CHECK_EQUAL(receive_noise(open_end(side, 1), 0, 1), 0);
}

static void start_and_wait(struct side *side)
{
    start_fabric(side);
    await_cue(side);
}

static void kill_beforehand(struct side *side)
{
    start_fabric(side);
    struct pollfd exited = {(int)syscall(SYS_pidfd_open, side->other, 0), POLLIN, 0};
    kill(side->other, SIGKILL);
    CHECK_EQUAL(poll(&exited, 1, 1000 * PATIENCE_SECONDS / 2), 1);
    check_stream_ends(side, open_end(side, 0));
}

static void kill_in_mid_flow(struct side *side)
{
    struct end *end = start_and_open(side);
    if (connects_first)
        greet(end);
    for (double deadline = now() + 2e-5 * variant * variant; now() < deadline;)
        CHECK(chatter(end));
    kill(side->other, SIGKILL);
    check_stream_ends(side, end);
}

static void kill_at_many_moments(bool once_connected)
{
    connects_first = once_connected;
    for (variant = 0; variant < 30; variant++)
        run_sides(kill_in_mid_flow, chatter_until_killed, SIGKILL);
}

TEST(a_killed_peer_ends_the_stream_quietly)
{
    run_sides(kill_beforehand, start_and_wait, SIGKILL);
    kill_at_many_moments(true);
}

TEST(a_peer_may_be_killed_while_connecting)
{
    if (!getenv("TEST_UCX_HAS_NO_ASSERTIONS"))
        skip_because("a UCX built with assertions, as Debian's is, aborts now and then");
    kill_at_many_moments(false);
}

static void check_idle(struct end *end, bool receiving, bool sending)
{
    describe("variant %d, sending %d", variant, sending);
    double before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    CHECK(!wakes_within(end, receiving, sending, 300));
    CHECK_BELOW(read_clock(CLOCK_PROCESS_CPUTIME_ID) - before, 0.05);
}

static void freeze(struct side *side)
{
    start_fabric(side);
    if (variant)
        greet(open_end(side, 0));
    await_cue(side);
    raise(SIGSTOP);
}

static bool is_stopped(pid_t pid)
{
    char path[64], letter = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d %*s %c", &letter) == 1);
    fclose(file);
    return letter == 'T';
}

static void give_up_on_the_frozen(struct side *side)
{
    start_fabric(side);
    struct end *end = variant ? open_end(side, 0) : NULL;
    if (end) {
        greet(end);
        check_idle(end, true, false);
    }
    for (give_cue(side); !is_stopped(side->other);)
        pause_for(0.001);
    pause_for(0.05); /* its other threads stop a little later */
    end = end ? end : open_end(side, 0);
    send_noise(end, 0, WINDOW / 2);
    do
        CHECK(!end->stream->ops->settled(end->stream));
    while (wakes_within(end, false, true, 50));
    check_idle(end, true, true);
    double before = now();
    stop_fabric(side);
    CHECK_BELOW(now() - before, 5);
    kill(side->other, SIGKILL);
}

TEST(a_frozen_peer_costs_no_cpu_and_delays_no_stop)
{
    for (variant = 0; variant < 2; variant++)
        run_sides(give_up_on_the_frozen, freeze, SIGKILL);
}

/* Much of a running UCX is reachable only from its own mappings, which the checker does not read.
 */
int __lsan_is_turned_off(void)
{
    return exits_without_stopping;
}

int main(void)
{
    fill_with_noise(noise, sizeof noise, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(messages_of_every_size_go_both_ways, use_loopback),
        cmocka_unit_test_setup(threads_use_streams_to_one_peer_at_once, use_loopback),
        cmocka_unit_test_setup(rendezvous_keeps_the_order, use_loopback),
        cmocka_unit_test_setup(both_ends_may_be_in_one_process, use_loopback),
        cmocka_unit_test_setup(unread_bytes_are_bounded, use_loopback),
        cmocka_unit_test_setup(settled_bytes_outlive_the_sender, use_loopback),
        cmocka_unit_test_setup(closing_one_stream_spares_the_others, use_loopback),
        cmocka_unit_test_setup(a_killed_peer_ends_the_stream_quietly, use_loopback),
        cmocka_unit_test_setup(a_peer_may_be_killed_while_connecting, use_loopback),
        cmocka_unit_test_setup(a_frozen_peer_costs_no_cpu_and_delays_no_stop, use_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
