#include "device/queue.h"

#include "fault/detector.h"
#include "os/thread.h"

#define FAILURE_INTERVAL (20 * AM__MILLISECOND)

static struct am__device_queue shared_queues[64];

void am__device_queue_init(struct am__device_queue *queue)
{
    pthread_mutex_init(&queue->lock, NULL);
    am__init_condition(&queue->changed);
    am__list_init(&queue->ops);
}

static void init_shared_queues(void)
{
    for (size_t i = 0; i < AM__COUNT(shared_queues); i++)
        am__device_queue_init(&shared_queues[i]);
}

struct am__device_queue *am__device_queue_of(int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_shared_queues);
    return &shared_queues[(size_t)index % AM__COUNT(shared_queues)];
}

bool am__device_queue_add(struct am__device_op *op)
{
    struct am__device_queue *queue = op->context->queue;
    pthread_mutex_lock(&queue->lock);
    bool added = op->desc.peer < 0 || (am__list_empty(&queue->ops) && !queue->awaits_message);
    if (op->desc.peer < 0)
        am__list_append(&queue->ops, &op->queued);
    else
        queue->awaits_message |= added;
    queue->has_graphs |= op->desc.capture != 0;
    op->task->device.holds_post = queue->has_graphs;
    pthread_mutex_unlock(&queue->lock);
    return added;
}

static void end_op(struct am__device_op *op, bool enqueued)
{
    am__list_remove(&op->queued);
    op->state = enqueued ? AM__OP_ENQUEUED : AM__OP_FAILED;
    pthread_cond_broadcast(&op->context->queue->changed);
}

void am__device_queue_settle(struct am__device_op *op)
{
    struct am__device_queue *queue = op->context->queue;
    pthread_mutex_lock(&queue->lock);
    if (op->desc.peer >= 0) {
        queue->awaits_message = false;
        am__list_append(&queue->ops, &op->queued);
    }
    op->state = AM__OP_CHECKED;
    if (!op->agreed)
        end_op(op, false);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

am_status am__device_fail(const struct am__device_context *context, const char *why)
{
    am__check_liveness(context->link); /* a death that NCCL has noticed first explains more */
    am__report_now(context->link,
                   am__fail(AM_ERR_DEVICE, "on rank %d, %s", context->link->rank, why));
    return am__fail_with_cause(context->link, 0);
}

static void enqueue_unlocked(struct am__device_op *op)
{
    struct am__device_context *context = op->context;
    op->state = AM__OP_ENQUEUING;
    pthread_mutex_unlock(&context->queue->lock);
    const char *why = context->backend->enqueue(context->handle, &op->desc);
    if (why)
        am__device_fail(context, why);
    context->enqueued++;
    pthread_mutex_lock(&context->queue->lock);
    end_op(op, !why);
}

am_status am__device_enqueue(struct am__device_op *op)
{
    struct am__device_context *context = op->context;
    struct am__device_queue *queue = context->queue;
    context->timeout = op->timeout;
    context->enqueuers++;
    pthread_mutex_lock(&queue->lock);
    while (op->state < AM__OP_ENQUEUED) {
        struct am__device_op *first = AM__ITEM(queue->ops.next, struct am__device_op, queued);
        if (op->state == AM__OP_CHECKED && am__has_failed(context->link, AM__ANY_CALL)) {
            end_op(op, false);
        } else if (first->state == AM__OP_CHECKED) {
            enqueue_unlocked(first);
        } else {
            struct timespec until = am__timespec(am__now() + FAILURE_INTERVAL);
            pthread_cond_timedwait(&queue->changed, &queue->lock, &until);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    context->enqueuers--;
    return op->state == AM__OP_ENQUEUED ? AM_OK : am__fail_with_cause(context->link, 0);
}
