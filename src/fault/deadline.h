/* Finding whom to blame when a deadline passes. */
#pragma once

#include "fault/failure_state.h"

/* A waiting rank shows that it runs, so that a deadline can tell it from a stopped one. */
void am__show_waiting(struct am__link *link, int64_t now, int peer);
bool am__seen_waiting(const struct am__link *link, int rank, int64_t since);

/* Marks those that are not just waiting themselves. */
void am__mark_stalled(struct am__link *link, const bool *suspects, int64_t since);

/* Sets this thread's error: "waited 30 s for rank 1 and rank 5". */
void am__blame(const struct am__link *link, const bool *suspects, int64_t waited, int64_t since);
