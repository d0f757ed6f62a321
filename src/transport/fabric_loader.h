/* Loads the module of a fabric, such as UCX, which then carries the data between hosts. */
#pragma once

#include "transport/fabric.h"
#include "util/error.h"

struct am__loaded_fabric {
    const struct am__fabric *fabric; /* NULL: none, and data goes over TCP */
    void *state;
    char (*addresses)[AM__FABRIC_ADDRESS_BYTES]; /* by process; on the heap */
};

bool am__has_ucx(void); /* its module loads */
am_status am__start_ucx(struct am__loaded_fabric *module, char address[AM__FABRIC_ADDRESS_BYTES]);
void am__stop_fabric(struct am__loaded_fabric *module);
