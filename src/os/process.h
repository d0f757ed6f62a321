/* This process, its ancestors and its host, as the kernel describes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int am__pid(void);
int am__parent_pid(void);
int am__parent_of(int pid); /* 0 if there is none, or it cannot be seen */

/* Whether process `pid` was started with the value, or the absence, that the variable has in this
 * process now. An environment that cannot be read counts as empty. */
bool am__started_with_same(int pid, const char *variable);

/* Always terminated; cut short if they do not fit. */
void am__host_name(char *name, size_t room);
void am__processor_name(char *name, size_t room);
/* A hash that all processes under one running kernel share, whatever their containers. */
uint64_t am__boot_id(void);
