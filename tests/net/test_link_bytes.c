/* Two hosts exchange no more than the fixed tree demands, as the kernel counts it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/placement.h"

enum {
    VECTOR_BYTES = 12 << 20,
    /* Ethernet, IPv4, and TCP with timestamps. A veth counts a packet that GSO has not cut as one,
     * with one such header, so what remains is TCP payload at any MTU. */
    HEADER_BYTES = 14 + 20 + 32,
    /* The first call opens connections, and on a busy machine TCP may send a segment twice. */
    TRIES = 3,
};

/* The least that rank 0's host can send if each host owns half of the vector, in vectors. Of 3 + 3
 * ranks each host holds two subtrees, and so sends two partials for the other's half. */
static const struct row {
    const char *name;
    am_kind kind;
    double of_4_and_4, of_3_and_3;
} rows[] = {
    {"all-reduce", AM_ALL_REDUCE, 1.0, 1.5},
    {"reduce-scatter", AM_REDUCE_SCATTER, 0.5, 1.0},
    {"all-gather", AM_ALL_GATHER, 0.5, 0.5},
    {"reduce to rank 0", AM_REDUCE, 0.5, 1.0},
};

struct payload {
    double received, sent;
};

static double read_payload(char **columns)
{
    double numbers[8]; /* bytes, packets, and six kinds of fault */
    for (int i = 0; i < COUNT(numbers); i++)
        numbers[i] = strtod(*columns, columns);
    return numbers[0] - HEADER_BYTES * numbers[1];
}

static struct payload count_on_own_host(void)
{
    char line[512], *columns = NULL;
    FILE *table = fopen("/proc/thread-self/net/dev", "r");
    CHECK(table);
    while (!columns && fgets(line, sizeof line, table))
        columns = strstr(line, "eth0:");
    fclose(table);
    CHECK(columns);
    columns += strlen("eth0:");
    double received = read_payload(&columns);
    return (struct payload){received, read_payload(&columns)};
}

static am_status run(const struct rank *self, am_kind kind, const float *in, float *out)
{
    size_t count = VECTOR_BYTES / sizeof *in, piece = count / (size_t)self->size;
    switch (kind) {
    case AM_ALL_REDUCE:
        return am_all_reduce(self->comm, in, out, count, AM_F32, AM_SUM);
    case AM_REDUCE_SCATTER:
        return am_reduce_scatter(self->comm, in, out, piece, AM_F32, AM_SUM);
    case AM_ALL_GATHER:
        return am_all_gather(self->comm, in, out, piece, AM_F32);
    default:
        return am_reduce(self->comm, in, out, count, AM_F32, AM_SUM, 0);
    }
}

/* In vectors. */
static struct payload count_call(struct rank *self, am_kind kind, const float *in, float *out)
{
    struct payload least = {0};
    for (int i = 0; i < TRIES; i++) {
        struct payload before = count_on_own_host();
        harness_barrier(self);
        CHECK_OK(run(self, kind, in, out));
        harness_barrier(self);
        struct payload after = count_on_own_host();
        struct payload call = {(after.received - before.received) / VECTOR_BYTES,
                               (after.sent - before.sent) / VECTOR_BYTES};
        if (i == 0 || call.received + call.sent < least.received + least.sent)
            least = call;
    }
    return least;
}

static bool is_near_least(const struct row *row, struct payload counted, double least)
{
    /* Half of the other host's values must come, so a smaller count would be a wrong one. */
    CHECK_BELOW(0.49, counted.received);
    /* A reduce's other host sends its half of the result too. */
    double both_ways = 2 * least + (row->kind == AM_REDUCE ? 0.5 : 0);
    return counted.sent <= 1.05 * least && counted.sent + counted.received <= 1.05 * both_ways;
}

static void the_link_carries_within_5_percent_of_the_least(struct rank *self)
{
    need_namespaces();
    float *in = allocate(VECTOR_BYTES), *out = allocate(VECTOR_BYTES);
    int above = 0;
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        struct payload counted = count_call(self, row->kind, in, out);
        double least = self->size == 8 ? row->of_4_and_4 : row->of_3_and_3;
        if (self->index != 0)
            continue;
        print_message("%d + %d, %-16s rank 0's host sent %.3f (least %.1f), received %.3f\n",
                      self->size / 2, self->size / 2, row->name, counted.sent, least,
                      counted.received);
        above += !is_near_least(row, counted, least);
    }
    free(in);
    free(out);
    CHECK_EQUAL(above, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(the_link_carries_within_5_percent_of_the_least, "00001111"),
        ON_HOSTS(the_link_carries_within_5_percent_of_the_least, "000111"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
