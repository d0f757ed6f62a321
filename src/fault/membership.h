/* A rank's entry into a communicator's failure handling, and its orderly departure. */
#pragma once

#include "fault/failure_state.h"

/* Once the link lies where it will stay. From then on it hears of failures on other hosts. */
am_status am__enter(struct am__link *link);

/* Once every rank is known to have entered. */
void am__note_all_registered(struct am__link *link);

/* Tells the other ranks, waits for what this rank has sent to reach their hosts, and detaches. */
void am__leave(struct am__link *link);

/* With the network's lock: a remote rank is not there any more, and nobody has seen it die. */
void am__presume_left(struct am__link *link, int rank);
