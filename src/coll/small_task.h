/* A posted small call (small_call.h). Its header goes out before its task is even made, and the
 * engine looks at the task's arguments only if the other ranks' headers do not suit the call. */
#pragma once

#include "coll/collective.h"

/* For an idle engine on a flat communicator, and any call at all. With true it has posted the
 * header and set `is_small`, and the next task to be submitted must be that call's. */
bool am__post_small_task(struct am__collective *call, const am_call *given);

/* Once all headers have arrived. With false it has done nothing. */
bool am__finish_small_task(struct am__collective *call);
