/* Simulated time, in nanoseconds. It stands still while code runs, and jumps from one timer to the
 * next. All chance comes from one generator, so a seed fixes a whole run. */
#pragma once

#include "os/clock.h"
#include "support/check.h"
#include "support/rng.h"

struct timer {
    void (*fire)(void *subject);
    void *subject;
    int position; /* in the heap; 0 unless it is set */
};

extern int64_t sim_now;
extern struct rng sim_rng;
/* A hash of all that has happened, by which two runs are compared. */
extern uint64_t sim_digest;

/* Timers that are set to the same time fire in the order of setting. */
void timer_set(struct timer *timer, int64_t time);
void timer_cancel(struct timer *timer);
void call_at(int64_t time, void (*function)(void *), void *subject);

/* Advances the time to the next timer and fires it. False if there is none until `limit`. */
bool fire_next_timer(int64_t limit);

static inline void add_to_digest(uint64_t value)
{
    sim_digest = random_bits(&(struct rng){sim_digest ^ value});
}

static inline double in_seconds(int64_t time)
{
    return (double)time / AM__SECOND;
}

/* From `least` to `most`, evenly. */
static inline int64_t random_between(int64_t least, int64_t most)
{
    return least + (int64_t)(random_bits(&sim_rng) % (uint64_t)(most - least + 1));
}

/* The same range, with every order of magnitude about as likely. `least` is positive. */
static inline int64_t random_magnitude(int64_t least, int64_t most)
{
    int halvings = random_below(&sim_rng, 64 - __builtin_clzll((uint64_t)(most / least)));
    return random_between(least, most >> halvings);
}
