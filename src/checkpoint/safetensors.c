#include "checkpoint/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

enum {
    LENGTH_BYTES = 8,
    MAX_HEADER_BYTES = 100000000 /* the format's own limit */
};

static uint64_t header_length(const struct am__magic *magic)
{
    uint64_t length;
    memcpy(&length, magic->bytes, LENGTH_BYTES);
    return le64toh(length);
}

bool am__begins_like_safetensors(const struct am__magic *magic)
{
    uint64_t length = header_length(magic);
    char first = magic->bytes[LENGTH_BYTES];
    return length > 0 && length <= MAX_HEADER_BYTES && first && strchr("{ \t\r\n", first);
}

static am_status refuse_foreign(const struct am__magic *magic)
{
    AM__TRY(am__check_not_foreign(magic, "safetensors"));
    if (header_length(magic) > MAX_HEADER_BYTES)
        return am__fail(AM_ERR_FORMAT,
                        "not a safetensors file: its header length is %" PRIu64
                        " bytes, and the format allows %d",
                        header_length(magic), MAX_HEADER_BYTES);
    return am__fail(AM_ERR_FORMAT, "not a safetensors file: its header is not a JSON object");
}

am_status am__safetensors_read_header(struct am__shard *shard, int file, void *context)
{
    (void)context;
    size_t size = (size_t)shard->as_opened.st_size;
    AM__CHECK_FORMAT(size > LENGTH_BYTES, "truncated: %zu bytes are too few for a header", size);
    struct am__magic magic;
    AM__TRY(am__read_magic(file, &shard->as_opened, &magic));
    if (!am__begins_like_safetensors(&magic))
        return refuse_foreign(&magic);
    size_t length = (size_t)header_length(&magic);
    AM__CHECK_FORMAT(length <= size - LENGTH_BYTES,
                     "truncated: the header ends at byte %zu, the file at %zu",
                     LENGTH_BYTES + length, size);
    return am__safetensors_parse_header(shard, file, LENGTH_BYTES, length);
}
