/* Splitting a communicator by color and key. */
#include <limits.h>
#include <string.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/paths.h"

/* The group's ranks, in order, are these ranks of the job. */
static void check_members(struct rank *self, am_comm *group, const int32_t *members, int count)
{
    int32_t own = self->index, gathered[MOST_RANKS];
    CHECK_EQUAL(am_size(group), count);
    CHECK_OK(am_all_gather(group, &own, gathered, 1, AM_I32));
    CHECK_BYTES(gathered, members, count * sizeof *members);
    CHECK_EQUAL(members[am_rank(group)], own);
    check_every_kind(group, 3000, (struct arena){0});
}

static void ordered_by_key_and_then_by_rank(struct rank *self)
{
    static const int colors[] = {INT_MAX, 0, INT_MAX, AM_NO_COLOR, INT_MAX, 7, INT_MAX, 0};
    static const int keys[] = {INT_MAX, 1, 5, 0, INT_MIN, 0, 5, 1};
    int color = colors[self->index];
    am_comm *group = self->comm;
    CHECK_OK(am_comm_split(self->comm, color, keys[self->index], &group));
    if (color == AM_NO_COLOR)
        CHECK(!group);
    else if (color == INT_MAX)
        check_members(self, group, (int32_t[]){4, 2, 6, 0}, 4);
    else if (color == 0)
        check_members(self, group, (int32_t[]){1, 7}, 2);
    else
        check_members(self, group, (int32_t[]){5}, 1);
    am_comm_destroy(group);
    check_usable(self->comm);
}

static void groups_split_again_and_outlive_their_parents(struct rank *self)
{
    int32_t column = self->index % 2, first = self->index / 4 * 4 + column;
    am_comm *half = split(self->comm, self->index / 4, -self->index);
    leave(self);
    self->comm = split(half, column, 0);
    am_comm_destroy(half);
    check_members(self, self->comm, (int32_t[]){first + 2, first}, 2);
}

/* The rows and columns of a grid, several times over, with the small colours that programs use.
 * All exist at once, and their first calls overlap. */
static void overlapping_groups_keep_their_data_apart(struct rank *self)
{
    enum { GROUPS = 8 };
    am_comm *groups[GROUPS];
    am_request *requests[GROUPS];
    int32_t sums[GROUPS];
    for (int i = 0; i < self->round; i++)
        CHECK_OK(am_barrier(self->comm));
    for (int i = 0; i < GROUPS; i++)
        groups[i] = split(self->comm, i % 2 ? self->index % 2 : self->index / 2 * 2, 0);
    for (int i = 0; i < GROUPS; i++) {
        sums[i] = 100 * i + self->index;
        am_tensor sum = am_vector(&sums[i], 1, AM_I32);
        requests[i] = post(groups[i], CALL(AM_ALL_REDUCE, AM_SUM, sum, sum, .timeout = 10));
    }
    CHECK_OK(am_wait_all(requests, GROUPS));
    for (int i = 0; i < GROUPS; i++) {
        CHECK_EQUAL(sums[i], 200 * i + self->index + (self->index ^ (i % 2 ? 2 : 1)));
        am_comm_destroy(groups[i]);
    }
}

static void groups_and_parents_fail_apart(struct rank *self)
{
    am_comm *half = split(self->comm, self->index % 2, 0);
    harness_barrier(self);
    if (self->index % 2) {
        am_comm_abort(half, NULL);
        check_stuck(half, AM_ERR_ABORTED);
    }
    check_usable(self->comm);
    harness_barrier(self);
    am_comm_abort(self->comm, NULL);
    if (self->index % 2 == 0)
        check_usable(half);
    am_comm_destroy(half);
}

static void options_are_inherited(struct rank *self)
{
    am_comm *group = split(self->comm, 0, 0);
    struct call_spec spec = plain_spec(AM_BROADCAST, 6400);
    check_spec(group, &spec);
    check_paths(last_path(group), DIRECT);
    CHECK(last_stats(group).steps >= spec.count * sizeof(float) / self->options.chunk_bytes);
    harness_barrier(self);
    if (self->index == 0)
        CHECK_STATUS(am_barrier(group), AM_ERR_TIMEOUT);
    harness_barrier(self);
    am_comm_destroy(group);
}

