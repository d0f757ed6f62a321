/* Long broadcasts and all-gathers between hosts. A rank passes on chunks from its output as they
 * arrive, so each host takes the data in once, and sends it out about once. */
#include "coll/flow.h"
#include "coll/spanning.h"

static void open_flow(struct am__engine *all, int peer, bool sends, const struct am__layout *layout)
{
    struct am__flow *flow = sends ? &all->peers[peer].to : &all->peers[peer].from;
    am__view_of(&flow->view, layout);
    am__flow_open(all, flow, 0, layout->bytes);
    if (sends)
        am__count_sent(all->task, peer, layout->bytes);
    else
        all->task->stats.bytes_received += layout->bytes;
}

static bool step_relay(struct am__engine *all)
{
    const struct am__branch *branch = &all->spanning->branch;
    bool is_root = branch->parent == AM__NOBODY;
    bool moved =
        is_root ? am__copy_own(all) : am__receive(all, AM__COLL_DATA, branch->parent, SIZE_MAX);
    size_t held = is_root ? SIZE_MAX : all->peers[branch->parent].from.at;
    for (int i = 0; i < branch->count; i++) {
        int child = branch->children[i];
        moved |= am__push(all, &all->peers[child].to, AM__COLL_DATA, child, held);
    }
    return moved;
}

void am__start_relay(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__spanning *spanning = all->spanning;
    struct am__branch *branch = &spanning->branch;
    const struct am__layout *data = args->has_in ? &args->in : &args->out;
    all->task->stats.algorithm = "relay";
    all->step = step_relay;
    all->chunk = all->link->tuning.remote_chunk;

    /* A chain takes a step for each host and each chunk; a binary tree, two for each chunk. */
    int fan_out = data->bytes / all->chunk + 2 >= (size_t)spanning->hosts ? 1 : 2;
    am__broadcast_branch(branch, spanning->order, all->link->remote->peers, args->size, args->root,
                         args->rank, fan_out);
    am__open_own(all);
    if (branch->parent != AM__NOBODY)
        open_flow(all, branch->parent, false, data);
    for (int i = 0; i < branch->count; i++)
        open_flow(all, branch->children[i], true, data);
}

/* The rank that is some places back in the ring. */
static int rank_behind(const struct am__engine *all, int places)
{
    const struct am__spanning *spanning = all->spanning;
    return spanning->order[(spanning->place - places + all->args.size) % all->args.size];
}

/* Moves a finished flow on to its next piece that is not empty. `opened` counts pieces. */
static void open_next(struct am__engine *all, bool sends, int *opened)
{
    const struct am__coll_args *args = &all->args;
    int peer = rank_behind(all, sends ? args->size - 1 : 1);
    struct am__flow *flow = sends ? &all->peers[peer].to : &all->peers[peer].from;
    while (flow->at == flow->end && *opened < args->size - 1) {
        int owner = rank_behind(all, !sends + (*opened)++);
        size_t chunks = flow->chunks;
        struct am__layout piece = args->in;
        if (owner != args->rank)
            am__incoming_part(args, owner, &piece);
        open_flow(all, peer, sends, &piece);
        flow->chunks = chunks;
    }
}

static void open_pieces(struct am__engine *all)
{
    open_next(all, false, &all->spanning->pieces_received);
    open_next(all, true, &all->spanning->pieces_sent);
}

static bool step_ring(struct am__engine *all)
{
    const struct am__spanning *spanning = all->spanning;
    int previous = rank_behind(all, 1), next = rank_behind(all, all->args.size - 1);
    struct am__flow *to = &all->peers[next].to, *from = &all->peers[previous].from;
    /* With a lead of one, the piece to send is the one that is arriving. */
    int lead = spanning->pieces_sent - spanning->pieces_received;
    bool moved = am__push(all, to, AM__COLL_DATA, next,
                          lead < 1    ? SIZE_MAX
                          : lead == 1 ? from->at
                                      : 0);
    moved |= am__receive(all, AM__COLL_DATA, previous, SIZE_MAX);
    moved |= am__copy_own(all);
    open_pieces(all);
    return moved;
}

void am__start_ring(struct am__engine *all)
{
    struct am__flow *to = &all->peers[rank_behind(all, all->args.size - 1)].to;
    struct am__flow *from = &all->peers[rank_behind(all, 1)].from;
    all->task->stats.algorithm = "ring";
    all->step = step_ring;
    all->chunk = all->link->tuning.remote_chunk;
    all->spanning->pieces_sent = all->spanning->pieces_received = 0;
    am__flow_open(all, to, 0, 0);
    am__flow_open(all, from, 0, 0);
    am__open_own(all);
    open_pieces(all);
}
