/* Finding whom to blame when a deadline passes. */
#pragma once

#include "fault/control_message.h"
#include "fault/failure_state.h"

/* A waiting rank shows that it runs, so that a deadline can tell it from a stopped one. */
void am__show_waiting(struct am__link *link, int64_t now, int peer);
bool am__seen_waiting(const struct am__link *link, int rank, int64_t since);

/* Marks those that are not just waiting themselves. The failure that follows tells other hosts. */
void am__mark_stalled(struct am__link *link, const bool *suspects, int64_t since);

/* Sets this thread's error: "waited 30 s for rank 1 and rank 5". */
void am__blame(const struct am__link *link, const bool *suspects, int64_t waited, int64_t since);

/* A status query asks the ranks on other hosts how far they have come, and fills in their member
 * records. It spreads by gossip, and each answer goes back the way that it came, so it finds a way
 * round ranks that are stopped. Call this again at the time that it returns, until that is `now`.
 */
int64_t am__query_status(struct am__link *link, int64_t now, int64_t overdue_since);

/* For the service thread, with the network's lock. */
void am__send_status(struct am__link *link);
void am__receive_status(struct am__link *link, struct am__control_message *message);
