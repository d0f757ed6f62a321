/* One thread calls each collective for all of a group's ranks. In round 1 it has workers. */
#include <pthread.h>
#include <stdlib.h>

#include "mesh/groups.h"
#include "support/guarded_tensor.h"

enum { TP = 2, PP = 3, DP = 2, RANKS = TP * PP * DP };

/* One call over the whole mesh. Each rank's input is seeded by its group and its index there. */
struct general_case {
    am_call call;
    struct shape shape;
    int size; /* of a group */
    size_t send_counts[RANKS * RANKS], recv_counts[RANKS * RANKS];
};

static am_range share_of(const struct general_case *test, int dim, int index)
{
    am_range range;
    CHECK_OK(am_split_range(NULL, test->shape.lengths[dim], test->size, index, &range));
    return range;
}

static struct array cut(const struct general_case *test, struct array whole, int dim, int index)
{
    return array_cut(whole, dim, share_of(test, dim, index));
}

static struct array input_of(const struct general_case *test, uint64_t seed, int index)
{
    am_kind kind = test->call.kind;
    if (kind == AM_ALL_GATHER || kind == AM_GATHER || kind == AM_ALL_TO_ALL)
        return cut(test, array_input(test->shape, 0, seed, 0), kind != AM_ALL_TO_ALL, index);
    return array_input(test->shape, test->call.op, seed, index);
}

static struct array result_of(const struct general_case *test, uint64_t seed, int index)
{
    am_kind kind = test->call.kind;
    if (kind == AM_EXCHANGE) {
        struct array parts[RANKS];
        for (int sender = 0; sender < test->size; sender++)
            parts[sender] = cut(test, input_of(test, seed, sender), 0, index);
        return array_join(parts, test->size, 0);
    }
    int source = kind == AM_SCATTER || kind == AM_BROADCAST ? test->call.root : 0;
    struct array whole = test->call.op
                             ? array_reduction(test->shape, test->call.op, seed, test->size)
                             : array_input(test->shape, 0, seed, source);
    bool cuts = kind == AM_REDUCE_SCATTER || kind == AM_SCATTER || kind == AM_ALL_TO_ALL;
    return cuts ? cut(test, whole, 1, index) : whole;
}

/* Returns the rank's index in its group. */
static int locate(const am_group *group, int rank, am_axis axis, int *first)
{
    int members[RANKS], index = 0;
    CHECK_OK(am_mesh_members(am_group_mesh(group), rank, axis, members));
    while (members[index] != rank)
        index++;
    *first = members[0];
    return index;
}

static void check_kind(am_group *group, am_axis axis, am_kind kind, size_t columns)
{
    describe("%s of %zu columns along axis %d", am_kind_name(kind), columns, axis);
    am_stats stats = {.struct_size = sizeof stats};
    struct general_case test = {*CALL(kind, kind_reduces(kind) ? AM_SUM : 0, .root = 1, .dim = 1,
                                      .send_counts = test.send_counts,
                                      .recv_counts = test.recv_counts, .stats = &stats),
                                {AM_F32, 2, {7, columns}},
                                .size = am_mesh_axis_size(am_group_mesh(group), axis)};
    struct rng rng = {kind * 10 + axis};
    struct arena heap = {0};
    struct guarded_tensor inputs[RANKS], outputs[RANKS] = {0};
    am_tensor ins[RANKS], outs[RANKS] = {0};
    for (int rank = 0, first; rank < RANKS; rank++) {
        int index = locate(group, rank, axis, &first);
        struct array input = input_of(&test, first, index);
        inputs[rank] = random_guarded_tensor(&rng, input.shape, &heap);
        guarded_fill(&inputs[rank], ins[rank] = inputs[rank].view, input);
        for (int peer = 0; peer < test.size; peer++)
            test.send_counts[rank * test.size + peer] = share_of(&test, 0, peer).length;
        if ((kind == AM_REDUCE || kind == AM_GATHER) && index != test.call.root)
            continue;
        struct array result = result_of(&test, first, index);
        outputs[rank] = random_guarded_tensor(&rng, result.shape, &heap);
        guarded_expect(&outputs[rank], outs[rank] = outputs[rank].view, result);
    }
    CHECK_OK(am_group_call(group, axis, &test.call, ins, outs));
    CHECK_TEXT(stats.name, am_kind_name(kind));
    CHECK_EQUAL(stats.participants, test.size);
    for (int rank = 0, first; rank < RANKS; rank++) {
        guarded_verify(&inputs[rank]);
        guarded_verify(&outputs[rank]);
        for (int peer = 0; kind == AM_EXCHANGE && peer < test.size; peer++)
            CHECK_EQUAL(test.recv_counts[rank * test.size + peer],
                        share_of(&test, 0, locate(group, rank, axis, &first)).length);
    }
}

