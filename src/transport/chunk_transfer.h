#pragma once

#include "tensor/view.h"
#include "transport/link.h"

/* Publishes a range of a view's bytes; false while there is no slot, or if its device fails. */
static inline bool am__send_view(struct am__link *link, enum am__channel channel, int peer,
                                 const struct am__view *view, size_t offset, size_t bytes)
{
    if (view->ndim == 0)
        return am__send(link, channel, peer, view->base + offset, bytes);
    void *slot = am__reserve(link, channel, peer);
    bool filled = slot && am__view_read(view, offset, bytes, slot);
    if (filled)
        am__publish(link, channel, peer, bytes);
    return filled;
}
