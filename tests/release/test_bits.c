/* Reductions give the bits that the release gave. The oracle could change with the library; the
 * stored digests cannot. */
#include <stdlib.h>

#include "bits.h"
#include "support/job.h"

enum { LEGAL_PAIRS = 107 }; /* of type and operation */

struct row {
    am_dtype dtype;
    am_op op;
    long ranks;
    unsigned digests[LENGTHS];
};

/* A row holds the type, the operation, the number of ranks, and the digest at each length. */
static bool read_row(FILE *table, struct row *row)
{
    char line[128], *rest;
    if (!fgets(line, sizeof line, table))
        return false;
    CHECK_OK(am_dtype_parse(strtok_r(line, " ", &rest), &row->dtype));
    CHECK_OK(am_op_parse(strtok_r(NULL, " ", &rest), &row->op));
    row->ranks = strtol(rest, &rest, 10);
    for (int i = 0; i < LENGTHS; i++)
        row->digests[i] = (unsigned)strtoul(rest, &rest, 16);
    return true;
}

static void check_all_reduce(struct rank *self, am_call call, unsigned digest)
{
    CHECK_OK(am_run(self->comm, &call));
    CHECK_EQUAL(digest_of(&call.out), digest);
}

static void check_reduce(struct rank *self, am_call call, unsigned digest)
{
    call.kind = AM_REDUCE;
    call.root = self->size - 1;
    memset(call.out.data, 0, am_tensor_bytes(&call.out));
    CHECK_OK(am_run(self->comm, &call));
    if (self->index == call.root)
        CHECK_EQUAL(digest_of(&call.out), digest);
}

static void check_reduce_scatter(struct rank *self, am_call call, unsigned digest)
{
    am_tensor whole = call.out;
    call.kind = AM_REDUCE_SCATTER;
    memset(whole.data, 0, am_tensor_bytes(&whole));
    CHECK_OK(am_tensor_share(&whole, 0, NULL, self->size, self->index, &call.out));
    CHECK_OK(am_run(self->comm, &call));
    am_call gather = {sizeof gather, AM_ALL_GATHER, .in = call.out, .out = whole};
    CHECK_OK(am_run(self->comm, &gather));
    CHECK_EQUAL(digest_of(&whole), digest);
}

static void check_row(struct rank *self, const struct row *row, char *in, char *out)
{
    for (int i = 0; i < LENGTHS - SLOW_BUILD; i++) {
        describe("%s of %zu x %s", am_op_name(row->op), lengths[i], am_dtype_name(row->dtype));
        am_call call = reduction(self->comm, in, out, lengths[i], row->dtype, row->op);
        check_all_reduce(self, call, row->digests[i]);
        check_reduce(self, call, row->digests[i]);
        check_reduce_scatter(self, call, row->digests[i]);
    }
}

static void reductions_give_the_stored_digests(struct rank *self)
{
    FILE *table = fopen(STORED_BITS, "re");
    CHECK(table);
    char *in = allocate(BUFFER_BYTES), *out = allocate(BUFFER_BYTES);
    am_dtype held = 0;
    int checked = 0;
    for (struct row row; read_row(table, &row);) {
        if (row.ranks != self->size)
            continue;
        if (row.dtype != held)
            make_input(in, held = row.dtype, self->index);
        check_row(self, &row, in, out);
        checked++;
    }
    CHECK_EQUAL(checked, LEGAL_PAIRS);
    free(in);
    free(out);
    fclose(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(reductions_give_the_stored_digests, .sizes = {1, 2, 3, 4, 5, 8, 11}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