static void a_bad_argument_fails_every_rank(struct rank *self)
{
    am_comm *group = NULL;
    bool culprit = self->index == 1;
    CHECK_STATUS(am_comm_split(self->comm, culprit && self->round ? -2 : 0, 0,
                               culprit && !self->round ? NULL : &group),
                 AM_ERR_ARGUMENT);
    CHECK(!group);
    CHECK_SAYS(self->comm, "rank 1");
}

/* The innermost group is the job's ranks 3 and 1, in that order. */
static void errors_speak_of_the_whole_job(struct rank *self)
{
    am_comm *reversed = split(self->comm, 0, -self->index);
    am_comm *group = split(reversed, self->index % 2, 0);
    float data[2] = {0};
    am_tensor tensor = am_vector(data, 1 + (size_t)am_rank(group), AM_F32);
    am_request *request;
    if (self->index % 2) {
        CHECK_OK(am_comm_set_name(group, "dp"));
        CHECK_OK(am_post(group, CALL(AM_ALL_REDUCE, AM_SUM, tensor, tensor, .label = "rank 1"),
                         &request));
        CHECK_STATUS(am_wait_all(&request, 1), AM_ERR_MISMATCH);
        CHECK_TEXT(am_error(group),
                   "all_reduce #1 \"rank 1\": rank 1 (rank 1 of group \"dp\") passed 2 x f32, "
                   "rank 3 (rank 0 of group \"dp\") passed 1 x f32");
    } else {
        if (self->index == 2)
            am_comm_abort(group, "rank 1 is to blame");
        CHECK_STATUS(am_barrier(group), AM_ERR_ABORTED);
        CHECK_SAYS(group, "rank 2 (rank 0 of this group) aborted: rank 1 is to blame");
    }
    am_comm_destroy(group);
    am_comm_destroy(reversed);
}

static int gather_alone(const void *in, void *out, size_t bytes, void *context)
{
    (void)context;
    memcpy(out, in, bytes);
    return 0;
}

static void a_group_that_joins_by_itself_has_a_parent(struct rank *self)
{
    int number = 1 - self->index;
    am_comm *group;
    am_options options = {sizeof options, .size = 1, .all_gather = gather_alone,
                          .parent = self->comm, .parent_ranks = &number};
    CHECK_STATUS(am_comm_init(&options, &group), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "but this is rank %d of the parent", self->index);
    number = self->round ? 5000 : self->index;
    options.parent = self->round ? NULL : self->comm;
    CHECK_OK(am_comm_init(&options, &group));
    am_comm_abort(group, NULL);
    CHECK_STATUS(am_barrier(group), AM_ERR_ABORTED);
    CHECK_SAYS(group, "rank %d %s", number, number ? "(rank 0 of this group)" : "aborted");
    am_comm_destroy(group);
    check_usable(self->comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(ordered_by_key_and_then_by_rank, .sizes = {8}),
        ON_BOTH(groups_split_again_and_outlive_their_parents, .sizes = {8}),
        ON_BOTH(overlapping_groups_keep_their_data_apart, .sizes = {4}, .rounds = 2),
        ON_BOTH(groups_and_parents_fail_apart, .sizes = {4}),
        ON_BOTH(options_are_inherited, .sizes = {2},
                .options =
                    {.timeout = 0.5, .join_timeout = 30, .chunk_bytes = 64, .always_copy = true}),
        ON_BOTH(a_bad_argument_fails_every_rank, .sizes = {3}, .rounds = 2),
        ON_BOTH(errors_speak_of_the_whole_job, .sizes = {4}),
        ON_PROCESSES(a_group_that_joins_by_itself_has_a_parent, .sizes = {2}, .rounds = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
