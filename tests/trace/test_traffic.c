/* The rows, bytes and waiting that the library records for known calls. */
#include <stdlib.h>

#include "trace/marks.h"

enum { ROW_BYTES = 24, BUDGET = 64, MOST_BYTES = 4 << 20 };

static void start(struct rank *self, char **own_in, char **own_out)
{
    CHECK_OK(am_trace_start(self->comm, 0));
    *own_in = alloc_shared(self->comm, MOST_BYTES);
    *own_out = alloc_shared(self->comm, MOST_BYTES);
    begin(self->comm, 0);
}

static void check_matrices(const am_trace *trace, size_t (*rows)(int from, int to), size_t width)
{
    const am_trace_summary *summary = am_trace_get_summary(trace);
    const am_trace_layer *layer = am_trace_get_layer(trace, 0);
    size_t exchanged = 0;
    for (int to = 0; to < summary->ranks; to++) {
        size_t received = 0;
        for (int from = 0; from < summary->ranks; from++) {
            describe("from %d to %d", from, to);
            CHECK_EQUAL(layer->rows_sent[from * summary->ranks + to], rows(from, to));
            CHECK_EQUAL(layer->bytes_sent[from * summary->ranks + to], rows(from, to) * width);
            received += from == to ? 0 : rows(from, to);
        }
        CHECK_EQUAL(am_trace_get_row(trace, 0, to)->rows_received, received);
        exchanged += received;
    }
    CHECK_EQUAL(summary->rows_exchanged, exchanged);
    CHECK(layer->remote && summary->remote_layers == 1 && summary->collectives == 0);
}

static size_t ragged_rows(int from, int to)
{
    return (size_t)(from + 2 * to) % 3 * (size_t)(5 + from);
}

static void a_ragged_exchange(struct rank *self)
{
    char *in, *out;
    size_t counts[MOST_RANKS], rows = 0, chunks = 0;
    for (int peer = 0; peer < self->size; peer++) {
        rows += counts[peer] = ragged_rows(self->index, peer);
        chunks += (ragged_rows(peer, self->index) * ROW_BYTES + BUDGET - 1) / BUDGET;
    }
    start(self, &in, &out);
    CHECK_OK(am_run(self->comm, CALL(AM_EXCHANGE, .in = am_matrix(in, rows, ROW_BYTES, AM_U8),
                                     .out = am_matrix(out, 1000, ROW_BYTES, AM_U8),
                                     .send_counts = counts, .budget = BUDGET)));
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    check_matrices(trace, ragged_rows, ROW_BYTES);
    CHECK_EQUAL(am_trace_get_layer(trace, 0)->exchanges, 1);
    CHECK_EQUAL(am_trace_get_row(trace, 0, self->index)->chunks_received, chunks);
    am_trace_destroy(trace);
}

static size_t short_and_long(int from, int to)
{
    (void)from, (void)to;
    return 3 + 50000;
}

static void all_to_alls_on_the_fast_path_and_the_general_one(struct rank *self)
{
    char *in, *out;
    start(self, &in, &out);
    CHECK_OK(am_all_to_all(self->comm, in, out, 3, AM_F32));
    CHECK_OK(am_all_to_all(self->comm, in, out, 50000, AM_F32));
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    check_matrices(trace, short_and_long, sizeof(float));
    CHECK_EQUAL(am_trace_get_layer(trace, 0)->exchanges, 2);
    am_trace_destroy(trace);
}

/* The groups run backwards through the even ranks and the odd ones. */
static size_t two_ranks_down(int from, int to)
{
    return to == from - 2 ? 7 + 3000 * (size_t)(to % 2) : 0;
}

