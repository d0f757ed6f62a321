/* Parcels as active messages. UCX sends small ones eagerly, and large ones by rendezvous, straight
 * from buffer to buffer. It promises no order, so parcels are numbered.
 *
 * Data is answered with a receipt as it arrives, which settles it. Receipts, like all labels, also
 * tell what has been read, so a credit needs a message of its own only when the sender has gone far
 * ahead. Everything here needs the worker's lock. */
#pragma once

#include "transport/ucx/channel.h"

ucs_status_t wire_listen(struct worker *worker);

/* A failure, or a NULL parcel, ends the channel. */
void wire_send_data(struct channel *channel, struct parcel *parcel);
void wire_give_credit(struct channel *channel);
