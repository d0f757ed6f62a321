/* Waiting: poll briefly, then yield, then sleep. Only a stalled wait reads the clock. */
#pragma once

#include "comm/comm.h"

/* Advances the communicator until `over` holds, which is asked with the right to touch it. With
 * `locks`, the lock must not be held on entry, and is not on return. */
void am__progress_until(am_comm *comm, bool locks, bool (*over)(const void *), const void *subject);

/* The same for a caller that holds the lock, as on return. It relieves the progress thread. */
void am__wait_until(am_comm *comm, bool (*over)(const void *), const void *subject);

/* Advances what can advance now. Takes the lock. */
void am__progress_briefly(am_comm *comm, bool (*over)(const void *), const void *subject);

/* Whether a wait begins by polling. It does not if the awaited rank may need this very CPU. */
static inline bool am__spins(const am_comm *comm)
{
    return comm->settings.spin < 0 ? !comm->link.oversubscribed : comm->settings.spin > 0;
}
