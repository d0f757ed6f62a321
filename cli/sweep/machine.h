/* What a reader of a sweep's table needs to know about the machine. Nothing here names it. */
#pragma once

#include <jansson.h>

size_t memory_bytes(void);

/* The whole machine, whichever CPUs this process is bound to. */
json_t *describe_machine(void);
