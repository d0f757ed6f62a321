/* Moves the chunks of one batch. If there are two ranks, or all share a host and lack the same
 * chunks, each chunk is one ordinary broadcast. Otherwise it is a pipelined chain broadcast: a
 * chunk goes down a chain of the ranks that lack it, host after host, and a rank forwards one chunk
 * while it receives the next. Before a chunk moves, its two ends exchange headers, so either can
 * stop the transfer. */
#include "comm/run.h"
#include "transfer/state.h"

/* Tags below zero are the library's. */
enum { READY_TAG = -1, HEADER_TAG = -2, CHUNK_TAG = -3 };

struct chunk_header {
    uint64_t stops;
    XXH128_hash_t digest;
};

static am_tensor chunk_tensor(const struct am__transfer_state *state, size_t chunk)
{
    return am_vector(am__chunk_buffer(state, chunk), am__chunk_range(state, chunk).length, AM_U8);
}

static void add_stats(struct am__transfer_state *state, const struct am__task *task)
{
    state->stats.steps += task->stats.steps;
    state->stats.bytes_sent += task->stats.bytes_sent;
    state->stats.bytes_received += task->stats.bytes_received;
    state->stats.zero_copy |= task->stats.zero_copy;
}

/* *all_stop tells that every rank has heard of a stop, and that the chunk has not moved. */
static am_status broadcast_chunk(struct am__transfer_state *state, size_t chunk, bool *all_stop)
{
    struct am__task task;
    struct chunk_header header = {0};
    if (state->is_root)
        header.digest = am__load_chunk(state, chunk);
    header.stops = state->stopped;
    am_tensor words = am_vector(&header, sizeof header / sizeof(uint64_t), AM_U64),
              data = chunk_tensor(state, chunk);
    am_call share = {.kind = AM_ALL_REDUCE, .op = AM_OR, .in = words, .out = words};
    AM__TRY(am__run(state->comm, am__transfer_task(state, &task, share)));
    *all_stop = state->stopped = header.stops;
    if (*all_stop)
        return AM_OK;
    am__transfer_task(state, &task, (am_call){.kind = AM_BROADCAST, .out = data});
    if (state->transfer.data && !state->transfer.verify)
        task.whole_bytes = am_plan_bytes(&state->transfer.plan);
    AM__TRY(am__run(state->comm, &task));
    add_stats(state, &task);
    if (!state->is_root)
        am__store_chunk(state, chunk, header.digest);
    return AM_OK;
}

static am_status broadcast_directly(struct am__transfer_state *state, int receiver)
{
    bool all_stop = false;
    for (size_t chunk = state->first; chunk < state->end && !all_stop; chunk++) {
        bool moves = am__lacks(state, receiver, chunk);
        if (moves)
            AM__TRY(broadcast_chunk(state, chunk, &all_stop));
        am__report_progress(state, chunk + 1, !moves);
    }
    return AM_OK;
}

struct chain {
    int ranks[AM_MAX_RANKS]; /* the root, its host's other ranks, then the other hosts' */
    int size, own;
    uint64_t moving[AM__BATCH_CHUNKS / 64]; /* the chunks that any rank lacks */
    size_t lag;         /* the most steps by which a rank can be behind the root */
    bool has_one_route; /* all chunks pass through the same ranks */
};

static void form_chain(struct chain *chain, const struct am__link *link, int root)
{
    int order[AM_MAX_RANKS];
    const struct am__peer_info *peers = am__peer_infos(link);
    am__order_by_host(order, peers, link->size);
    *chain = (struct chain){.ranks = {root}, .size = 1};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < link->size; i++) {
            bool is_local = !peers || peers[order[i]].host == peers[root].host;
            if (order[i] == root || is_local != (pass == 0))
                continue;
            chain->own = order[i] == link->rank ? chain->size : chain->own;
            chain->ranks[chain->size++] = order[i];
        }
    }
}

static void survey_routes(struct chain *chain, const struct am__transfer_state *state)
{
    static const uint64_t none[AM__BATCH_CHUNKS / 64];
    const struct am__contribution *answers = state->gather.answers;
    for (int rank = 0; rank < chain->size; rank++)
        for (size_t i = 0; i < AM__COUNT(none); i++)
            chain->moving[i] |= answers[rank].words[i];
    size_t receivers = 0;
    chain->has_one_route = true;
    for (int position = 1; position < chain->size; position++) {
        const uint64_t *lacking = answers[chain->ranks[position]].words;
        if (memcmp(lacking, none, sizeof none) == 0)
            continue;
        receivers++;
        chain->has_one_route &= memcmp(lacking, chain->moving, sizeof none) == 0;
    }
    chain->lag = receivers ? receivers - 1 : 0;
}

/* The nearest rank, in one direction along the chain, that has a part in a chunk. */
static int neighbour(const struct am__transfer_state *state, const struct chain *chain,
                     size_t chunk, int direction)
{
    if (chunk < state->first || chunk >= state->end ||
        (chain->own && !am__lacks(state, chain->ranks[chain->own], chunk)))
        return AM__NOBODY;
    for (int position = chain->own + direction; position >= 0 && position < chain->size;
         position += direction)
        if (position == 0 || am__lacks(state, chain->ranks[position], chunk))
            return chain->ranks[position];
    return AM__NOBODY;
}

