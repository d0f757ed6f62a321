/* Checks that all ranks passed the same parameters, before any data moves. */
#include "transfer/state.h"

#include <inttypes.h>

static void append_parameter(struct am__text *text, const char *name, uint64_t value)
{
    am__append(text, "%s ", name);
    if (strcmp(name, "type") == 0)
        am__append_dtype(text, value);
    else
        am__append(text, "%" PRIu64, value);
}

am_status am__check_parameters(struct am__control_gather *gather, am_status status,
                               const char *const *names, int count)
{
    AM__TRY(am__control_gather(gather, status));
    for (int parameter = 0; parameter < count; parameter++) {
        for (int rank = 1; rank < am_size(gather->comm); rank++) {
            if (gather->answers[rank].words[parameter] == gather->answers[0].words[parameter])
                continue;
            struct am__text text = {0};
            append_parameter(&text, names[parameter], gather->answers[rank].words[parameter]);
            am__append(&text, ", rank 0 passed ");
            append_parameter(&text, names[parameter], gather->answers[0].words[parameter]);
            return am__record_error(gather->comm, am__fail(AM_ERR_MISMATCH, "%s: rank %d passed %s",
                                                           gather->purpose, rank, text.chars));
        }
    }
    return AM_OK;
}
