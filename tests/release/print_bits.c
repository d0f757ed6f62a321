/* Prints the table of result bits, as the library that it is linked with computes them. */
#include <stdlib.h>

#include "bits.h"

static am_status print_row(am_comm *comm, char *in, char *out, am_dtype dtype, am_op op)
{
    unsigned digests[LENGTHS];
    for (int i = 0; i < LENGTHS; i++) {
        am_call call = reduction(comm, in, out, lengths[i], dtype, op);
        am_status status = am_run(comm, &call);
        if (status != AM_OK)
            return status;
        digests[i] = digest_of(&call.out);
    }
    if (am_rank(comm) == 0)
        printf("%s %s %d %08x %08x %08x %08x\n", am_dtype_name(dtype), am_op_name(op),
               am_size(comm), digests[0], digests[1], digests[2], digests[3]);
    return AM_OK;
}

static bool applies(am_op op, am_dtype dtype)
{
    uint64_t value = 0;
    return op == AM_SCALED_SUM
               ? dtype <= AM_F8_E5M2
               : am_reduce_local((const void *[]){&value}, 1, &value, 1, dtype, op) == AM_OK;
}

int main(void)
{
    static char in[BUFFER_BYTES], out[BUFFER_BYTES];
    am_comm *comm = NULL;
    am_status status = am_comm_init(NULL, &comm);
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL && status == AM_OK; dtype++) {
        make_input(in, dtype, am_rank(comm));
        for (am_op op = AM_SUM; op <= AM_SCALED_SUM && status == AM_OK; op++)
            status = applies(op, dtype) ? print_row(comm, in, out, dtype, op) : AM_OK;
    }
    if (status != AM_OK)
        fprintf(stderr, "%s\n", am_error(comm));
    am_comm_destroy(comm);
    return status != AM_OK;
}
