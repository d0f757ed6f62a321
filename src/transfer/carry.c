/* Carrying a batch's chunks. If all ranks share a host and lack the same, each is one broadcast.
 * Otherwise each goes down a chain of the ranks that lack it, host after host, and a rank passes
 * one chunk on while it takes the next. Before any chunk moves, both ends say that they are going
 * on. */
#include "comm/request.h"
#include "transfer/shipment.h"
#include "transport/remote.h"

/* Tags below zero are the library's. */
enum { READY_TAG = -1, WORD_TAG = -2, CHUNK_TAG = -3 };

struct word {
    uint64_t stops;
    struct am__digest digest;
};

static am_tensor chunk_tensor(const struct am__shipment *shipment, size_t chunk)
{
    return am_vector(am__chunk_place(shipment, chunk),
                     am__chunk_bytes(&shipment->transfer.plan, chunk).length, AM_U8);
}

static void count(struct am__shipment *shipment, const struct am__task *task)
{
    shipment->stats.steps += task->stats.steps;
    shipment->stats.bytes_sent += task->stats.bytes_sent;
    shipment->stats.bytes_received += task->stats.bytes_received;
    shipment->stats.zero_copy |= task->stats.zero_copy;
}

/* *all_stop tells that every rank has heard of a stop, and that the chunk has not moved. */
static am_status broadcast_chunk(struct am__shipment *shipment, size_t chunk, bool *all_stop)
{
    struct am__task task;
    struct word word = {0};
    if (shipment->is_root)
        word.digest = am__load_chunk(shipment, chunk);
    word.stops = shipment->stopped;
    am_tensor words = am_vector(&word, sizeof word / sizeof(uint64_t), AM_U64),
              data = chunk_tensor(shipment, chunk);
    AM__TRY(am__run(shipment->comm,
                    am__shipment_task(
                        shipment, &task,
                        (am_call){.kind = AM_ALL_REDUCE, .op = AM_OR, .in = words, .out = words})));
    *all_stop = shipment->stopped = word.stops;
    if (*all_stop)
        return AM_OK;
    am__shipment_task(shipment, &task, (am_call){.kind = AM_BROADCAST, .out = data});
    if (shipment->transfer.data && !shipment->transfer.verify)
        task.whole_bytes = am_plan_bytes(&shipment->transfer.plan);
    AM__TRY(am__run(shipment->comm, &task));
    count(shipment, &task);
    if (!shipment->is_root)
        am__store_chunk(shipment, chunk, word.digest);
    return AM_OK;
}

static am_status broadcast_batch(struct am__shipment *shipment, int receiver)
{
    bool all_stop = false;
    for (size_t chunk = shipment->first; chunk < shipment->end && !all_stop; chunk++) {
        bool moves = am__lacks(shipment, receiver, chunk);
        if (moves)
            AM__TRY(broadcast_chunk(shipment, chunk, &all_stop));
        am__report_progress(shipment, chunk + 1, !moves);
    }
    return AM_OK;
}

struct chain {
    int ranks[AM_MAX_RANKS]; /* the root, its host's other ranks, then the other hosts' */
    int size, own;
};

static void form_chain(struct chain *chain, const struct am__link *link, int root)
{
    int order[AM_MAX_RANKS];
    for (int rank = 0; rank < link->size; rank++)
        order[rank] = rank;
    if (link->remote)
        am__order_by_host(order, link->remote->peers, link->size);
    *chain = (struct chain){.ranks = {root}, .size = 1};
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < link->size; i++) {
            bool is_near = !link->remote ||
                           link->remote->peers[order[i]].host == link->remote->peers[root].host;
            if (order[i] == root || is_near != (pass == 0))
                continue;
            chain->own = order[i] == link->rank ? chain->size : chain->own;
            chain->ranks[chain->size++] = order[i];
        }
    }
}

/* The nearest rank, one way along the chain, that has a part in a chunk. */
static int neighbour(const struct am__shipment *shipment, const struct chain *chain, size_t chunk,
                     int way)
{
    if (chunk < shipment->first || chunk >= shipment->end ||
        (chain->own && !am__lacks(shipment, chain->ranks[chain->own], chunk)))
        return AM__NOBODY;
    for (int place = chain->own + way; place >= 0 && place < chain->size; place += way)
        if (place == 0 || am__lacks(shipment, chain->ranks[place], chunk))
            return chain->ranks[place];
    return AM__NOBODY;
}

