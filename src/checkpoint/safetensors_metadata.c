/* A safetensors header's __metadata__. The format allows an object of strings, but writers put
 * anything there, and none of it may keep the tensors from being read. */
#include "checkpoint/safetensors.h"

#include <string.h>

enum { MAX_KEYS = 1 << 16 };

static am_status parse_value(struct am__json text, struct am__value *value)
{
    while (text.end[-1] && strchr(" \t\r\n", text.end[-1]))
        text.end--;
    value->kind = AM_METADATA_STRING;
    am_status status = am__json_decode_string(text, &value->bytes, &value->length);
    if (status != AM_ERR_FORMAT)
        return status;
    value->kind = AM_METADATA_JSON;
    value->length = (size_t)(text.end - text.start);
    return am__json_copy(text.start, value->length, &value->bytes);
}

static am_status add_member(const char *key, struct am__json text, void *context)
{
    struct am__metadata *metadata = context;
    AM__CHECK_FORMAT(metadata->count < MAX_KEYS, "it has more than %d keys", MAX_KEYS);
    struct am__metadata_entry *entry;
    AM__TRY(am__metadata_add(metadata, &entry));
    AM__CHECK_ALLOC(entry->key = strdup(key));
    return parse_value(text, &entry->value);
}

am_status am__safetensors_parse_metadata(struct am__metadata *metadata, struct am__json text)
{
    if (*text.start != '{' || metadata->incomplete)
        return AM_OK;
    am_status status = am__json_each_member(text, add_member, metadata);
    if (status != AM_ERR_FORMAT)
        return status;
    AM__CHECK_ALLOC(metadata->incomplete = strdup(am__last_error()));
    return AM_OK;
}
