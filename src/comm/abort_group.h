/* An abort group: communicators that fail together. They are those of an am_group, and all that
 * descend from them. */
#pragma once

#include "comm/comm.h"

/* It lasts until its maker has dropped it and its last member has left. NULL: out of memory. */
struct am__abort_group *am__abort_group_create(void);
void am__abort_group_release(struct am__abort_group *abort_group);

/* Both do nothing where there is no abort group. */
void am__abort_group_add(am_comm *comm, struct am__abort_group *abort_group);
void am__abort_group_remove(am_comm *comm);

/* With this thread's error. It is final: it fails later members too, and none can shrink. */
void am__abort_group_fail(struct am__abort_group *abort_group, am_status status);
am_status am__abort_group_check(const am_comm *comm);
