/* Which transports UCX has chosen. It falls back to others without failing, and before 1.14 tells
 * of its choice only in its printed reports. */
#pragma once

#include <ucp/api/ucp.h>

/* Appends each transport/device of the endpoint to `text`: ":rc_mlx5/mlx5_0:1,tcp/eth0". */
void append_transports(ucp_ep_h ep, char *text, size_t room);

/* NULL, or why the context is not what the user can have meant. `warnings` are those of its
 * creation. */
const char *check_transports(ucp_context_h context, const char *warnings);
