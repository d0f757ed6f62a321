#include "comm/parts_fast_path.h"

#include "allmesh/collectives.h"
#include "comm/fast_path.h"
#include "comm/run.h"
#include "reduce/tiles.h"
#include "util/fixed_tree.h"

enum { MOST_SUBTREES = 32 }; /* in any run of up to AM_MAX_PARTS leaves */

struct exchange {
    struct am__reduction reduction;
    size_t count, partial_bytes;
    bool is_plain; /* its partials are */
    uint64_t signature;
    am_range held;
    size_t own_bytes;
    int term_count;
    struct am__term terms[AM__MOST_FLAT_RANKS * MOST_SUBTREES];
};

static bool is_valid(const struct am__small_call *call, const am_parts *parts)
{
    size_t total = (size_t)parts->total, bytes = call->count * am__width(call->dtype);
    if (!am__can_reduce(call->dtype, call->op) || call->op == AM_SCALED_SUM || !call->out ||
        call->count - 1 >= AM__LARGEST_INLINE || total - 1 >= AM_MAX_PARTS ||
        parts->held.start > total || parts->held.length > total - parts->held.start ||
        (parts->held.length && !parts->data))
        return false;
    for (size_t i = 0; i < parts->held.length; i++)
        if (!parts->data[i] ||
            !am__are_disjoint_or_in_place(parts->data[i], bytes, call->out, bytes, 0))
            return false;
    return true;
}

static size_t bytes_of_run(const struct exchange *exchange, int first, int end)
{
    size_t bytes = 0;
    for (; first < end; bytes += exchange->partial_bytes)
        first += am__largest_subtree(first, end, exchange->reduction.parts);
    return bytes;
}

static void reduce_plainly(const struct exchange *exchange, const void *const *nodes, int count,
                           void *out)
{
    struct am__reduction level = exchange->reduction;
    level.parts = count;
    am__reduce(&level, nodes, out, exchange->count);
}

static void make_partials(const struct exchange *exchange, const void *const *inputs, char *partial)
{
    int first = (int)exchange->held.start, end = first + (int)exchange->held.length;
    for (int leaves; first < end; first += leaves, inputs += leaves) {
        leaves = am__largest_subtree(first, end, exchange->reduction.parts);
        if (exchange->is_plain)
            reduce_plainly(exchange, inputs, leaves, partial);
        else if (leaves <= AM__MOST_LEAVES)
            am__widen_leaves(&exchange->reduction, &(struct am__leaves){inputs, NULL, leaves},
                             partial, exchange->count);
        else
            am__reduce_nodes(
                &exchange->reduction,
                &(struct am__nodes){.inputs = inputs, .count = leaves, .are_inputs = true}, false,
                partial, 0, exchange->count);
        partial += exchange->partial_bytes;
    }
}

/* Not straight into the header, as reading them back would take its lines from the peers. The
 * output keeps fewer lines in use than the buffer, but the engine may yet need the inputs. */
static const char *find_partials(const struct exchange *exchange, const void *const *inputs,
                                 char *out, char *buffer)
{
    bool suits_out = exchange->is_plain && exchange->own_bytes == exchange->partial_bytes;
    if (suits_out && exchange->held.length == 1)
        return inputs[0];
    for (size_t i = 0; i < exchange->held.length; i++)
        suits_out &= inputs[i] != out;
    make_partials(exchange, inputs, suits_out ? out : buffer);
    return suits_out ? out : buffer;
}

static void post(const struct exchange *exchange, struct am__link *link, const char *partials)
{
    struct am__header *header = am__reserve(link, AM__HEADERS, AM__EVERYONE);
    unsigned flags =
        AM__INLINED | AM__READABLE | (am__is_short(exchange->own_bytes, true) ? AM__SHORT : 0);
    char *payload = am__payload_of(header, flags, true, link->size);
    memcpy(payload, partials, exchange->own_bytes);
    header->own.length = am__pack_run(exchange->held);
    header->word = exchange->signature | flags;
    am__publish(link, AM__HEADERS, AM__EVERYONE,
                (size_t)(payload - (char *)header) + exchange->own_bytes);
}

/* Returns where the run ends. */
static int add_terms(struct exchange *exchange, am_range run, const char *partial)
{
    int first = (int)run.start, end = first + (int)run.length;
    for (int leaves; first < end; first += leaves, partial += exchange->partial_bytes) {
        leaves = am__largest_subtree(first, end, exchange->reduction.parts);
        exchange->terms[exchange->term_count++] = (struct am__term){first, leaves, partial, 1};
    }
    return end;
}

