/* am_arg_min and am_arg_max: a search of this rank's share, and an all-reduce of the winners.
 * Statistics, errors and traces call it an all_reduce, as it matches one of AM_INDEXED elements. */
#include "allmesh/collectives.h"
#include "comm/run.h"
#include "device/staging.h"
#include "reduce/arg_extreme.h"

/* Also sets the shape of `winners`. */
static am_status search_rows(const am_tensor *share, int64_t first_index, am_op op,
                             am_tensor *winners)
{
    struct am__layout layout;
    struct am__staging staging = {0};
    AM__TRY(am__layout_staged(&layout, share, false, &staging, NULL));
    AM__CHECK_ARG(share->ndim > 0, "the share has no dimension to search along");
    AM__CHECK_ARG(am__can_search(share->dtype),
                  "%s takes floats, and integers of up to 32 bits, but not %s", am_op_name(op),
                  am_dtype_name(share->dtype));
    size_t length = share->shape[share->ndim - 1], rows = 1;
    AM__CHECK_ARG(first_index >= 0 && length <= (uint64_t)(INT64_MAX - first_index),
                  "first_index is %s", first_index < 0 ? "negative" : "too large");
    winners->ndim = share->ndim - 1;
    for (int d = 0; d < winners->ndim; d++)
        rows *= winners->shape[d] = share->shape[d];
    struct am__layout results;
    AM__TRY(am__layout_output(&results, winners, "out"));
    AM__CHECK_ARG(layout.staging || !am__overlap(&layout, &results), "the share and out overlap");

    struct am__view view;
    am__view_of(&view, &layout);
    for (size_t row = 0; row < rows && !staging.failed; row++) {
        am_indexed winner = am__search(&view, share->dtype, op, row * length, length);
        winner.index += winner.index < 0 ? 0 : first_index;
        ((am_indexed *)winners->data)[row] = winner;
    }
    return staging.failed ? AM_ERR_DEVICE : AM_OK;
}

static am_status run(am_comm *comm, const am_tensor *share, int64_t first_index, am_op op,
                     am_indexed *out)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    am__task_init(&task);
    task.call =
        (am_call){.kind = AM_ALL_REDUCE, .op = op, .in = {.data = out, .dtype = AM_INDEXED}};
    /* A call that has failed here still takes its turn, so that the other ranks hear of it. */
    am__task_set_error(&task, search_rows(share, first_index, op, &task.call.in));
    task.call.out = task.call.in;
    return am__run(comm, &task);
}

am_status am_arg_min(am_comm *comm, const am_tensor *share, int64_t first_index, am_indexed *out)
{
    return run(comm, share, first_index, AM_ARG_MIN, out);
}

am_status am_arg_max(am_comm *comm, const am_tensor *share, int64_t first_index, am_indexed *out)
{
    return run(comm, share, first_index, AM_ARG_MAX, out);
}
