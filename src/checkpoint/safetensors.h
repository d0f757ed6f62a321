/* A safetensors file: an 8-byte little-endian length, that much JSON, then the tensors' bytes. */
#pragma once

#include "checkpoint/json.h"
#include "checkpoint/magic.h"
#include "checkpoint/shard.h"

bool am__begins_like_safetensors(const struct am__magic *magic);

/* Takes no context. */
am__header_reader am__safetensors_read_header;

/* Fills in the shard from the JSON at `offset`, which describes all bytes after it. */
am_status am__safetensors_parse_header(struct am__shard *shard, int file, size_t offset,
                                       size_t length);

/* Adds the members of __metadata__. Fails only for lack of memory, whatever the text is. */
am_status am__safetensors_parse_metadata(struct am__metadata *metadata, struct am__json text);
