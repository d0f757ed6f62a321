#include "transfer/terms.h"

#include <inttypes.h>

static void append_term(struct am__text *text, const char *name, uint64_t value)
{
    am__append(text, "%s ", name);
    if (strcmp(name, "type") == 0)
        am__append_dtype(text, value);
    else
        am__append(text, "%" PRIu64, value);
}

am_status am__agree_on(struct am__control_gather *poll, am_status status, const char *const *names,
                       int count)
{
    AM__TRY(am__control_gather(poll, status));
    for (int term = 0; term < count; term++) {
        for (int rank = 1; rank < am_size(poll->comm); rank++) {
            if (poll->answers[rank].words[term] == poll->answers[0].words[term])
                continue;
            struct am__text text = {0};
            append_term(&text, names[term], poll->answers[rank].words[term]);
            am__append(&text, ", rank 0 passed ");
            append_term(&text, names[term], poll->answers[0].words[term]);
            return am__record_error(poll->comm, am__fail(AM_ERR_MISMATCH, "%s: rank %d passed %s",
                                                         poll->purpose, rank, text.chars));
        }
    }
    return AM_OK;
}
