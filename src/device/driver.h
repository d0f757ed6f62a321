/* Reaching a device's memory through its driver. */
#pragma once

#include "allmesh/device.h"
#include "util/error.h"

enum { AM__STAGING_BYTES = 1 << 20 };

struct am__kind;

/* One tensor's way to its device. After a failure, which set the message of the thread that met
 * it, nothing more is copied. */
struct am__stage {
    struct am__kind *kind;
    int index;
    void *stream;
    bool failed;
};

/* Fails for a device that is not there. */
am_status am__stage_open(struct am__stage *stage, am_device device, void *stream);

/* A host buffer of AM__STAGING_BYTES; NULL once the stage has failed. Giving back takes NULL. */
char *am__staging_take(struct am__stage *stage);
void am__staging_give_back(struct am__stage *stage, char *buffer);

void am__stage_copy(struct am__stage *stage, bool to_device, const am_device_runs *runs);
/* Returns whether all copies have succeeded. */
bool am__stage_fence(struct am__stage *stage);

/* NULL if the kind has only a driver. */
const struct am__backend *am__backend_of(const struct am__stage *stage);
