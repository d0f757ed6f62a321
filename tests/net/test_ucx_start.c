/* Starting the UCX module: its errors, and what it must leave alone in the process. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "net/ucx_traffic.h"
#include "support/clock.h"
#include "support/rng.h"
#include "support/usage.h"

static void ignore(int number)
{
    (void)number;
}

static void keep_own_signals(struct side *side)
{
    const int numbers[] = {SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE};
    for (int i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = i % 2 ? ignore : SIG_DFL}, NULL);
    greet(start_and_open(side));
    for (int i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        CHECK(action.sa_handler == (i % 2 ? ignore : SIG_DFL));
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    kill(getpid(), SIGUSR1); /* ends the process if any thread takes it */
    pause_for(0.02);
}

TEST(the_programs_signals_stay_its_own)
{
    run_sides(keep_own_signals, keep_own_signals, 0);
}

static void restart(struct side *side)
{
    int descriptors = 0;
    for (int line = 0; line < LINES; line++) {
        start_fabric(side);
        greet(open_end(side, line));
        stop_fabric(side);
        if (line == 0)
            descriptors = count_entries("/proc/self/fd");
        CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors - line);
    }
}

TEST(a_fabric_can_start_again)
{
    run_sides(restart, restart, 0);
}

static void fail_to_start(struct side *side)
{
    char error[AM__FABRIC_ERROR_BYTES];
    setenv(side->index ? "UCX_NET_DEVICES" : "UCX_TLS", "nonesuch", 1);
    load_module(side);
    CHECK(!side->module->start(side->address, error));
    if (!strstr(error, "nonesuch"))
        check_failed(HERE, "%s", error);
}

TEST(a_failed_start_says_why)
{
    run_sides(fail_to_start, fail_to_start, 0);
}

/* UCX itself would start, on what is left. */
static void start_without_a_named_part(struct side *side)
{
    char error[AM__FABRIC_ERROR_BYTES];
    setenv("UCX_TLS", side->index ? "all" : "gdr_copy,nonesuch,tcp", 1);
    setenv("UCX_NET_DEVICES", side->index ? "nonesuch" : "lo", 1);
    load_module(side);
    CHECK(!side->module->start(side->address, error));
    if (!strstr(error, "'nonesuch'"))
        check_failed(HERE, "%s", error);
    setenv("UCX_TLS", side->index ? "^nonesuch" : "gdr_copy,tcp,rocm", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    start_fabric(side);
}

TEST(a_setting_that_cannot_be_met_is_an_error)
{
    run_sides(start_without_a_named_part, start_without_a_named_part, 0);
}

static void print_to_closed_streams(struct side *side)
{
    start_fabric(side); /* so that the test's own descriptors are open before any is closed */
    struct end *end = open_end(side, 0);
    char address[AM__FABRIC_ADDRESS_BYTES], error[AM__FABRIC_ERROR_BYTES];
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    void *second = side->module->start(address, error);
    CHECK(second);
    greet(end);
    for (int stream = STDIN_FILENO; stream <= STDOUT_FILENO; stream++)
        CHECK(write(stream, "12345678", 8) < 0 && errno == EBADF);
    side->module->stop(second);
}

TEST(no_descriptor_takes_the_place_of_a_standard_stream)
{
    run_sides(print_to_closed_streams, print_to_closed_streams, 0);
}

int main(void)
{
    fill_with_noise(noise, sizeof noise, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_programs_signals_stay_its_own, use_loopback),
        cmocka_unit_test_setup(a_fabric_can_start_again, use_loopback),
        cmocka_unit_test_setup(a_failed_start_says_why, use_loopback),
        cmocka_unit_test_setup(a_setting_that_cannot_be_met_is_an_error, use_loopback),
        cmocka_unit_test_setup(no_descriptor_takes_the_place_of_a_standard_stream, use_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