/* False leaves every header unread. */
static bool list_terms(struct exchange *exchange, am_comm *comm, bool locked, const char *own)
{
    const uint64_t compared = ~(uint64_t)AM__FLAGS | AM__INLINED;
    struct am__link *link = &comm->link;
    int end = 0, polls = am__fast_patience(comm);
    exchange->term_count = 0;
    for (int rank = 0; rank < link->size; rank++) {
        const struct am__header *header = NULL;
        while (rank != link->rank && !(header = am__peek(link, AM__HEADERS, rank)))
            if (!am__fast_pause(comm, locked, &polls))
                return false;
        if (header && (header->word & compared) != (exchange->signature | AM__INLINED))
            return false;
        am_range run = header ? am__unpack_run(header->own.length) : exchange->held;
        if (!run.length)
            continue;
        if (run.start != (size_t)end)
            return false;
        const char *partials = header ? am__payload_of(header, header->word, true, 0) : own;
        size_t bytes =
            header ? am__slot_bytes(header) - (size_t)(partials - (const char *)header) : 0;
        for (size_t at = AM__LINE; at < am__min(bytes, AM__FAST_PREFETCH); at += AM__LINE)
            __builtin_prefetch(partials + at);
        end = add_terms(exchange, run, partials);
    }
    if (end != exchange->reduction.parts)
        return false;
    AM__EACH_PEER (peer, link)
        am__release(link, AM__HEADERS, peer);
    return true;
}

/* Where each rank has a subtree of one size, the kernel's own tree is the right one. */
static void write_result(const struct exchange *exchange, const void **nodes, int ranks, void *out)
{
    bool is_one_level = exchange->is_plain && exchange->term_count <= ranks;
    for (int i = 0; is_one_level && i < exchange->term_count; i++) {
        nodes[i] = exchange->terms[i].values;
        is_one_level = exchange->terms[i].ranks == exchange->terms[0].ranks;
    }
    if (is_one_level)
        reduce_plainly(exchange, nodes, exchange->term_count, out);
    else
        am__reduce_root(&exchange->reduction,
                        (struct am__terms){exchange->terms, exchange->term_count, false}, out,
                        exchange->count);
}

AM__FLATTEN enum am__fast_outcome am__parts_fast_path(am_comm *comm,
                                                      const struct am__small_call *call,
                                                      const am_parts *parts, am_stats *result)
{
    struct am__link *link = &comm->link;
    struct exchange exchange;
    bool locked;
    if (!comm->has_fast_path || am__is_tracing(comm->tracer) || !is_valid(call, parts))
        return AM__NOT_BEGUN;
    exchange.reduction = (struct am__reduction){call->dtype, call->op, .parts = parts->total};
    exchange.count = call->count;
    exchange.is_plain = am__partials_are_plain(&exchange.reduction);
    exchange.partial_bytes =
        call->count *
        (exchange.is_plain ? am__width(call->dtype) : am__partial_width(&exchange.reduction));
    exchange.signature = am__sign_variant(call->signature, (uint64_t)parts->total);
    exchange.held = parts->held;
    exchange.own_bytes = bytes_of_run(&exchange, (int)parts->held.start,
                                      (int)(parts->held.start + parts->held.length));
    if (exchange.own_bytes > link->tuning.inline_bytes || !am__fast_enter(comm, &locked))
        return AM__NOT_BEGUN;
    const char *own =
        find_partials(&exchange, parts->data, call->out, comm->engine.call.reducer.bounce);
    post(&exchange, link, own);
    am_stats *thread_stats = am__fast_posted(comm, locked);
    am_stats stats = am__small_stats(call, link, comm->engine.started + 1);
    stats.bytes_sent = exchange.own_bytes * (size_t)(link->size - 1);
    if (!locked) /* as in am__fast_path */
        am__pause();
    if (!list_terms(&exchange, comm, locked, own))
        return AM__HEADER_POSTED;
    write_result(&exchange, comm->engine.call.reducer.inputs, link->size, call->out);
    stats.bytes_received =
        (size_t)exchange.term_count * exchange.partial_bytes - exchange.own_bytes;
    am__fast_record(comm, &stats, thread_stats, result);
    am__fast_leave(comm, locked);
    return AM__SUCCEEDED;
}

AM__FLATTEN am_status am_all_reduce_parts(am_comm *comm, const void *const *inputs, am_range held,
                                          int parts, void *out, size_t count, am_dtype dtype,
                                          am_op op)
{
    AM__TRY(am__check_handle(comm));
    const am_parts given = {parts, held, inputs, NULL};
    struct am__small_call call = {AM_ALL_REDUCE, op, .dtype = dtype, .out = out, .count = count};
    call.signature = am__sign_small(&call, comm->link.size, 0, 1, &count);
    enum am__fast_outcome outcome = am__parts_fast_path(comm, &call, &given, NULL);
    if (outcome == AM__SUCCEEDED)
        return AM_OK;
    struct am__task task;
    am__task_init(&task);
    task.header_posted = outcome == AM__HEADER_POSTED;
    task.call = (am_call){.kind = AM_ALL_REDUCE,
                          .op = op,
                          .in = am_vector(NULL, count, dtype),
                          .out = am_vector(out, count, dtype),
                          .parts = &given};
    return am__run(comm, &task);
}
