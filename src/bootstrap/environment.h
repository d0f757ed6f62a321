/* Reading settings, and what launchers tell a process about its job. */
#pragma once

#include "bootstrap/settings.h"

/* NULL if it is absent or blank, or the name is NULL. */
const char *am__setting(const char *name);
/* 0 if it is absent, or no whole number. */
int am__number_in(const char *name);
am_status am__bad_setting(const char *name, const char *wanted);

/* "host:port" or "[::1]:port", in lower case. Without a port, if that is allowed, *port is 0. */
bool am__parse_endpoint(const char *text, bool needs_port, char host[AM__HOST_BYTES], int *port);

/* Once the place is known, fills in the job's name, and its host and port if it has them. */
am_status am__read_job(const am_options *options, struct am__bootstrap_config *config);
