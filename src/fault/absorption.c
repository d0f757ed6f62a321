#include "fault/absorption.h"

#include "transport/remote.h"

static bool absorb(const struct am__link *link, int channel, int peer, enum am__absorption how_long)
{
    const struct am__connection *conn = am__connection_of(link, channel, peer, AM__INCOMING);
    struct am__stream *stream = conn ? atomic_load(&conn->stream) : NULL;
    return stream && stream->ops->absorb && stream->ops->absorb(stream, how_long);
}

void am__absorb_envelopes(struct am__link *link, int peer)
{
    link->remote->absorbs_envelopes |= absorb(link, AM__ENVELOPES, peer, AM__UNTIL_READ);
    am__doorbell_wake(&link->doorbells[link->rank]);
}

void am__drain_streams(struct am__link *link)
{
    bool absorbs_envelopes = link->remote->absorbs_envelopes;
    link->remote->absorbs_envelopes = false;
    for (int peer = 0; (absorbs_envelopes || am__anyone_left(link)) && peer < link->size; peer++) {
        if (am__has_left(link, peer))
            for (int channel = AM__COLL_DATA; channel < AM__CHANNELS; channel++)
                absorb(link, channel, peer, AM__TO_THE_END);
        else if (absorbs_envelopes)
            link->remote->absorbs_envelopes |= absorb(link, AM__ENVELOPES, peer, AM__AS_BEFORE);
    }
    am__doorbell_wake(&link->doorbells[link->rank]);
}
