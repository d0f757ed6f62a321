#include "transport/ucx/connection.h"

#include <stdlib.h>

struct connection *connection_find(struct worker *worker, uint64_t tag_in)
{
    AM__EACH (node, &worker->connections[tag_in % BUCKETS]) {
        struct connection *connection = AM__ITEM(node, struct connection, node);
        if (connection->end.tag_in == tag_in)
            return connection;
    }
    return NULL;
}

struct connection *connection_create(struct worker *worker, uint64_t tag_in)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.worker = worker, .end.tag_in = tag_in};
    am__list_init(&connection->in.ready);
    am__list_init(&connection->in.out_of_order);
    am__list_append(&worker->connections[tag_in % BUCKETS], &connection->node);
    worker->connection_count++;
    return connection;
}

void connection_destroy(struct connection *connection)
{
    struct worker *worker = connection->worker;
    AM__EACH (node, &worker->in_flight)
        if (buffer_at(node)->connection == connection)
            buffer_at(node)->connection = NULL;
    buffers_free(&connection->in.ready);
    buffers_free(&connection->in.out_of_order);
    worker->closed_tags[worker->closed_count++ % REMEMBERED_TAGS] = connection->end.tag_in;
    worker->connection_count--;
    am__list_remove(&connection->node);
    free(connection);
}

bool connection_may_begin(const struct worker *worker, uint64_t tag_in)
{
    for (size_t i = 0; i < am__min(worker->closed_count, REMEMBERED_TAGS); i++)
        if (worker->closed_tags[i] == tag_in)
            return false;
    return worker->connection_count < MOST_CONNECTIONS;
}

bool connection_has_room(const struct connection *connection, size_t bytes)
{
    return connection->out.used + room_for(bytes) <= connection->out.freed + WINDOW;
}

/* Once the stream has ended, waiting cannot help. */
bool connection_is_settled(const struct connection *connection)
{
    return connection->out.arrived >= connection->out.sent || connection->ended;
}

/* An owner who waits only to settle has room all along, and must not be woken for that. */
static bool worth_sending(const struct connection *connection)
{
    if (connection->out.settling && connection_is_settled(connection))
        return true;
    return (connection->out.stalled || !connection->out.settling) &&
           connection_has_room(connection, LARGEST_BUFFER);
}

void connection_notify(struct connection *connection)
{
    if ((connection->wakes_for_receiving &&
         (connection->ended || !am__list_empty(&connection->in.ready))) ||
        (connection->wakes_for_sending && (connection->ended || worth_sending(connection)))) {
        connection->wakes_for_receiving = connection->wakes_for_sending = false;
        connection->out.settling = false; /* or an owner who gave up would be woken for ever */
        connection->end.wake(connection->end.doorbell);
    }
}

void connection_end(struct connection *connection)
{
    connection->ended = true;
    connection_notify(connection);
}
