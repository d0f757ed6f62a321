#include "checkpoint/gguf_input.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "os/file.h"

enum {
    MAX_HEADER_BYTES = 256 << 20,
    MAX_ITEMS = 1 << 20,
    MAX_NAME_BYTES = 65535 /* the format's own limit for a key */
};

am_status am__gguf_expect(const struct am__gguf_input *input, uint64_t count, size_t item_bytes,
                          const char *what)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) ||
        bytes > input->file_bytes - input->position)
        return am__fail(AM_ERR_FORMAT,
                        "truncated or damaged: %" PRIu64
                        " %s should follow byte %zu, but the file ends at %zu",
                        count, what, input->position, input->file_bytes);
    AM__CHECK_FORMAT(bytes <= MAX_HEADER_BYTES - input->used->bytes,
                     "%" PRIu64 " %s at byte %zu take the header over the limit of %d MiB", count,
                     what, input->position, MAX_HEADER_BYTES >> 20);
    return AM_OK;
}

am_status am__gguf_charge(size_t *sum, uint64_t count, const char *what)
{
    AM__CHECK_FORMAT(count <= MAX_ITEMS - *sum, "it has more than the limit of %d %s", MAX_ITEMS,
                     what);
    *sum += count;
    return AM_OK;
}

static am_status refill(struct am__gguf_input *input)
{
    size_t bytes = am__min(sizeof input->buffer, input->file_bytes - input->position);
    input->buffer_start = input->position;
    input->buffer_end = input->position + bytes;
    return am__read_at(input->file, input->buffer, bytes, input->position);
}

am_status am__gguf_read(struct am__gguf_input *input, void *to, size_t bytes)
{
    AM__TRY(am__gguf_expect(input, bytes, 1, "bytes"));
    input->used->bytes += bytes;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        if (input->position == input->buffer_end)
            AM__TRY(refill(input));
        piece = am__min(bytes - done, input->buffer_end - input->position);
        memcpy((char *)to + done, input->buffer + (input->position - input->buffer_start), piece);
        input->position += piece;
    }
    return AM_OK;
}

am_status am__gguf_read_u32(struct am__gguf_input *input, uint32_t *number)
{
    AM__TRY(am__gguf_read(input, number, sizeof *number));
    *number = le32toh(*number);
    return AM_OK;
}

am_status am__gguf_read_u64(struct am__gguf_input *input, uint64_t *number)
{
    AM__TRY(am__gguf_read(input, number, sizeof *number));
    *number = le64toh(*number);
    return AM_OK;
}

am_status am__gguf_read_length(struct am__gguf_input *input, size_t *length)
{
    uint64_t claimed;
    AM__TRY(am__gguf_read_u64(input, &claimed));
    *length = (size_t)claimed;
    return am__gguf_expect(input, claimed, 1, "bytes of text");
}

am_status am__gguf_read_name(struct am__gguf_input *input, char **name)
{
    size_t length;
    AM__TRY(am__gguf_read_length(input, &length));
    AM__CHECK_FORMAT(length <= MAX_NAME_BYTES, "its name has %zu bytes, and the limit is %d",
                     length, MAX_NAME_BYTES);
    AM__CHECK_ALLOC(*name = calloc(length + 1, 1));
    AM__TRY(am__gguf_read(input, *name, length));
    AM__CHECK_FORMAT(strlen(*name) == length, "its name holds a zero byte");
    return AM_OK;
}
