#include "coll/mismatch.h"

#include <inttypes.h>
#include <stdio.h>

/* In the order of comparing: a difference in one makes the later ones moot. */
enum field { KIND, OPERATION, ROOT, DIMENSIONS, RAGGED, PARTS, TENSOR, SPLIT, MEMORY, FIELDS };

enum { FIELD_BYTES = 224, MOST_LENGTHS = 8, MOST_DISSENTERS = 3 };

struct description {
    uint64_t word; /* as in a header */
    am_status status;
    union {
        char error[AM__ERROR_BYTES];
        char fields[FIELDS][FIELD_BYTES];
    };
};

_Static_assert(sizeof(struct description) <= AM__DESCRIPTION_BYTES, "fits a header's slot");

static void append_agreed(struct am__text *text, const struct am__coll_args *args)
{
    am_tensor tensor = args->agreed;
    size_t ranks = (size_t)args->size;
    if (args->is_extended)
        tensor.dtype = args->extended.in_dtype;
    if (args->free_dim != AM__NO_DIM) {
        for (int d = 0; d < tensor.ndim; d++) {
            am__append(text, d ? ", " : "[");
            am__append(text, d == args->free_dim ? "*" : "%zu", tensor.shape[d]);
        }
        am__append(text, "] x ");
        am__append_dtype(text, tensor.dtype);
        return;
    }
    /* The contiguous calls count in pieces. */
    if (tensor.ndim == 1 && (args->traits->scatters || args->traits->gathers) &&
        tensor.shape[0] % ranks == 0) {
        am__append(text, "%zu pieces of ", ranks);
        tensor.shape[0] /= ranks;
    }
    am__append_tensor(text, &tensor);
    if (args->is_extended && am__converts(tensor.dtype, args->extended.out_dtype))
        am__append(text, " for a result in %s", am_dtype_name(args->extended.out_dtype));
}

static void append_lengths(struct am__text *text, const struct am__coll_args *args,
                           const am_range *ranges, int dim)
{
    for (int rank = 0; rank < args->size && rank < MOST_LENGTHS; rank++)
        am__append(text, "%s%zu", rank ? ":" : "", ranges[rank].length * am__args_unit(args, dim));
    if (args->size > MOST_LENGTHS)
        am__append(text, ":... (hash %" PRIx32 ")", (uint32_t)args->unevenness);
}

static void append_split(struct am__text *text, const struct am__coll_args *args)
{
    if (!args->unevenness) {
        am__append(text, "the balanced split");
        return;
    }
    am__append(text, "the split ");
    if (args->traits->scatters)
        append_lengths(text, args, args->send_ranges, args->scatter_dim);
    if (args->traits->gathers && args->gather_dim != args->scatter_dim) {
        am__append(text, args->traits->scatters ? " and the concat_split " : "");
        append_lengths(text, args, args->receive_ranges, args->gather_dim);
    }
}

static void describe(struct description *desc, const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    struct am__text texts[FIELDS] = {{0}};
    am__append(&texts[KIND], "%s", call->task->stats.name);
    if (call->task->batch > 1)
        am__append(&texts[KIND], " in a batch of %zu collectives", call->task->batch);
    am__append(&texts[OPERATION], "%s", am_op_name(args->op));
    if (args->op == AM_CUSTOM && args->combiner.operation->name)
        am__append(&texts[OPERATION], " \"%.200s\"", args->combiner.operation->name);
    am__append(&texts[PARTS], args->tells_run ? "a total of %d parts" : "no parts",
               args->extended.leaves.total);
    am__append(&texts[ROOT], "root %d", args->root);
    am__append(&texts[DIMENSIONS], "dim %d",
               args->traits->scatters ? args->scatter_dim : args->gather_dim);
    if (call->task->call.kind == AM_ALL_TO_ALL)
        am__append(&texts[DIMENSIONS], " with concat_dim %d", args->gather_dim);
    am__append(&texts[RAGGED], "ragged = %s", args->ragged ? "true" : "false");
    append_agreed(&texts[TENSOR], args);
    append_split(&texts[SPLIT], args);
    am__append(&texts[MEMORY], "tensors %s its bound device%s",
               call->task->device.op ? "on" : "outside",
               call->task->device.captured ? ", to be captured in a graph" : "");
    for (int field = 0; field < FIELDS; field++)
        snprintf(desc->fields[field], FIELD_BYTES, "%.*s", FIELD_BYTES - 1, texts[field].chars);
}

void am__post_description(struct am__collective *call)
{
    struct description *desc = (struct description *)am__header_slot(&call->exchange);
    memset(desc, 0, sizeof *desc);
    desc->word = AM__LATER_EXCHANGE;
    desc->status = call->task->status;
    if (desc->status != AM_OK) {
        am__task_error(call->task);
        snprintf(desc->error, sizeof desc->error, "%s", am__last_error());
    } else {
        describe(desc, call);
    }
    am__exchange_post(&call->exchange, sizeof *desc, NULL);
}

static const struct description *description_of(const struct am__collective *call, int rank)
{
    return (const struct description *)am__header_from(&call->exchange, rank);
}

static bool agree(const struct am__collective *call, enum field field, int one, int other)
{
    return strncmp(description_of(call, one)->fields[field],
                   description_of(call, other)->fields[field], FIELD_BYTES) == 0;
}

/* The first rank of the majority, if there is one: Boyer and Moore's vote. */
static int majority_rank(const struct am__collective *call, enum field field)
{
    int candidate = 0, lead = 0;
    for (int rank = 0; rank < call->args.size; rank++) {
        if (lead == 0)
            candidate = rank;
        lead += agree(call, field, rank, candidate) ? 1 : -1;
    }
    int first = 0;
    while (!agree(call, field, first, candidate))
        first++;
    return first;
}

static void append_field(struct am__text *text, const struct am__collective *call, enum field field,
                         int rank)
{
    am__append(text, "rank %d %s %.*s", rank, field == KIND ? "called" : "passed", FIELD_BYTES,
               description_of(call, rank)->fields[field]);
}

static bool explain_field(const struct am__collective *call, enum field field)
{
    struct am__text text = {0};
    int usual = majority_rank(call, field), dissenters = 0;
    for (int rank = 0; rank < call->args.size; rank++) {
        if (!agree(call, field, rank, usual) && ++dissenters <= MOST_DISSENTERS) {
            append_field(&text, call, field, rank);
            am__append(&text, ", ");
        }
    }
    append_field(&text, call, field, usual);
    if (dissenters > MOST_DISSENTERS)
        am__append(&text, "; %d more ranks differ from it", dissenters - MOST_DISSENTERS);
    if (dissenters)
        am__set_error("%s", text.chars);
    return dissenters;
}

am_status am__explain_mismatch(const struct am__collective *call)
{
    for (int rank = 0; rank < call->args.size; rank++) {
        const struct description *desc = description_of(call, rank);
        AM__CHECK_FORMAT(am__slot_bytes(desc) == sizeof *desc, "rank %d's header is garbled", rank);
        if (desc->status != AM_OK)
            return am__fail(desc->status, "on rank %d, %.*s", rank, AM__ERROR_BYTES, desc->error);
    }
    /* Counts that were given say more than the length that they add up to. */
    for (int field = 0; field < FIELDS; field++)
        if ((field == TENSOR && call->args.parts && explain_field(call, SPLIT)) ||
            explain_field(call, field))
            return AM_ERR_MISMATCH;
    return am__fail(AM_ERR_MISMATCH, "the ranks passed different splits");
}
