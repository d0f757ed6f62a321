#include "coll/mismatch.h"

#include <inttypes.h>
#include <stdio.h>

#include "coll/header_exchange.h"

/* In the order of comparing: a difference in one makes the later ones moot. */
enum facet { KIND, OPERATION, ROOT, DIMENSIONS, RAGGED, TENSOR, SPLIT, MEMORY, FACETS };

enum { FACET_BYTES = 248, MOST_LENGTHS = 8, MOST_DISSENTERS = 3 };

struct description {
    uint64_t word; /* as in a header */
    am_status flaw;
    union {
        char complaint[AM__ERROR_BYTES];
        char facets[FACETS][FACET_BYTES];
    };
};

_Static_assert(sizeof(struct description) <= AM__DESCRIPTION_BYTES, "fits a header's slot");

static void append_agreed(struct am__text *text, const struct am__coll_args *args)
{
    am_tensor tensor = args->agreed;
    size_t ranks = (size_t)args->size;
    if (args->free_dim != AM__NO_DIM) {
        for (int d = 0; d < tensor.ndim; d++) {
            am__append(text, d ? ", " : "[");
            am__append(text, d == args->free_dim ? "*" : "%zu", tensor.shape[d]);
        }
        am__append(text, "] x ");
        am__append_dtype(text, tensor.dtype);
        return;
    }
    /* The flat calls count in pieces. */
    if (tensor.ndim == 1 && (args->traits->scatters || args->traits->gathers) &&
        tensor.shape[0] % ranks == 0) {
        am__append(text, "%zu pieces of ", ranks);
        tensor.shape[0] /= ranks;
    }
    am__append_tensor(text, &tensor);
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
        append_lengths(text, args, args->scatters, args->scatter_dim);
    if (args->traits->gathers && args->gather_dim != args->scatter_dim) {
        am__append(text, args->traits->scatters ? " and the concat_split " : "");
        append_lengths(text, args, args->gathers, args->gather_dim);
    }
}

static void describe(struct description *description, const struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__text texts[FACETS] = {{0}};
    am__append(&texts[KIND], "%s", all->task->stats.name);
    am__append(&texts[OPERATION], "%s", am_op_name(args->op));
    am__append(&texts[ROOT], "root %d", args->root);
    am__append(&texts[DIMENSIONS], "dim %d",
               args->traits->scatters ? args->scatter_dim : args->gather_dim);
    if (all->task->call.kind == AM_ALL_TO_ALL)
        am__append(&texts[DIMENSIONS], " with concat_dim %d", args->gather_dim);
    am__append(&texts[RAGGED], "ragged = %s", args->ragged ? "true" : "false");
    append_agreed(&texts[TENSOR], args);
    append_split(&texts[SPLIT], args);
    am__append(&texts[MEMORY], "tensors %s its bound device",
               all->task->device_op ? "on" : "outside");
    for (int facet = 0; facet < FACETS; facet++)
        snprintf(description->facets[facet], FACET_BYTES, "%.*s", FACET_BYTES - 1,
                 texts[facet].chars);
}

void am__publish_description(struct am__engine *all)
{
    struct description *description = (struct description *)am__header_slot(all);
    memset(description, 0, sizeof *description);
    description->word = AM__LATER_ROUND;
    description->flaw = all->task->status;
    if (description->flaw != AM_OK) {
        am__task_error(all->task);
        snprintf(description->complaint, sizeof description->complaint, "%s", am__last_error());
    } else {
        describe(description, all);
    }
    am__open_round(all, sizeof *description);
}

static const struct description *description_of(const struct am__engine *all, int rank)
{
    return (const struct description *)all->peers[rank].header;
}

static bool agree(const struct am__engine *all, enum facet facet, int one, int other)
{
    return strncmp(description_of(all, one)->facets[facet],
                   description_of(all, other)->facets[facet], FACET_BYTES) == 0;
}

/* The first rank of the majority, if there is one: Boyer and Moore's vote. */
static int spokesman(const struct am__engine *all, enum facet facet)
{
    int candidate = 0, lead = 0;
    for (int rank = 0; rank < all->args.size; rank++) {
        if (lead == 0)
            candidate = rank;
        lead += agree(all, facet, rank, candidate) ? 1 : -1;
    }
    int first = 0;
    while (!agree(all, facet, first, candidate))
        first++;
    return first;
}

static void append_claim(struct am__text *text, const struct am__engine *all, enum facet facet,
                         int rank)
{
    am__append(text, "rank %d %s %.*s", rank, facet == KIND ? "called" : "passed", FACET_BYTES,
               description_of(all, rank)->facets[facet]);
}

static bool explain_facet(const struct am__engine *all, enum facet facet)
{
    struct am__text text = {0};
    int usual = spokesman(all, facet), dissenters = 0;
    for (int rank = 0; rank < all->args.size; rank++) {
        if (!agree(all, facet, rank, usual) && ++dissenters <= MOST_DISSENTERS) {
            append_claim(&text, all, facet, rank);
            am__append(&text, ", ");
        }
    }
    append_claim(&text, all, facet, usual);
    if (dissenters > MOST_DISSENTERS)
        am__append(&text, "; %d more ranks differ from it", dissenters - MOST_DISSENTERS);
    if (dissenters)
        am__set_error("%s", text.chars);
    return dissenters;
}

am_status am__explain(const struct am__engine *all)
{
    for (int rank = 0; rank < all->args.size; rank++) {
        const struct description *description = description_of(all, rank);
        if (am__slot_bytes(description) != sizeof *description)
            return am__fail(AM_ERR_FORMAT, "rank %d's header is garbled", rank);
        if (description->flaw != AM_OK)
            return am__fail(description->flaw, "on rank %d, %.*s", rank, AM__ERROR_BYTES,
                            description->complaint);
    }
    for (int facet = 0; facet < FACETS; facet++)
        if (explain_facet(all, facet))
            return AM_ERR_MISMATCH;
    return am__fail(AM_ERR_MISMATCH, "the ranks passed different splits");
}