static void sends_on_a_split_count_in_the_parents_numbers(struct rank *self)
{
    char *in, *out;
    am_comm *group = split(self->comm, self->index % 2, -self->index);
    size_t rows = 7 + 3000 * (size_t)(self->index % 2);
    start(self, &in, &out);
    am_request *send = self->index < 2 ? NULL
                                       : post(group, CALL(AM_SEND, .peer = am_rank(group) + 1,
                                                          .in = am_matrix(in, rows, 6, AM_F32)));
    if (am_rank(group) > 0)
        CHECK_OK(am_run(
            group, CALL(AM_RECV, .peer = AM_ANY_SOURCE, .out = am_matrix(out, rows, 6, AM_F32))));
    CHECK_OK(am_wait_all(&send, 1));
    end(group);
    am_trace *trace = take(self->comm, 1);
    check_matrices(trace, two_ranks_down, ROW_BYTES);
    CHECK_EQUAL(am_trace_get_layer(trace, 0)->exchanges, 0);
    am_trace_destroy(trace);
    am_comm_destroy(group);
}

/* Whatever the algorithm, the matrix holds what the calls' statistics say. */
static void collectives_send_bytes_and_no_rows(struct rank *self)
{
    char *in, *out;
    size_t sent = 0, counted = 0;
    start(self, &in, &out);
    for (size_t count = 2; count < 200000; count *= 300) {
        CHECK_OK(am_all_reduce(self->comm, in, out, count, AM_F32, AM_SUM));
        sent += last_stats(self->comm).bytes_sent;
        CHECK_OK(am_gather(self->comm, in, out, count, AM_U8, 0));
        sent += last_stats(self->comm).bytes_sent;
    }
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    const am_trace_layer *layer = am_trace_get_layer(trace, 0);
    for (int to = 0; to < self->size; to++)
        counted += layer->bytes_sent[self->index * self->size + to];
    CHECK_EQUAL(counted, sent);
    CHECK(layer->collectives == 6 && !layer->remote);
    CHECK_EQUAL(am_trace_get_summary(trace)->rows_exchanged, 0);
    am_trace_destroy(trace);
}

static void a_short_gather_sends_only_to_its_root(struct rank *self)
{
    if (getenv("ALLMESH_DOMAIN_RANKS"))
        skip_because("teams send a short reduction to their leaders");
    char *in, *out;
    start(self, &in, &out);
    CHECK_OK(am_gather(self->comm, in, out, 5, AM_U8, 1));
    CHECK_OK(am_reduce(self->comm, in, out, 2, AM_U8, AM_SUM, 1));
    CHECK_OK(am_broadcast(self->comm, in, 9, AM_U8, 1));
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    CHECK_BYTES(am_trace_get_layer(trace, 0)->bytes_sent, ((uint64_t[]){0, 7, 0, 9, 0, 9, 0, 7, 0}),
                9 * sizeof(uint64_t));
    am_trace_destroy(trace);
}

static void the_others_wait_where_a_rank_is_late(struct rank *self)
{
    const double delay = 0.3;
    CHECK_OK(am_trace_start(self->comm, 0));
    harness_barrier(self);
    for (int layer = 0; layer < 3; layer++) {
        begin(self->comm, layer);
        pause_for(self->index == 1 && layer == 1 ? delay : 0);
        check_usable(self->comm);
        end(self->comm);
    }
    am_trace *trace = take(self->comm, 3);
    for (int layer = 0; layer < 3; layer++) {
        const am_trace_row *row = am_trace_get_row(trace, layer, self->index);
        CHECK((row->seconds > delay / 2) == (layer == 1));
        CHECK((row->waiting_seconds > delay / 2) == (layer == 1 && self->index != 1));
    }
    am_trace_destroy(trace);
}

static size_t rows_of_short_messages(int from, int to)
{
    return from == 1 && to == 0 ? 3 + 1000 : 0;
}

