/* One file on its way into DEST. Its partial file grows from its start, and only once something
 * differs: what was not sent is copied from the older version. When whole it joins the flush group.
 */
#pragma once

#include "sync/flush_group.h"
#include "sync/held_file.h"

struct incoming_file {
    struct flush_group *group;
    mode_t umask;
    const struct entry *entry;
    struct held_file held; /* whose partial_bytes grow */
    int old, partial;
};

void incoming_start(struct incoming_file *incoming, const struct entry *entry,
                    const struct held_file *held);

/* Pieces come in order. NULL data is a hole. */
void incoming_write(struct incoming_file *incoming, const void *data, am_range bytes);

/* For a file that is sure to be replaced: copies some more of the older version's first `end`
 * bytes, which matched. Returns whether more are left. */
bool incoming_copy_ahead(struct incoming_file *incoming, uint64_t end);

/* `whole` tells that every piece that differed has been written. */
void incoming_close(struct incoming_file *incoming, bool whole);