/* The wider tensors are worth waking the workers for. */
static void every_kind_along_every_axis(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round);
    for (am_axis axis = AM_AXIS_TP; axis <= AM_AXIS_ALL; axis++) {
        for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
            check_kind(group, axis, kind, 5);
            check_kind(group, axis, kind, 1201);
        }
        check_kind(group, axis, AM_EXCHANGE, 5);
        check_kind(group, axis, AM_EXCHANGE, 1201);
        CHECK_OK(am_group_call(group, axis, CALL(AM_BARRIER), NULL, NULL));
        const am_place *place = place_of(group, 5);
        am_comm *comms[] = {NULL, place->tp, place->pp, place->dp, place->world};
        CHECK_TEXT(last_stats(comms[axis]).name, "barrier");
    }
    am_group_destroy(group);
}

/* Each rank's tensor is a column of one matrix, filled with the rank's number. */
struct columns {
    size_t rows;
    int32_t (*matrix)[RANKS];
    am_tensor tensors[RANKS];
};

static struct columns new_columns(size_t rows)
{
    struct columns columns = {rows, .matrix = allocate(rows * sizeof *columns.matrix)};
    for (int rank = 0; rank < RANKS; rank++) {
        columns.tensors[rank] =
            (am_tensor){&columns.matrix[0][rank], AM_I32, 1, .shape = {rows}, .strides = {RANKS}};
        for (size_t row = 0; row < rows; row++)
            columns.matrix[row][rank] = rank;
    }
    return columns;
}

static void check_rows(const struct columns *columns, const int32_t expected[RANKS])
{
    for (size_t row = 0; row < columns->rows; row++)
        CHECK_BYTES(columns->matrix[row], expected, sizeof *columns->matrix);
}

static void in_place_and_from_any_root(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round);
    for (int root = 0; root < RANKS; root++) {
        struct columns columns = new_columns(root % 2 ? 3 : 6000);
        int32_t expected[RANKS];
        for (int rank = 0; rank < RANKS; rank++)
            expected[rank] = root;
        CHECK_OK(am_group_call(group, AM_AXIS_ALL, CALL(AM_BROADCAST, .root = root),
                               columns.tensors, NULL));
        check_rows(&columns, expected);
        free(columns.matrix);
    }
    struct columns columns = new_columns(6000);
    CHECK_OK(am_group_call(group, AM_AXIS_PP, CALL(AM_ALL_REDUCE, AM_SUM), columns.tensors, NULL));
    check_rows(&columns, (int32_t[]){6, 9, 6, 9, 6, 9, 24, 27, 24, 27, 24, 27});
    free(columns.matrix);
    am_group_destroy(group);
}

static void broadcast_from_outside_the_group(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round);
    for (am_axis axis = AM_AXIS_TP; axis <= AM_AXIS_ALL; axis++) {
        struct columns columns = new_columns(axis % 2 ? 3 : 6000);
        int32_t value = 77, expected[RANKS];
        am_tensor outside = {&value, AM_I32, 1, .repeated = true, .shape = {columns.rows}};
        for (int rank = 0; rank < RANKS; rank++)
            expected[rank] = value;
        CHECK_OK(
            am_group_call(group, axis, CALL(AM_BROADCAST, .in = outside), NULL, columns.tensors));
        check_rows(&columns, expected);
        free(columns.matrix);
    }
    am_group_destroy(group);
}

