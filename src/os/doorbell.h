/* A doorbell is a futex word that waiters sleep on, in any process. Its low bit says that someone
 * may be asleep; the other bits count rings. A waiter arms it, looks for work once more, then
 * sleeps.
 *
 * The ringer uses no fence between its data and its look at the doorbell, so in theory both sides
 * can miss each other. That costs one sleep, never a hang: every sleep is bounded, the first ones
 * tightly. In return, publishing needs no locked instruction. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "util/compiler.h"

typedef _Atomic uint32_t am__doorbell;

enum { AM__MOST_DOORBELLS = 32 };

/* The doorbells that one sleep listens to. */
struct am__doorbell_set {
    int count; /* may pass AM__MOST_DOORBELLS; the rest are polled */
    am__doorbell *doorbell[AM__MOST_DOORBELLS];
    uint32_t armed[AM__MOST_DOORBELLS];
};

void am__doorbells_sleep(const struct am__doorbell_set *doorbells, int64_t nanoseconds);
void am__futex_wake(am__doorbell *doorbell);

static inline void am__doorbell_arm(struct am__doorbell_set *doorbells, am__doorbell *doorbell)
{
    /* seq_cst: the look for work that follows must not move before this. */
    uint32_t armed = atomic_fetch_or(doorbell, 1) | 1;
    if (doorbells->count < AM__MOST_DOORBELLS) {
        doorbells->doorbell[doorbells->count] = doorbell;
        doorbells->armed[doorbells->count] = armed;
    }
    doorbells->count++;
}

static inline void am__doorbell_wake(am__doorbell *doorbell)
{
    uint32_t value = atomic_load(doorbell);
    if (value & 1 && atomic_compare_exchange_strong(doorbell, &value, value + 1))
        am__futex_wake(doorbell);
}

/* Cheaper than waking, at the price of the race above. */
static inline void am__doorbell_ring(am__doorbell *doorbell)
{
    atomic_signal_fence(memory_order_seq_cst); /* the compiler, at least, keeps the order */
    if (AM__UNLIKELY(atomic_load_explicit(doorbell, memory_order_relaxed) & 1))
        am__doorbell_wake(doorbell);
}

static inline void am__pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` does nothing on most cores */
#endif
}