/* One end of a chunk's way to or from a neighbour. */
struct hop {
    int peer;
    size_t chunk;
    struct word own, theirs;
};

static int add_message(struct am__shipment *shipment, struct am__task *task, am_kind kind, int peer,
                       int tag, am_tensor tensor)
{
    if (peer != AM__NOBODY)
        am__shipment_task(
            shipment, task,
            (am_call){.kind = kind, .in = tensor, .out = tensor, .peer = peer, .tag = tag});
    return peer != AM__NOBODY;
}

static am_tensor word_tensor(struct word *word)
{
    return am_vector(word, sizeof *word, AM_U8);
}

/* Leaves a hop's peer as nobody if the chunk did not move. */
static am_status pass(struct am__shipment *shipment, struct hop *in, struct hop *out)
{
    struct am__task tasks[4];
    in->own.stops = out->own.stops = shipment->stopped;
    int made = add_message(shipment, tasks, AM_SEND, in->peer, READY_TAG, word_tensor(&in->own));
    made +=
        add_message(shipment, tasks + made, AM_RECV, in->peer, WORD_TAG, word_tensor(&in->theirs));
    made +=
        add_message(shipment, tasks + made, AM_SEND, out->peer, WORD_TAG, word_tensor(&out->own));
    made += add_message(shipment, tasks + made, AM_RECV, out->peer, READY_TAG,
                        word_tensor(&out->theirs));
    AM__TRY(am__run_all(shipment->comm, tasks, made));
    in->peer = in->own.stops || in->theirs.stops ? AM__NOBODY : in->peer;
    out->peer = out->own.stops || out->theirs.stops ? AM__NOBODY : out->peer;

    made = 0;
    if (in->peer != AM__NOBODY)
        made += add_message(shipment, tasks, AM_RECV, in->peer, CHUNK_TAG,
                            chunk_tensor(shipment, in->chunk));
    if (out->peer != AM__NOBODY)
        made += add_message(shipment, tasks + made, AM_SEND, out->peer, CHUNK_TAG,
                            chunk_tensor(shipment, out->chunk));
    AM__TRY(am__run_all(shipment->comm, tasks, made));
    for (int i = 0; i < made; i++)
        count(shipment, &tasks[i]);
    return AM_OK;
}

/* A rank that has stopped goes on to the end of the batch, to tell each neighbour so. */
static am_status relay_batch(struct am__shipment *shipment)
{
    struct chain chain;
    form_chain(&chain, &shipment->comm->link, shipment->transfer.root);
    struct am__digest digest = {0}; /* of the chunk to pass on */
    for (size_t chunk = shipment->first; chunk <= shipment->end; chunk++) {
        size_t passed = shipment->is_root ? chunk : chunk - 1;
        struct hop in = {.peer = neighbour(shipment, &chain, chunk, -1), .chunk = chunk};
        struct hop out = {.peer = neighbour(shipment, &chain, passed, 1), .chunk = passed};
        bool moves = (shipment->is_root ? out.peer : in.peer) != AM__NOBODY;
        out.own.digest = shipment->is_root && moves ? am__load_chunk(shipment, chunk) : digest;
        AM__TRY(pass(shipment, &in, &out));
        shipment->stopped |= moves && (shipment->is_root ? out.peer : in.peer) == AM__NOBODY;
        digest = in.theirs.digest;
        if (in.peer != AM__NOBODY)
            am__store_chunk(shipment, chunk, digest);
        if (chunk < shipment->end)
            am__report_progress(shipment, chunk + 1, !moves);
        shipment->stopped |= out.theirs.stops;
    }
    return AM_OK;
}

am_status am__carry_batch(struct am__shipment *shipment)
{
    const struct am__link *link = &shipment->comm->link;
    const struct am__contribution *answers = shipment->poll.answers;
    int root = shipment->transfer.root, receiver = (root + 1) % link->size;
    bool alike = !link->remote && link->size > 1;
    for (int rank = 0; rank < link->size && alike; rank++)
        alike = rank == root ||
                !memcmp(answers[rank].words, answers[receiver].words, AM__BATCH_CHUNKS / 8);
    shipment->stats.algorithm = alike ? "direct" : link->size > 1 ? "relay" : "local";
    return alike ? broadcast_batch(shipment, receiver) : relay_batch(shipment);
}