static void messages_count_what_came_and_not_the_capacity(struct rank *self)
{
    static const size_t rows[] = {3, 0, 1000};
    char *in, *out;
    am_call calls[COUNT(rows)];
    start(self, &in, &out);
    for (int i = 0; i < COUNT(rows); i++)
        calls[i] = *CALL(self->index ? AM_SEND : AM_RECV, .peer = !self->index,
                         .in = am_matrix(in, rows[i], ROW_BYTES, AM_U8),
                         .out = am_matrix(out + i * 2000 * ROW_BYTES, 2000, ROW_BYTES, AM_U8),
                         .tag = self->index ? i : AM_ANY_TAG, .up_to = true);
    am_request *cancelled = post(self->comm, CALL(AM_RECV, .out = calls->out, .peer = self->index));
    CHECK_OK(am_cancel(cancelled));
    CHECK_STATUS(am_wait(cancelled), AM_ERR_CANCELLED);
    am_request_release(post(self->comm, calls));
    CHECK_OK(am_run_batch(self->comm, calls + 1, 1));
    CHECK_EQUAL(last_stats(self->comm).bytes_received, 0);
    CHECK_OK(am_run_batch(self->comm, calls + 2, 1));
    size_t steps = last_stats(self->comm).steps;
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    check_matrices(trace, rows_of_short_messages, ROW_BYTES);
    if (self->index == 0)
        CHECK_EQUAL(am_trace_get_row(trace, 0, 0)->chunks_received,
                    1 + (steps > 1 ? steps - 1 : 1));
    am_trace_destroy(trace);
}

static void do_nothing(void *context, am_status status, const char *error)
{
    (void)context, (void)status, (void)error;
}

enum { SEND_RECV, BATCH, PROBE, WAIT_WITH_CALLBACK, WAIT_ANY_WITH_CALLBACK, WAYS };

static void trade_messages(am_comm *comm, int peer, int way)
{
    am_tensor nothing = am_vector(NULL, 0, AM_U8);
    const am_call calls[] = {*CALL(AM_SEND, .in = nothing, .peer = peer),
                             *CALL(AM_RECV, .out = nothing, .peer = peer)};
    size_t index;
    if (way == SEND_RECV) {
        CHECK_OK(am_send_recv(comm, NULL, 0, peer, 0, NULL, 0, peer, 0, AM_U8, NULL));
    } else if (way == BATCH) {
        CHECK_OK(am_run_batch(comm, calls, 2));
    } else if (way == PROBE) {
        CHECK_OK(am_probe(comm, peer, 0, NULL, NULL));
        CHECK_OK(am_run_batch(comm, calls, 2));
    } else {
        am_request *request = post(comm, &calls[1]);
        CHECK_OK(am_on_finish(request, do_nothing, NULL));
        CHECK_OK(way == WAIT_WITH_CALLBACK ? am_wait(request) : am_wait_any(&request, 1, &index));
        CHECK_OK(am_run(comm, calls));
    }
}

/* Rank 1 is late, once rank 0 has begun its layer. */
static void every_way_to_block_counts_as_waiting(struct rank *self)
{
    const double delay = 0.2;
    CHECK_OK(am_trace_start(self->comm, 0));
    begin(self->comm, 0);
    harness_barrier(self);
    pause_for(self->index ? delay : 0);
    trade_messages(self->comm, !self->index, self->index ? SEND_RECV : self->round);
    end(self->comm);
    am_trace *trace = take(self->comm, 1);
    const am_trace_row *row = am_trace_get_row(trace, 0, 0);
    CHECK(row->waiting_seconds > delay / 4 && row->waiting_seconds <= row->seconds);
    am_trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_ragged_exchange, .sizes = {1, 4, 9}),
        ON_HOSTS(a_ragged_exchange, "0011"),
        ON_BOTH(all_to_alls_on_the_fast_path_and_the_general_one, .sizes = {2, 5}),
        ON_BOTH(sends_on_a_split_count_in_the_parents_numbers, .sizes = {5}),
        ON_BOTH(collectives_send_bytes_and_no_rows, .sizes = {2, 5}),
        ON_HOSTS(collectives_send_bytes_and_no_rows, "00011"),
        ON_THREADS(a_short_gather_sends_only_to_its_root, .sizes = {3}),
        ON_BOTH(messages_count_what_came_and_not_the_capacity, .sizes = {2}),
        ON_THREADS(every_way_to_block_counts_as_waiting, .sizes = {2}, .rounds = WAYS),
        ON_BOTH(the_others_wait_where_a_rank_is_late, .sizes = {3}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
