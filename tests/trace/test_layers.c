/* Marking layers, taking and assembling a trace, its agreement checks and its summaries. */
#include <stdlib.h>

#include "trace/marks.h"

static void summaries(struct rank *self)
{
    static const uint64_t items[][2] = {{100, 300}, {10, 20}, {0, 0}, {250, 100}};
    am_comm *comm = self->comm;
    CHECK_OK(am_trace_start(comm, 0));
    for (int layer = 0; layer < 3; layer++) {
        CHECK_OK(am_layer_begin(comm, "layer", 9 - layer, items[layer][self->index]));
        for (int call = 0; call < layer; call++)
            CHECK_OK(am_barrier(comm));
        CHECK_OK(am_layer_end(comm, items[layer + 1][self->index]));
        CHECK_OK(am_barrier(comm)); /* in no layer */
    }
    am_trace *trace = take(comm, 3);
    const am_trace_summary *summary = am_trace_get_summary(trace);
    CHECK(summary->ranks == 2 && summary->local_layers == 3 && summary->remote_layers == 0);
    CHECK_EQUAL(summary->peak_items, 400);
    CHECK_EQUAL(summary->collectives, 3);
    CHECK(am_trace_get_layer(trace, 0)->imbalance == 1.5);
    const am_trace_layer *last = am_trace_get_layer(trace, 2);
    CHECK(last->imbalance == 1 && last->index == 7 && last->order == 2);
    CHECK_EQUAL(am_trace_get_row(trace, 2, 0)->items_out, 250);
    CHECK(!am_trace_get_layer(trace, 3) && !am_trace_get_row(trace, 0, 2));
    am_trace_destroy(trace);

    trace = take(comm, 0);
    CHECK_EQUAL(am_trace_get_summary(trace)->peak_items, 0);
    am_trace_destroy(trace);
}

static void check_value(const am_value *value, const char *name, am_value_kind kind, int64_t number)
{
    CHECK_TEXT(value->name, name);
    CHECK(value->kind == kind && value->value == number);
}

static void named_values(struct rank *self)
{
    am_comm *comm = self->comm;
    CHECK_OK(am_trace_start(comm, 0));
    begin(comm, 0);
    CHECK_OK(am_layer_note(comm, AM_VALUE_SHARED, "bits", -5));
    CHECK_OK(am_layer_note(comm, AM_VALUE_FLAG, "spilled", 7));
    CHECK_OK(am_layer_note(comm, AM_VALUE_COUNTER, "passes", 2));
    CHECK_OK(am_layer_note(comm, AM_VALUE_COUNTER, "passes", self->index));
    if (self->index == 1)
        CHECK_OK(am_layer_note(comm, AM_VALUE_DEVICE_COUNTER, "launches", 4));
    end(comm);
    am_trace *trace = take(comm, 1);
    const am_trace_row *row = am_trace_get_row(trace, 0, 1);
    CHECK(am_trace_get_layer(trace, 0)->shared_count == 1 && row->counter_count == 2);
    check_value(am_trace_get_layer(trace, 0)->shared, "bits", AM_VALUE_SHARED, -5);
    check_value(&row->counters[0], "passes", AM_VALUE_COUNTER, 3);
    check_value(&row->counters[1], "spilled", AM_VALUE_FLAG, 1);
    check_value(row->device_counters, "launches", AM_VALUE_DEVICE_COUNTER, 4);
    CHECK(!am_trace_get_row(trace, 0, 0)->device_counters);
    am_trace_destroy(trace);
}

static void a_difference_names_layer_rank_and_values(struct rank *self)
{
    static const char *const words[] = {
        "in layer 1, \"layer\", the name is \"other\" on rank 2, \"layer\" on rank 0",
        "the index in the model is 8 on rank 2, 1 on rank 0",
        "the shared value \"bits\" is 4 on rank 2, 3 on rank 0",
        "the shared value \"bits\" is absent on rank 2, 3 on rank 0",
        "the number of collectives is 1 on rank 2, 0 on rank 0",
        "the number of group-wide exchanges is 1 on rank 2, 0 on rank 0",
        "rank 2 has 3 layers, rank 0 has 2"};
    am_comm *comm = self->comm, *alone = split(comm, self->index, 0);
    CHECK_OK(am_trace_start(comm, 0));
    for (int turn = 0; turn < COUNT(words); turn++) {
        int odd = self->index == 2 ? turn : -1;
        begin(comm, 0);
        end(comm);
        CHECK_OK(am_layer_begin(comm, odd == 0 ? "other" : "layer", odd == 1 ? 8 : 1, 0));
        if (odd != 3)
            CHECK_OK(am_layer_note(comm, AM_VALUE_SHARED, "bits", 3 + (odd == 2)));
        if (odd == 4 || odd == 5)
            CHECK_OK(odd == 4 ? am_barrier(alone) : am_all_to_all(alone, NULL, NULL, 0, AM_U8));
        end(comm);
        if (odd == 6) {
            begin(comm, 2);
            end(comm);
        }
        am_trace *trace;
        CHECK_STATUS(am_trace_take(comm, &trace), AM_ERR_MISMATCH);
        CHECK_SAYS(comm, "%s", words[turn]);
        check_usable(comm);
    }
    am_comm_destroy(alone);
}

