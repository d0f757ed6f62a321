/* Reads a JSON object one member at a time. Jansson decodes the keys and the values that are
 * wanted, because its tree of a whole document can take 70 times the text's size. Values that are
 * not wanted, such as an index's metadata, are never decoded, so nothing in them can refuse a file.
 */
#pragma once

#include <jansson.h>

#include "util/error.h"

/* The text of one value. */
struct am__json {
    const char *start, *end;
    const char *document; /* from which errors count lines and bytes */
};

typedef am_status am__member_visitor(const char *key, struct am__json value, void *context);

/* Stops at the first failure. Fails too if the text is not one object. */
am_status am__json_each_member(struct am__json object, am__member_visitor *visit, void *context);

/* The same for an object in a file. `what` names it in errors. */
am_status am__json_read_object(int file, size_t offset, size_t length, const char *what,
                               am__member_visitor *visit, void *context);

/* Refuses a value of more than 64 KiB. The caller drops the result with json_decref. */
am_status am__json_decode(struct am__json text, json_t **value);

/* Decodes a string of any length, which may hold zero bytes. The caller frees the result. */
am_status am__json_decode_string(struct am__json text, char **string, size_t *length);

/* Copies text as it is, and adds a zero byte. The caller frees the result. */
am_status am__json_copy(const char *text, size_t length, char **copy);
