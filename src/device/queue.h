/* A device queue has ops enqueued one at a time, in the order in which the program made them. NCCL
 * needs that of all communicators on a GPU, so those share a queue.
 *
 * The order of messages is known only once they are matched. But if each of a message's ranks
 * waits for it and has nothing else queued, that moment has the same place in both orders. */
#pragma once

#include <pthread.h>

#include "device/op.h"

struct am__device_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct am__node ops;
    bool awaits_message, has_graphs;
};

void am__device_queue_init(struct am__device_queue *queue);
struct am__device_queue *am__device_queue_of(int index);

/* False for a message that cannot be given a place. */
bool am__device_queue_add(struct am__device_op *op);
/* Once the ranks have checked the op. Unless they have agreed, it leaves the queue. */
void am__device_queue_settle(struct am__device_op *op);
/* Enqueues an op that they have agreed on, after any earlier ones that nobody else enqueues. */
am_status am__device_enqueue(struct am__device_op *op);

/* Fails the communicator, as peers' devices may be waiting for this one. Gives the first cause. */
am_status am__device_fail(const struct am__device_context *context, const char *why);