static void a_mismatch_names_its_group(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round);
    struct columns columns = new_columns(6000);
    columns.tensors[9].shape[0]--;
    CHECK_STATUS(
        am_group_call(group, AM_AXIS_TP, CALL(AM_ALL_REDUCE, AM_SUM), columns.tensors, NULL),
        AM_ERR_MISMATCH);
    CHECK_SAYS(NULL, "the group that starts at the mesh's rank 8");
    CHECK_SAYS(NULL, "5999 x i32");
    CHECK_OK(am_group_call(group, AM_AXIS_ALL, CALL(AM_BARRIER), NULL, NULL));
    free(columns.matrix);
    am_group_destroy(group);
}

static void bad_calls_leave_the_group_usable(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round);
    struct columns columns = new_columns(3);
    const am_tensor *ins = columns.tensors;
    const am_call *sum = CALL(AM_ALL_REDUCE, AM_SUM);
    CHECK_STATUS(am_group_call(group, 0, sum, ins, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, NULL, ins, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, CALL(0), ins, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, sum, NULL, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, CALL(AM_SEND), ins, NULL), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "send is no collective");
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, CALL(AM_BROADCAST, .root = TP), ins, NULL),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "root 2");
    columns.tensors[7] = columns.tensors[2];
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, sum, ins, NULL), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "rank 2's output overlaps a tensor of rank 7");
    check_rows(&columns, (int32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    check_kind(group, AM_AXIS_TP, AM_ALL_REDUCE, 5);
    free(columns.matrix);
    am_group_destroy(group);
}

static void an_output_may_be_a_part_only_of_its_own_rank(struct rank *self)
{
    am_group *group = new_group(2, 1, 1, self->round);
    int32_t values[] = {1, 2, 4, 0};
    const void *data[] = {&values[0], &values[1], &values[2]};
    am_parts parts[] = {{3, {0, 1}, data, NULL}, {3, {1, 2}, data + 1, NULL}};
    const am_call *sum = CALL(AM_ALL_REDUCE, AM_SUM, am_vector(NULL, 1, AM_I32), .parts = parts);
    am_tensor outs[] = {am_vector(&values[2], 1, AM_I32), am_vector(&values[3], 1, AM_I32)};
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, sum, NULL, outs), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "rank 0's output overlaps a tensor of rank 1");
    outs[0].data = &values[0];
    CHECK_OK(am_group_call(group, AM_AXIS_TP, sum, NULL, outs));
    CHECK_BYTES(values, ((int32_t[]){7, 2, 4, 7}), sizeof values);
    parts[1].held.length = SIZE_MAX;
    CHECK_STATUS(am_group_call(group, AM_AXIS_TP, sum, NULL, outs), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "pass the last of 3");
    am_group_destroy(group);
}

static void *close_soon(void *group)
{
    pause_for(0.02);
    am_group_close(group);
    return NULL;
}

static void another_thread_closes_it_during_calls(struct rank *self)
{
    am_group *group = new_group(TP, PP, DP, self->round % 2);
    struct columns columns = new_columns(20000);
    pthread_t closer;
    am_status status = AM_OK;
    CHECK(pthread_create(&closer, NULL, close_soon, group) == 0);
    while (status == AM_OK)
        status =
            am_group_call(group, AM_AXIS_PP, CALL(AM_ALL_REDUCE, AM_MAX), columns.tensors, NULL);
    free(columns.matrix); /* at once, so that a sanitizer sees a rank that still uses it */
    CHECK_STATUS(status, AM_ERR_CLOSED);
    pthread_join(closer, NULL);
    am_group_destroy(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALONE(every_kind_along_every_axis, 2),
        ALONE(in_place_and_from_any_root, 2),
        ALONE(broadcast_from_outside_the_group, 2),
        ALONE(a_mismatch_names_its_group, 2),
        ALONE(bad_calls_leave_the_group_usable, 2),
        ALONE(another_thread_closes_it_during_calls, 6),
        ALONE(an_output_may_be_a_part_only_of_its_own_rank, 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
