/* Structs begin with their own size, so a program may be older or newer than the library. */
#include "support/job.h"

static void zero_stands_for_the_first_release(struct rank *self)
{
    am_stats stats = {0};
    CHECK_OK(am_run(self->comm, &(am_call){.kind = AM_BARRIER, .stats = &stats}));
    CHECK_TEXT(stats.name, "barrier");
    am_comm *alone;
    CHECK_OK(am_comm_init(&(am_options){.size = 1}, &alone));
    am_comm_destroy(alone);
}

static void a_newer_call_works_unless_it_sets_a_newer_field(struct rank *self)
{
    struct {
        am_call call;
        uint64_t newer;
    } longer = {{sizeof longer, .kind = AM_BARRIER}, 0};
    CHECK_OK(am_run(self->comm, &longer.call));
    longer.newer = 1;
    CHECK_STATUS(am_run(self->comm, &longer.call), AM_ERR_UNSUPPORTED);
    CHECK_SAYS(self->comm, "am_call");
}

static void newer_options_work_unless_they_set_a_newer_field(void **state)
{
    (void)state;
    struct {
        am_options options;
        uint64_t newer;
    } longer = {{sizeof longer, .size = 1}, 0};
    am_comm *comm;
    CHECK_OK(am_comm_init(&longer.options, &comm));
    am_comm_destroy(comm);
    longer.newer = 1;
    CHECK_STATUS(am_comm_init(&longer.options, &comm), AM_ERR_UNSUPPORTED);
    CHECK_SAYS(NULL, "am_options");
}

static void stats_keep_their_size_and_newer_fields(struct rank *self)
{
    struct {
        am_stats stats;
        uint64_t newer;
    } longer = {{.struct_size = sizeof longer}, 7};
    CHECK_OK(am_barrier(self->comm));
    CHECK_OK(am_last_stats(self->comm, &longer.stats));
    CHECK_TEXT(longer.stats.name, "barrier");
    CHECK_EQUAL(longer.stats.struct_size, sizeof longer);
    CHECK_EQUAL(longer.newer, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_THREADS(zero_stands_for_the_first_release, .sizes = {2}),
        ON_THREADS(a_newer_call_works_unless_it_sets_a_newer_field, .sizes = {1}),
        cmocka_unit_test(newer_options_work_unless_they_set_a_newer_field),
        ON_THREADS(stats_keep_their_size_and_newer_fields, .sizes = {1}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