/* As after a failure, which finds some ranks in a layer that others have not begun. */
static void a_difference_does_not_fail_later_traces(struct rank *self)
{
    am_trace *trace;
    CHECK_OK(am_trace_start(self->comm, 0));
    if (self->index == 1) {
        begin(self->comm, 0);
        end(self->comm);
    }
    CHECK_STATUS(am_trace_take(self->comm, &trace), AM_ERR_MISMATCH);
    begin(self->comm, 1);
    end(self->comm);
    trace = take(self->comm, 1);
    CHECK_EQUAL(am_trace_get_layer(trace, 0)->order, 0);
    am_trace_destroy(trace);
}

static void a_pipeline_takes_a_trace_for_each_stage(struct rank *self)
{
    int stage = self->index / 2, partner = self->index ^ 2;
    am_comm *comm = self->comm, *tp = split(comm, stage, 0);
    float rows[5] = {0};
    CHECK_OK(am_trace_start(comm, 0));
    begin(comm, stage);
    CHECK_OK(stage ? am_recv(comm, rows, 5, AM_F32, partner, 0)
                   : am_send(comm, rows, 5, AM_F32, partner, 0));
    end(comm);
    am_trace *trace = take(tp, 1);
    const am_trace_row *row = am_trace_get_row(trace, 0, 1);
    CHECK_EQUAL(stage ? row->rows_received : row->rows_sent_outside, 5);
    CHECK_EQUAL(row->bytes_sent_outside, stage ? 0 : sizeof rows);
    am_trace_destroy(trace);
    am_comm_destroy(tp);
}

static void memory_is_bounded_and_drops_are_counted(struct rank *self)
{
    CHECK_OK(am_trace_start(self->comm, 2000 * (size_t)(self->index + 1)));
    for (int layer = 0; layer < 100; layer++) {
        begin(self->comm, layer);
        end(self->comm);
    }
    am_trace *trace;
    CHECK_OK(am_trace_take(self->comm, &trace));
    const am_trace_summary *summary = am_trace_get_summary(trace);
    CHECK(summary->layers > 0 && summary->layers < 20);
    CHECK_EQUAL(summary->layers + summary->dropped_layers, 100);
    CHECK_EQUAL(am_trace_get_layer(trace, 0)->index, summary->dropped_layers);
    am_trace_destroy(trace);
}

static void off_records_nothing_and_misuse_is_refused(struct rank *self)
{
    am_comm *comm = self->comm;
    begin(comm, 0);
    end(comm);
    CHECK_OK(am_trace_start(comm, 0));
    CHECK_STATUS(am_layer_end(comm, 0), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_layer_note(comm, AM_VALUE_COUNTER, "early", 1), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_layer_begin(comm, NULL, 0, 0), AM_ERR_ARGUMENT);
    begin(comm, 1);
    CHECK_STATUS(am_layer_begin(comm, "inner", 0, 0), AM_ERR_ARGUMENT);
    CHECK_SAYS(comm, "has not ended");
    for (char name[] = "A"; *name <= 'A' + 32; ++*name)
        CHECK_STATUS(am_layer_note(comm, AM_VALUE_FLAG, name, 1),
                     *name < 'A' + 32 ? AM_OK : AM_ERR_ARGUMENT);
    end(comm);
    CHECK_OK(am_trace_stop(comm));
    begin(comm, 2);
    end(comm);
    am_trace_destroy(take(comm, 1));
}

static void one_thread_assembles_exported_rows(void **state)
{
    (void)state;
    am_comm *comms[2];
    void *rows[2];
    size_t bytes[2];
    am_trace *trace;
    CHECK_OK(am_comm_init_threads(2, NULL, comms));
    for (int rank = 0; rank < 2; rank++) {
        CHECK_OK(am_trace_start(comms[rank], 0));
        CHECK_OK(am_layer_begin(comms[rank], "only", 0, 10 + rank));
        CHECK_OK(am_layer_note(comms[rank], AM_VALUE_COUNTER, "passes", 1));
        end(comms[rank]);
        CHECK_OK(am_trace_export(comms[rank], &rows[rank], &bytes[rank]));
        am_comm_destroy(comms[rank]);
    }
    const void *given[] = {rows[0], rows[1], rows[0]};
    CHECK_OK(am_trace_assemble(given, bytes, 2, &trace));
    CHECK_EQUAL(am_trace_get_summary(trace)->peak_items, 21);
    am_trace_destroy(trace);
    CHECK_STATUS(am_trace_assemble(given + 1, bytes, 2, &trace), AM_ERR_ARGUMENT);
    while (bytes[1]--)
        CHECK_STATUS(am_trace_assemble(given, bytes, 2, &trace), AM_ERR_FORMAT);
    free(rows[0]);
    free(rows[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(summaries, .sizes = {2}),
        ON_BOTH(named_values, .sizes = {2}),
        ON_BOTH(a_difference_names_layer_rank_and_values, .sizes = {3}),
        ON_BOTH(a_difference_does_not_fail_later_traces, .sizes = {2}),
        ON_BOTH(a_pipeline_takes_a_trace_for_each_stage, .sizes = {4}),
        ON_BOTH(memory_is_bounded_and_drops_are_counted, .sizes = {1, 3}),
        ON_THREADS(off_records_nothing_and_misuse_is_refused, .sizes = {1}),
        cmocka_unit_test(one_thread_assembles_exported_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
