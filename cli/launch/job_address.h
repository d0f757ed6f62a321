/* The job's address: the host and port at which rank 0 listens during bootstrap. The port after it
 * is left to PyTorch's store. */
#pragma once

#include <stdbool.h>

enum { HOST_BYTES = 256, ADDRESS_BYTES = HOST_BYTES + 8 };

struct job_address {
    char host[HOST_BYTES]; /* an IPv6 address has no brackets; empty if not chosen */
    int port;              /* 0 if not chosen */
};

/* Reads --addr, in which the port is optional. Dies on bad text. */
struct job_address parse_address(char *text); /* trims it */

/* Chooses what is missing: a free port, and this host's name if other nodes take part, or else
 * loopback. The address names the job, so this process holds a chosen port until it exits. */
void complete_address(struct job_address *address, bool across_nodes);

/* HOST:PORT, or [HOST]:PORT for IPv6. */
void format_address(const struct job_address *address, char text[ADDRESS_BYTES]);
