/* am_group_call: one thread's collective on behalf of all of a group's ranks. It posts every rank's
 * part and waits for them, unless there are workers and enough bytes to be worth waking them. */
#include <stdlib.h>

#include "comm/run.h"
#include "device/staging.h"
#include "mesh/group.h"

enum { WORTH_WAKING_BYTES = 256 << 10 }; /* over all ranks */

struct part {
    am_comm *comm;
    am_call call;
    struct am__layout in, out; /* of no bytes if unused, or invalid */
    struct am__staging stagings[2];
    am_status status;
};

/* In a reduction over parts, `in` is laid out at the first that the rank holds. */
static am_status lay_out_input(struct part *part)
{
    const am_parts *parts = part->call.parts;
    am_tensor in = part->call.in;
    if (parts && (!parts->data || !parts->held.length || parts->total < 0 ||
                  parts->held.length > am__min((size_t)parts->total, AM_MAX_PARTS)))
        return AM_ERR_ARGUMENT;
    if (parts)
        in.data = (void *)parts->data[0];
    return am__layout_staged(&part->in, &in, false, &part->stagings[0], NULL);
}

static bool overlaps_input(const struct am__layout *out, const struct part *part)
{
    const am_parts *parts = part->call.parts;
    if (!parts || !part->in.bytes)
        return am__overlap(out, &part->in);
    struct am__layout in = part->in;
    for (size_t i = 0; i < parts->held.length; i++) {
        in.base = (char *)parts->data[i];
        if (am__overlap(out, &in))
            return true;
    }
    return false;
}

static void describe_part(struct part *part, const am_call *call, struct am__axis_group members,
                          int rank)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    size_t row = (size_t)rank * (size_t)members.size;
    bool is_root = members.index == call->root, moves = call->kind != AM_BARRIER;
    part->call.send_counts = call->send_counts ? call->send_counts + row : NULL;
    part->call.recv_counts = call->recv_counts ? call->recv_counts + row : NULL;
    part->call.parts = call->parts && traits->reduces ? call->parts + rank : NULL;
    part->call.stream = call->stream ? ((void *const *)call->stream)[rank] : NULL;
    part->call.stats = rank == 0 ? call->stats : NULL;
    /* An invalid tensor is for the collective to report. */
    if (!moves || (traits->from_root && !is_root) || lay_out_input(part) != AM_OK)
        part->in.bytes = 0;
    if (!moves || (traits->to_root && !is_root) ||
        am__layout_staged(&part->out, &part->call.out, false, &part->stagings[1], NULL) != AM_OK)
        part->out.bytes = 0;
}

static am_status check_no_overlap(const struct part *parts, int count)
{
    for (int writer = 0; writer < count; writer++)
        for (int other = 0; other < count; other++)
            if (other != writer && (overlaps_input(&parts[writer].out, &parts[other]) ||
                                    am__overlap(&parts[writer].out, &parts[other].out)))
                return am__fail(AM_ERR_ARGUMENT, "rank %d's output overlaps a tensor of rank %d",
                                writer, other);
    return AM_OK;
}

static void run_part(int rank, void *parts)
{
    struct part *part = (struct part *)parts + rank;
    part->status = am_run(part->comm, &part->call);
}

static void post_and_wait(am_group *group, struct part *parts)
{
    am_request *requests[AM_MAX_RANKS];
    for (int rank = 0; rank < group->size; rank++)
        parts[rank].status = am_post(parts[rank].comm, &parts[rank].call, &requests[rank]);
    for (int rank = 0; rank < group->size; rank++)
        if (requests[rank])
            parts[rank].status = am_wait(requests[rank]);
}

static am_status run_parts(am_group *group, am_axis axis, struct part *parts)
{
    size_t bytes = 0;
    for (int rank = 0; rank < group->size; rank++)
        bytes += am__max(parts[rank].in.bytes, parts[rank].out.bytes);
    AM__TRY(check_no_overlap(parts, group->size));
    if (group->workers && group->size > 1 && bytes >= WORTH_WAKING_BYTES)
        AM__TRY(am__workers_run(group->workers, run_part, parts));
    else
        post_and_wait(group, parts);

    for (int rank = 0; rank < group->size; rank++) {
        if (parts[rank].status == AM_OK)
            continue;
        struct am__axis_group members = am__axis_group_of(group->mesh, rank, axis);
        if (members.size == group->size)
            return am__fail(parts[rank].status, "%s", am_error(parts[rank].comm));
        return am__fail(parts[rank].status, "in the group that starts at the mesh's rank %d: %s",
                        members.first, am_error(parts[rank].comm));
    }
    return AM_OK;
}

static am_status call_on_all_ranks(am_group *group, am_axis axis, const am_call *call,
                                   const am_tensor *ins, const am_tensor *outs)
{
    struct part *parts = calloc((size_t)group->size, sizeof *parts);
    AM__CHECK_ALLOC(parts);
    for (int rank = 0; rank < group->size; rank++) {
        struct part *part = &parts[rank];
        part->comm = *am__comm_along(&group->places[rank], axis);
        part->call = *call;
        part->call.struct_size = sizeof *call;
        part->call.in = ins ? ins[rank] : call->in;
        part->call.out = outs ? outs[rank] : part->call.in;
        describe_part(part, call, am__axis_group_of(group->mesh, rank, axis), rank);
    }
    am_status status = run_parts(group, axis, parts);
    free(parts);
    return status;
}

am_status am_group_call(am_group *group, am_axis axis, const am_call *given, const am_tensor *ins,
                        const am_tensor *outs)
{
    am_call call;
    AM__TRY(am__check_group(group));
    AM__TRY(am__check_axis(axis));
    AM__TRY(am__read_call(given, &call));
    AM__CHECK_ARG(!am__is_message(call.kind),
                  "%s is no collective; post it on a place's communicator",
                  am_kind_name(call.kind));
    AM__TRY(am__claim_group(group));
    am_status status = call_on_all_ranks(group, axis, &call, ins, outs);
    atomic_store(&group->busy, false);
    return status;
}
