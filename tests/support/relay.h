/* A man in the middle, on loopback: a thread that forwards TCP connections, keeps what passes, and
 * can alter it. A process has one at most, for as long as it lives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum alteration {
    FLIP_BYTE,
    DROP_BYTE,
    REPEAT_BYTE,
    DROP_READ, /* all that one read of the relay's brings */
    REPEAT_READ,
    ALTERATIONS
};

/* Gives the port on which it listens. */
int relay_start(int target_port);

int relay_connections(void); /* that it has accepted; they are numbered from 0 */
bool relay_has_seen(const void *data, size_t bytes);

/* Once, at that many bytes from now in what the connection's caller sends, or else its listener. */
void relay_alter(int connection, bool from_caller, enum alteration how, size_t offset);
