#include "transport/chunk_transfer.h"

#include "tensor/view_parallel.h"
#include "transport/zero_copy.h"

bool am__send_chunk(struct am__link *link, enum am__channel channel, int peer,
                    struct am__chunk_transfer *transfer, size_t most)
{
    const struct am__view *view = &transfer->view;
    struct am__connection *conn = am__writer_to(link, channel, peer)->ring.conn;
    bool is_unbuffered = conn && view->ndim == 0;
    size_t room = channel == AM__MULTICAST                   ? link->tuning.chunk
                  : is_unbuffered && channel == AM__P2P_DATA ? link->tuning.message_chunk
                                                             : am__chunk_to(link, peer);
    size_t bytes = am__min(am__bytes_left(transfer), am__min(most, room));
    if (!bytes)
        return false;
    if (is_unbuffered) {
        /* An unfinished frame keeps its length, though `most` may have grown. */
        if (!(bytes = am__frame_send(conn, view->base + transfer->at, bytes)))
            return false;
    } else if (view->ndim == 0) {
        if (!am__send(link, channel, peer, view->base + transfer->at, bytes))
            return false;
    } else {
        void *slot = am__reserve_bytes(link, channel, peer, bytes);
        if (!slot || !am__parallel_read(&link->parallel, view, transfer->at, bytes, slot))
            return false;
        am__publish(link, channel, peer, bytes);
    }
    am__count_chunk(transfer, bytes);
    return true;
}

const char *am__peek_chunk(struct am__link *link, enum am__channel channel, int peer,
                           const struct am__chunk_transfer *transfer, size_t *bytes)
{
    const char *chunk = am__bytes_left(transfer) ? am__peek(link, channel, peer) : NULL;
    *bytes = chunk ? am__peeked_bytes(link, channel, peer) : 0;
    if (AM__LIKELY(*bytes <= am__bytes_left(transfer)))
        return chunk;
    am__fail_garbled(link, peer);
    return NULL;
}

void am__release_chunk(struct am__link *link, enum am__channel channel, int peer,
                       struct am__chunk_transfer *transfer, size_t bytes)
{
    am__release(link, channel, peer);
    am__count_chunk(transfer, bytes);
}

/* The connection, if a chunk should go from there straight to its place. A short one is better read
 * together with its stamp. */
static struct am__connection *direct_source(const struct am__link *link, enum am__channel channel,
                                            int peer, const struct am__chunk_transfer *transfer)
{
    enum { WORTH_A_SECOND_READ = 32 << 10 };
    size_t least = am__min(WORTH_A_SECOND_READ, link->tuning.remote_chunk);
    return link->remote && channel != AM__MULTICAST && transfer->view.ndim == 0 &&
                   am__bytes_left(transfer) >= least
               ? am__duplex_with(link, channel, peer)->in.conn
               : NULL;
}

bool am__receive_chunk(struct am__link *link, enum am__channel channel, int peer,
                       struct am__chunk_transfer *transfer, size_t most)
{
    struct am__connection *conn = direct_source(link, channel, peer, transfer);
    size_t bytes = conn ? am__frame_receive(conn, transfer->view.base + transfer->at,
                                            am__min(am__bytes_left(transfer), most))
                        : SIZE_MAX;
    if (bytes != SIZE_MAX) {
        if (bytes)
            am__count_chunk(transfer, bytes);
        return bytes;
    }
    const char *chunk = am__peek_chunk(link, channel, peer, transfer, &bytes);
    if (!chunk || bytes > most)
        return false;
    am__parallel_write(&link->parallel, &transfer->view, transfer->at, bytes, chunk);
    am__release_chunk(link, channel, peer, transfer, bytes);
    return true;
}

bool am__copy_chunk(const struct am__link *link, struct am__chunk_transfer *transfer,
                    const struct am__view *source, size_t most)
{
    size_t bytes = am__min(am__bytes_left(transfer), most);
    if (bytes) {
        am__parallel_copy(&link->parallel, &transfer->view, source, transfer->at, bytes);
        am__count_chunk(transfer, bytes);
    }
    return bytes;
}

bool am__read_chunk(struct am__link *link, uint64_t collective, struct am__chunk_transfer *transfer,
                    const struct am__view *source, size_t most)
{
    size_t bytes = am__min(am__bytes_left(transfer), most);
    if (!bytes || !am__begin_read(link, collective))
        return false;
    am__parallel_copy(&link->parallel, &transfer->view, source, transfer->at, bytes);
    if (!am__end_read(link, collective))
        return false;
    am__count_chunk(transfer, bytes);
    return true;
}
