/* Zero copy: reading a peer's buffer where it lies. The owner exports the buffer as a token, and a
 * reader attaches it. That works for any buffer between threads, and otherwise for am_alloc memory.
 *
 * A reader looks at the failure flag after each read. So an owner whose call fails may return at
 * once: whoever reads its buffer later throws the result away. Between threads a late read could
 * fault, so there the owner also waits for the chunks that are being read. */
#pragma once

#include "transport/link.h"

/* An offset alone would not do: a dead owner's memory is freed, and its offsets are used again. */
struct am__token {
    uint64_t range;   /* of the arena, which names one allocation for ever; 0 between threads */
    uint64_t address; /* in the owner's process, or in the arena; 0 if nothing is exported */
};

struct am__attachment {
    const char *base;
    struct am__mapping *held;
};

/* Exports nothing unless every peer could attach the buffer. */
struct am__token am__export_buffer(struct am__link *link, const void *base, size_t bytes);

/* Fails only if the owner has freed the memory, or has died. An empty token attaches nothing. */
am_status am__attach_buffer(struct am__link *link, int owner, struct am__token token,
                            struct am__attachment *attachment);
void am__detach_buffer(struct am__link *link, struct am__attachment *attachment);

/* Around each bounded read, which may not call a device. False means that `collective` has failed:
 * do not read, or do not trust what was read. */
bool am__begin_read(struct am__link *link, uint64_t collective);
bool am__end_read(struct am__link *link, uint64_t collective);

/* After a failure, and before exported buffers go back to the caller. */
void am__quiesce_readers(const struct am__link *link);
