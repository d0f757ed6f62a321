/* A bell is a futex word that waiters sleep on, in any process. Its low bit says that someone may
 * be asleep; the other bits count rings. A waiter arms it, looks for work once more, then sleeps.
 *
 * The ringer uses no fence between its data and its look at the bell, so in theory both sides can
 * miss each other. That costs one nap, never a hang: every sleep is bounded, the first ones
 * tightly. In return, publishing needs no locked instruction. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "util/compiler.h"

typedef _Atomic uint32_t am__doorbell;

enum { AM__MOST_DOORBELLS = 32 };

/* The bells that one sleep listens to. */
struct am__doorbell_set {
    int count; /* may pass AM__MOST_DOORBELLS; the rest are polled */
    am__doorbell *bell[AM__MOST_DOORBELLS];
    uint32_t armed[AM__MOST_DOORBELLS];
};

void am__doorbell_arm(struct am__doorbell_set *doorbells, am__doorbell *bell);
void am__doorbells_sleep(const struct am__doorbell_set *doorbells, int64_t nanoseconds);
void am__doorbell_wake(am__doorbell *bell);

static inline void am__doorbell_ring(am__doorbell *bell)
{
    atomic_signal_fence(memory_order_seq_cst); /* the compiler, at least, keeps the order */
    if (AM__UNLIKELY(atomic_load_explicit(bell, memory_order_relaxed) & 1))
        am__doorbell_wake(bell);
}

static inline void am__pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` does nothing on most cores */
#endif
}
