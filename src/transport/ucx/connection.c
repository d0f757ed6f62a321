#include "transport/ucx/connection.h"

#include <stdlib.h>

struct connection *connection_find(struct worker *worker, uint64_t tag_in)
{
    AM__EACH (node, &worker->connections[tag_in % BUCKETS]) {
        struct connection *conn = AM__ITEM(node, struct connection, node);
        if (conn->end.tag_in == tag_in)
            return conn;
    }
    return NULL;
}

struct connection *connection_create(struct worker *worker, uint64_t tag_in)
{
    struct connection *conn = malloc(sizeof *conn);
    if (!conn)
        return NULL;
    *conn = (struct connection){.worker = worker, .end.tag_in = tag_in};
    am__list_init(&conn->in.ready);
    am__list_init(&conn->in.out_of_order);
    am__list_append(&worker->connections[tag_in % BUCKETS], &conn->node);
    worker->connection_count++;
    return conn;
}

void connection_destroy(struct connection *conn)
{
    struct worker *worker = conn->worker;
    AM__EACH (node, &worker->in_flight)
        if (buffer_at(node)->conn == conn)
            buffer_at(node)->conn = NULL;
    buffers_free(&conn->in.ready);
    buffers_free(&conn->in.out_of_order);
    worker->closed_tags[worker->closed_count++ % REMEMBERED_TAGS] = conn->end.tag_in;
    worker->connection_count--;
    am__list_remove(&conn->node);
    free(conn);
}

bool connection_may_begin(const struct worker *worker, uint64_t tag_in)
{
    for (size_t i = 0; i < am__min(worker->closed_count, REMEMBERED_TAGS); i++)
        if (worker->closed_tags[i] == tag_in)
            return false;
    return worker->connection_count < MOST_CONNECTIONS;
}

bool connection_has_room(const struct connection *conn, size_t bytes)
{
    return conn->out.used + room_for(bytes) <= conn->out.freed + WINDOW;
}

/* Once the stream has ended, waiting cannot help. */
bool connection_is_settled(const struct connection *conn)
{
    return conn->out.arrived >= conn->out.sent || conn->ended;
}

/* An owner who waits only to settle has room all along, and must not be woken for that. */
static bool worth_sending(const struct connection *conn)
{
    if (conn->out.settling && connection_is_settled(conn))
        return true;
    return (conn->out.stalled || !conn->out.settling) && connection_has_room(conn, LARGEST_BUFFER);
}

void connection_notify(struct connection *conn)
{
    if ((conn->wakes_for_receiving && (conn->ended || !am__list_empty(&conn->in.ready))) ||
        (conn->wakes_for_sending && (conn->ended || worth_sending(conn)))) {
        conn->wakes_for_receiving = conn->wakes_for_sending = false;
        conn->out.settling = false; /* or an owner who gave up would be woken for ever */
        conn->end.wake(conn->end.doorbell);
    }
}

void connection_end(struct connection *conn)
{
    conn->ended = true;
    connection_notify(conn);
}
