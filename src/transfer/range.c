/* am_broadcast_range: a broadcast of part of a vector, whose offset and length all ranks check. */
#include <stdlib.h>

#include "device/staging.h"
#include "transfer/state.h"

/* A view of the range, with blocks as its elements. */
static am_status slice_vector(const am_tensor *vector, am_range range, am_tensor *part,
                              size_t *count)
{
    struct am__layout layout;
    AM__TRY(am__layout_staged(&layout, vector, false, &(struct am__staging){0}, NULL));
    AM__CHECK_ARG(vector->ndim == 1, "the vector has %d dimensions", vector->ndim);
    *part = *vector;
    part->dtype = AM_OPAQUE(layout.width);
    *count = part->shape[0] = layout.shape[0];
    return am_tensor_slice(part, 0, range, part);
}

am_status am_broadcast_range(am_comm *comm, const am_tensor *vector, am_range range, int root,
                             void *stream)
{
    static const char *const names[] = {"root", "type", "count", "offset", "length"};
    AM__TRY(am__check_handle(comm));
    am_call call = {.kind = AM_BROADCAST, .root = root, .stream = stream};
    size_t count = 0;
    am_status status = slice_vector(vector, range, &call.out, &count);
    struct am__control_gather gather = {.comm = comm,
                                        .purpose = "broadcast_range",
                                        .own.words = {(uint64_t)root, vector ? vector->dtype : 0,
                                                      count, range.start, range.length}};
    status = am__check_parameters(&gather, status, names, AM__COUNT(names));
    free(gather.answers);
    if (status == AM_ERR_MISMATCH)
        am__report_now(&comm->link, status);
    AM__TRY(status);
    return am_run(comm, &call);
}