/* One end of a chunk's transfer to or from a neighbour. */
struct hop {
    int peer;
    size_t chunk;
    struct chunk_header own, theirs;
};

struct messages {
    struct am__task tasks[4];
    int count;
};

/* Of the header, or with NULL of the hop's chunk. */
static void add_message(struct am__transfer_state *state, struct messages *all, am_kind kind,
                        const struct hop *hop, int tag, struct chunk_header *header)
{
    if (hop->peer == AM__NOBODY)
        return;
    am_tensor data =
        header ? am_vector(header, sizeof *header, AM_U8) : chunk_tensor(state, hop->chunk);
    am_call call = {.kind = kind, .in = data, .out = data, .peer = hop->peer, .tag = tag};
    am__transfer_task(state, &all->tasks[all->count++], call);
}

/* Leaves a hop's peer as nobody if the chunk did not move. */
static am_status forward_chunk(struct am__transfer_state *state, struct hop *in, struct hop *out)
{
    struct messages all;
    all.count = 0;
    in->own.stops = out->own.stops = state->stopped;
    add_message(state, &all, AM_SEND, in, READY_TAG, &in->own);
    add_message(state, &all, AM_RECV, in, HEADER_TAG, &in->theirs);
    add_message(state, &all, AM_SEND, out, HEADER_TAG, &out->own);
    add_message(state, &all, AM_RECV, out, READY_TAG, &out->theirs);
    AM__TRY(am__run_all(state->comm, all.tasks, all.count));
    state->backlog = 0;
    in->peer = in->own.stops || in->theirs.stops ? AM__NOBODY : in->peer;
    out->peer = out->own.stops || out->theirs.stops ? AM__NOBODY : out->peer;

    all.count = 0;
    add_message(state, &all, AM_RECV, in, CHUNK_TAG, NULL);
    add_message(state, &all, AM_SEND, out, CHUNK_TAG, NULL);
    AM__TRY(am__run_all(state->comm, all.tasks, all.count));
    for (int i = 0; i < all.count; i++)
        add_stats(state, &all.tasks[i]);
    return AM_OK;
}

/* A rank that has stopped goes on to the end of the batch, to tell each neighbour so. */
static am_status broadcast_by_chain(struct am__transfer_state *state)
{
    struct chain chain;
    form_chain(&chain, &state->comm->link, state->transfer.root);
    survey_routes(&chain, state);
    XXH128_hash_t digest = {0}; /* of the chunk to pass on */
    state->backlog = chain.lag;
    for (size_t chunk = state->first; chunk <= state->end; chunk++) {
        size_t passed = state->is_root ? chunk : chunk - 1, index = chunk - state->first;
        struct hop in = {.peer = neighbour(state, &chain, chunk, -1), .chunk = chunk};
        struct hop out = {.peer = neighbour(state, &chain, passed, 1), .chunk = passed};
        bool moves = (state->is_root ? out.peer : in.peer) != AM__NOBODY;
        bool is_lacked = chunk < state->end && chain.moving[index / 64] >> index % 64 & 1;
        out.own.digest = state->is_root && is_lacked ? am__load_chunk(state, chunk) : digest;
        if (in.peer != AM__NOBODY || out.peer != AM__NOBODY) {
            AM__TRY(forward_chunk(state, &in, &out));
            state->backlog = chain.has_one_route ? 0 : chain.lag;
        }
        state->backlog += is_lacked && !moves;
        state->stopped |= moves && (state->is_root ? out.peer : in.peer) == AM__NOBODY;
        digest = in.theirs.digest;
        if (in.peer != AM__NOBODY)
            am__store_chunk(state, chunk, digest);
        if (chunk < state->end)
            am__report_progress(state, chunk + 1, !moves);
        state->stopped |= out.theirs.stops;
    }
    state->backlog += chain.has_one_route ? chain.lag : 0;
    return AM_OK;
}

am_status am__broadcast_batch(struct am__transfer_state *state)
{
    const struct am__link *link = &state->comm->link;
    const struct am__contribution *answers = state->gather.answers;
    int root = state->transfer.root, receiver = (root + 1) % link->size;
    /* For two ranks a chain would gain nothing, and has connections of its own to make first. */
    bool is_uniform = link->size == 2 || (!link->remote && link->size > 1);
    for (int rank = 0; rank < link->size && is_uniform; rank++)
        is_uniform = rank == root ||
                     !memcmp(answers[rank].words, answers[receiver].words, AM__BATCH_CHUNKS / 8);
    for (size_t chunk = state->first; chunk < state->end && is_uniform; chunk++)
        is_uniform = !am__lacks(state, root, chunk) || am__lacks(state, receiver, chunk);
    state->stats.algorithm = is_uniform ? "direct" : link->size > 1 ? "relay" : "local";
    return is_uniform ? broadcast_directly(state, receiver) : broadcast_by_chain(state);
}
