#include "trace/agreement.h"

#include <inttypes.h>
#include <string.h>

#include "util/error.h"

static const struct am__value *find_shared(const struct am__row *row, const char *name)
{
    const struct am__value *value = am__values_of(row);
    for (uint32_t i = 0; i < row->values; i++, value++)
        if (value->kind == AM_VALUE_SHARED && strcmp(value->name, name) == 0)
            return value;
    return NULL;
}

static void append_value(struct am__text *text, int rank, const struct am__value *value)
{
    if (value)
        am__append(text, "%" PRId64 " on rank %d", value->value, rank);
    else
        am__append(text, "absent on rank %d", rank);
}

/* Goes through the names that `source`, one of the two rows, has. */
static bool shared_values_differ(struct am__text *text, const struct am__row *source,
                                 const struct am__row *first, const struct am__row *row, int rank)
{
    const struct am__value *value = am__values_of(source);
    for (uint32_t i = 0; i < source->values; i++, value++) {
        const struct am__value *ours = find_shared(row, value->name),
                               *theirs = find_shared(first, value->name);
        if (ours == theirs || (ours && theirs && ours->value == theirs->value))
            continue;
        am__append(text, "the shared value \"%s\" is ", value->name);
        append_value(text, rank, ours);
        am__append(text, ", ");
        append_value(text, 0, theirs);
        return true;
    }
    return false;
}

static bool rows_differ(struct am__text *text, const struct am__row *first,
                        const struct am__row *row, int rank)
{
    const struct {
        const char *name;
        int64_t ours, theirs;
    } fields[] = {
        {"index in the model", row->index, first->index},
        {"number of collectives", (int64_t)row->collectives, (int64_t)first->collectives},
        {"number of group-wide exchanges", (int64_t)row->exchanges, (int64_t)first->exchanges},
    };
    if (strcmp(row->name, first->name) != 0) {
        am__append(text, "the name is \"%s\" on rank %d, \"%s\" on rank 0", row->name, rank,
                   first->name);
        return true;
    }
    for (size_t i = 0; i < AM__COUNT(fields); i++) {
        if (fields[i].ours != fields[i].theirs) {
            am__append(text, "the %s is %" PRId64 " on rank %d, %" PRId64 " on rank 0",
                       fields[i].name, fields[i].ours, rank, fields[i].theirs);
            return true;
        }
    }
    return shared_values_differ(text, first, first, row, rank) ||
           shared_values_differ(text, row, first, row, rank);
}

am_status am__check_agreement(const struct am__row *first, const struct am__row *row, size_t layer,
                              int rank)
{
    struct am__text text;
    text.length = 0;
    if (!rows_differ(&text, first, row, rank))
        return AM_OK;
    return am__fail(AM_ERR_MISMATCH, "in layer %zu, \"%s\", %s", layer, first->name, text.chars);
}
