#include "sim/kernel/timer.h"

#include <stdlib.h>

int64_t sim_now = AM__SECOND; /* the library takes a time of 0 for none */
struct rng sim_rng;
uint64_t sim_digest;

/* A binary heap that starts at index 1. */
static struct entry {
    int64_t time;
    uint64_t order;
    struct timer *timer;
} * heap;
static int count, room;
static uint64_t timers_set;

static bool is_earlier(const struct entry *one, const struct entry *other)
{
    return one->time != other->time ? one->time < other->time : one->order < other->order;
}

static void put(int position, struct entry entry)
{
    heap[position] = entry;
    entry.timer->position = position;
}

/* Puts an entry into the hole at `position`, or as far above or below it as order demands. */
static void settle(int position, struct entry entry)
{
    for (; position > 1 && is_earlier(&entry, &heap[position / 2]); position /= 2)
        put(position, heap[position / 2]);
    for (int child; (child = 2 * position) <= count; position = child) {
        child += child < count && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &entry))
            break;
        put(position, heap[child]);
    }
    put(position, entry);
}

void timer_set(struct timer *timer, int64_t time)
{
    if (count + 1 >= room) {
        room = 2 * room + 256;
        heap = realloc(heap, (size_t)room * sizeof *heap);
        CHECK(heap);
    }
    settle(timer->position ? timer->position : ++count,
           (struct entry){time > sim_now ? time : sim_now, timers_set++, timer});
}

void timer_cancel(struct timer *timer)
{
    int position = timer->position;
    timer->position = 0;
    if (position && position < count--)
        settle(position, heap[count + 1]);
}

struct call {
    struct timer timer;
    void (*function)(void *);
    void *subject;
};

static void make_call(void *subject)
{
    struct call call = *(struct call *)subject;
    free(subject);
    call.function(call.subject);
}

void call_at(int64_t time, void (*function)(void *), void *subject)
{
    struct call *call = allocate(sizeof *call);
    *call = (struct call){{make_call, call, 0}, function, subject};
    timer_set(&call->timer, time);
}

bool fire_next_timer(int64_t limit)
{
    if (!count || heap[1].time > limit)
        return false;
    struct timer *timer = heap[1].timer;
    sim_now = heap[1].time;
    add_to_digest((uint64_t)sim_now ^ heap[1].order << 40);
    timer_cancel(timer);
    timer->fire(timer->subject);
    return true;
}
