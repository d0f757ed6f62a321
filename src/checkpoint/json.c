#include "checkpoint/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/file.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    MAX_VALUE_BYTES = 64 << 10,
    TREE_BYTES_PER_BYTE = 128, /* above the worst case, an array of empty objects */
    STRING_BYTES_PER_BYTE = 6, /* the lexer's buffer while it doubles, and two copies */
    TREE_BASE_BYTES = 4096
};

static am_status refuse_at(struct am__json text, const char *place, const char *cause)
{
    size_t line = 1;
    for (const char *at = text.document; at < place; at++)
        line += *at == '\n';
    return am__fail(AM_ERR_FORMAT, "not valid JSON at line %zu, byte %td: %s", line,
                    place - text.document, cause);
}

/* Jansson's lexer ignores a failed allocation and then overruns its buffer, so it must never be
 * the first to run short. */
static bool has_memory_to_decode(size_t bytes)
{
    void *volatile room = malloc(TREE_BASE_BYTES + bytes);
    bool has_room = room;
    free(room);
    return has_room;
}

static am_status decode(struct am__json text, size_t bytes_per_byte, size_t flags, json_t **value)
{
    size_t length = (size_t)(text.end - text.start);
    if (!has_memory_to_decode(length * bytes_per_byte))
        return am__fail(AM_ERR_MEMORY, "no memory to parse JSON");
    json_error_t error;
    errno = 0;
    *value = json_loadb(text.start, length, JSON_DECODE_ANY | flags, &error);
    if (*value)
        return AM_OK;
    if (errno == ENOMEM)
        return am__fail(AM_ERR_MEMORY, "no memory to parse JSON");
    return refuse_at(text, text.start + error.position, error.text);
}

am_status am__json_decode(struct am__json text, json_t **value)
{
    AM__CHECK_FORMAT(text.end - text.start <= MAX_VALUE_BYTES,
                     "the JSON at byte %td is %td bytes long, and the limit is %d",
                     text.start - text.document, text.end - text.start, MAX_VALUE_BYTES);
    return decode(text, TREE_BYTES_PER_BYTE, JSON_REJECT_DUPLICATES, value);
}

am_status am__json_copy(const char *text, size_t length, char **copy)
{
    AM__CHECK_ALLOC(*copy = malloc(length + 1));
    memcpy(*copy, text, length);
    (*copy)[length] = '\0';
    return AM_OK;
}

am_status am__json_decode_string(struct am__json text, char **string, size_t *length)
{
    AM__CHECK_FORMAT(*text.start == '"', "not a JSON string");
    text.document = text.start; /* or each bad string would count all the lines before it */
    json_t *value;
    AM__TRY(decode(text, STRING_BYTES_PER_BYTE, JSON_ALLOW_NUL, &value));
    *length = json_string_length(value);
    am_status status = am__json_copy(json_string_value(value), *length, string);
    json_decref(value);
    return status;
}

static void skip_blanks(struct am__json *rest)
{
    while (rest->start < rest->end && *rest->start && strchr(" \t\r\n", *rest->start))
        rest->start++;
}

static bool accept(struct am__json *rest, char mark)
{
    skip_blanks(rest);
    bool found = rest->start < rest->end && *rest->start == mark;
    rest->start += found;
    return found;
}

/* Takes the text up to the next separator that is outside all strings and brackets. */
static struct am__json take_value(struct am__json *rest)
{
    skip_blanks(rest);
    struct am__json value = *rest;
    bool quoted = false, escaped = false;
    for (size_t depth = 0; rest->start < rest->end; rest->start++) {
        char next = *rest->start;
        if (quoted) {
            quoted = escaped || next != '"';
            escaped = !escaped && next == '\\';
        } else if (!depth && (next == ',' || next == ':' || next == '}' || next == ']')) {
            break;
        } else {
            quoted = next == '"';
            depth += next == '{' || next == '[';
            depth -= next == '}' || next == ']';
        }
    }
    value.end = rest->start;
    return value;
}

static am_status visit_member(struct am__json *rest, am__member_visitor *visit, void *context)
{
    struct am__json key_text = take_value(rest);
    if (!accept(rest, ':') || *key_text.start != '"')
        return refuse_at(*rest, key_text.start, "a key and a colon were expected");
    struct am__json value = take_value(rest);
    if (value.start == value.end || rest->start == rest->end)
        return refuse_at(*rest, value.start, "a value is missing or does not end");
    json_t *key;
    AM__TRY(am__json_decode(key_text, &key));
    am_status status = visit(json_string_value(key), value, context);
    json_decref(key);
    return status;
}

am_status am__json_each_member(struct am__json object, am__member_visitor *visit, void *context)
{
    struct am__json rest = object;
    if (!accept(&rest, '{'))
        return am__fail(AM_ERR_FORMAT, "the text at byte %td is not a JSON object in UTF-8",
                        rest.start - rest.document);
    if (!accept(&rest, '}')) {
        do
            AM__TRY(visit_member(&rest, visit, context));
        while (accept(&rest, ','));
        if (!accept(&rest, '}'))
            return refuse_at(rest, rest.start, "a comma or a closing brace was expected");
    }
    skip_blanks(&rest);
    return rest.start == rest.end ? AM_OK : refuse_at(rest, rest.start, "text follows the object");
}

am_status am__json_read_object(int file, size_t offset, size_t length, const char *what,
                               am__member_visitor *visit, void *context)
{
    char *text = malloc(length + 1);
    if (!text)
        return am__fail(AM_ERR_MEMORY, "no memory for %s of %zu bytes", what, length);
    am_status status = am__read_at(file, text, length, offset);
    struct am__json object = {text, text + length, text};
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (status == AM_OK && length >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0)
        object.start += mark;
    if (status == AM_OK)
        status = am__json_each_member(object, visit, context);
    free(text);
    return status;
}
