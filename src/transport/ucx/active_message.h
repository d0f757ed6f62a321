/* A connection's data as UCX active messages. UCX sends small ones eagerly, and large ones by
 * rendezvous, straight from buffer to buffer. It promises no order, so messages are numbered.
 *
 * Data is acknowledged as it arrives. Every header, an ack's too, also returns credit for what
 * has been read, so credit needs a message of its own only when the sender has gone far ahead.
 * Everything here needs the worker's lock. */
#pragma once

#include "transport/ucx/connection.h"

ucs_status_t set_message_handler(struct worker *worker);

/* A failure, or a NULL buffer, ends the connection. */
void send_data(struct connection *conn, struct buffer *buffer);
void send_credit(struct connection *conn);
