/* Hosts that are network namespaces, joined by a bridge in a further one. Only descriptors hold
 * them, so they have no names, and vanish with the test however it ends.
 *
 * Host H has an eth0 with the addresses 10.77.0.H+1 and fd77::H+1. */
#pragma once

#include "support/check.h"

enum { MOST_HOSTS = 10 };

/* Long, as the library is slow on purpose to make a key of a short one. */
#define TEST_SECRET "open sesame, and shut again behind us"

/* Tries once, and says so if it cannot. */
bool can_make_hosts(void);

void hosts_open(int count);
void hosts_close(void);
void enter_host(int host);

/* Runs a shell command there, and fails the test if that fails. */
void on_host(int host, const char *format, ...) PRINTF(2);

/* From now on each host silently drops what comes from the other. */
void cut_between(int host, int other);
void cut_off(int host);

/* From now on each host answers the other's IPv4 segments with a reset. */
void reset_between(int host, int other);
