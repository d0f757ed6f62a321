/* The identity of this process and of its host. */
#pragma once

#include <stddef.h>

int am__pid(void);

/* Always terminated; cut short if it does not fit. */
void am__host_name(char *name, size_t room);
