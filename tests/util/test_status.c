/* Statuses, messages and facts about the build: what needs no communicator. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "support/check.h"

static void statuses_have_names_and_texts(void **state)
{
    (void)state;
#define CHECK_ROW(name, value, text)         \
    CHECK_TEXT(am_status_name(name), #name); \
    CHECK_TEXT(am_status_text(name), text);
    AM_STATUS_MAP(CHECK_ROW)
    CHECK_EQUAL(AM_OK, 0);
    CHECK_TEXT(am_status_name(-1), "invalid");
    CHECK_TEXT(am_status_name(1000), "invalid");
    CHECK(*am_status_text(1000));
}

static void kinds_have_names(void **state)
{
    (void)state;
    CHECK_TEXT(am_kind_name(AM_ALL_REDUCE), "all_reduce");
    CHECK_TEXT(am_kind_name(AM_EXCHANGE), "exchange");
    CHECK_TEXT(am_kind_name(0), "invalid");
    CHECK_TEXT(am_kind_name(AM_EXCLUSIVE_SCAN + 1), "invalid");
    CHECK_TEXT(am_kind_name(-1), "invalid");
}

static void *fail_to_parse(void *started_clean)
{
    am_dtype dtype;
    *(bool *)started_clean = !*am_error(NULL);
    am_dtype_parse("second", &dtype);
    return NULL;
}

static void each_thread_has_its_own_message(void **state)
{
    (void)state;
    am_dtype dtype;
    pthread_t thread;
    bool started_clean = false;
    CHECK_STATUS(am_dtype_parse("first", &dtype), AM_ERR_ARGUMENT);
    CHECK(pthread_create(&thread, NULL, fail_to_parse, &started_clean) == 0);
    pthread_join(thread, NULL);
    CHECK(started_clean);
    CHECK_SAYS(NULL, "first");
}

static void version_is_the_headers(void **state)
{
    (void)state;
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", AM_VERSION_MAJOR, AM_VERSION_MINOR,
             AM_VERSION_PATCH);
    CHECK_TEXT(am_version(), version);
}

static void usable_cpus_follow_the_affinity_mask(void **state)
{
    (void)state;
    cpu_set_t all, one;
    CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
    CHECK(am_usable_cpus() >= 1 && am_usable_cpus() <= CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    int usable = am_usable_cpus();
    CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
    CHECK_EQUAL(usable, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statuses_have_names_and_texts),
        cmocka_unit_test(kinds_have_names),
        cmocka_unit_test(each_thread_has_its_own_message),
        cmocka_unit_test(version_is_the_headers),
        cmocka_unit_test(usable_cpus_follow_the_affinity_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
