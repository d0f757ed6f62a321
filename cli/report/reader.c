#include "report/reader.h"

#include <allmesh.h>
#include <errno.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

enum { TRACE_VERSION = 1 };

#define BLANKS_AND_BYTE_ORDER_MARK " \t\r\n\xEF\xBB\xBF"

static _Noreturn void refuse(const struct reader *reader, const char *detail)
{
    if (!reader->file || ferror(reader->file))
        die(EXIT_FAILURE, "cannot read %s: %s", reader->path, strerror(errno));
    if (!reader->title.ranks && !(reader->has_our_key && feof(reader->file)))
        die(EXIT_FAILURE,
            "%s is no allmesh trace, which has the key \"allmesh\"; ALLMESH_TRACE=FILE makes one",
            reader->path);
    if (feof(reader->file))
        die(EXIT_FAILURE, "%s is cut short after %zu events", reader->path, reader->events);
    die(EXIT_FAILURE, "%s is damaged after %zu events: %s", reader->path, reader->events, detail);
}

static bool accept(struct reader *reader, char mark)
{
    int next;
    while ((next = getc(reader->file)) > 0 && strchr(BLANKS_AND_BYTE_ORDER_MARK, next))
        continue;
    if (next != mark)
        ungetc(next, reader->file);
    return next == mark;
}

static void expect(struct reader *reader, char mark)
{
    if (!accept(reader, mark))
        refuse(reader, "it is not JSON there");
}

static json_t *read_value(struct reader *reader)
{
    json_error_t error;
    json_t *value =
        json_loadf(reader->file, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
    if (!value)
        refuse(reader, error.text);
    return value;
}

/* Jansson would read one character past the end of a number or a word. */
static void skip_value(struct reader *reader)
{
    int length = 0;
    if (fscanf(reader->file, " %*[-+.0-9A-Za-z]%n", &length) == EOF || !length)
        json_decref(read_value(reader));
}

static void read_title(struct reader *reader)
{
    reader->has_our_key = true;
    json_t *value = read_value(reader);
    struct title title;
    const char *job;
    int version;
    if (json_unpack(value, "{s:i}", "version", &version))
        refuse(reader, "");
    if (version != TRACE_VERSION)
        die(EXIT_FAILURE, "%s is a trace of version %d, and this release reads %d", reader->path,
            version, TRACE_VERSION);
    if (json_unpack(value, "{s:s, s:I, s:i}", "job", &job, "started_ms", &title.started, "ranks",
                    &title.ranks) ||
        title.ranks < 1 || title.ranks > AM_MAX_RANKS)
        refuse(reader, "");
    title.job = strtoull(job, NULL, 16);
    reader->title = title;
    json_decref(value);
}

static void open_file(struct reader *reader)
{
    reader->file = fopen(reader->path, "re");
    if (!reader->file || (reader->resume && fseek(reader->file, reader->resume, SEEK_SET) != 0))
        refuse(reader, "");
    __fsetlocking(reader->file, FSETLOCKING_BYCALLER);
}

static json_t *read_event(struct reader *reader)
{
    if (accept(reader, ']'))
        return NULL;
    if (reader->events)
        expect(reader, ',');
    json_t *event = read_value(reader);
    reader->events++;
    return event;
}

/* A pipe cannot be read twice, so what is left of it moves to a temporary file. */
static void make_seekable(struct reader *reader)
{
    if (ftell(reader->file) >= 0)
        return;
    FILE *copy = tmpfile();
    char block[BUFSIZ];
    for (size_t got; copy && (got = fread(block, 1, sizeof block, reader->file));)
        fwrite(block, 1, got, copy);
    if (!copy || ferror(copy) || fseek(copy, 0, SEEK_SET) != 0)
        die(EXIT_FAILURE, "cannot make a temporary copy of %s: %s", reader->path, strerror(errno));
    fclose(reader->file);
    reader->file = copy;
    reader->is_copy = true;
}

/* For events that come before the title. Returns where they start. */
static long skip_events(struct reader *reader)
{
    make_seekable(reader);
    long start = ftell(reader->file);
    for (json_t *event; (event = read_event(reader));)
        json_decref(event);
    reader->events = 0;
    return start;
}

/* Reads the title and stops at the first event, in whichever order the file has them. */
static void find_title_and_events(struct reader *reader)
{
    long skipped = -1;
    for (expect(reader, '{');; expect(reader, ',')) {
        json_t *key = read_value(reader);
        const char *name = json_is_string(key) ? json_string_value(key) : "";
        bool is_title = !strcmp(name, "allmesh"), is_events = !strcmp(name, "traceEvents");
        json_decref(key);
        expect(reader, ':');
        if (is_events) {
            expect(reader, '[');
            if (reader->title.ranks)
                return;
            skipped = skip_events(reader);
        } else if (is_title) {
            read_title(reader);
        } else {
            skip_value(reader);
        }
        if (is_title && skipped >= 0 && fseek(reader->file, skipped, SEEK_SET) == 0)
            return;
    }
}

void open_reader(struct reader *reader, const char *path)
{
    *reader = (struct reader){.path = allocated(strdup(path))};
    open_file(reader);
    find_title_and_events(reader);
    if (!reader->is_copy && (reader->resume = ftell(reader->file)) > 0) { /* a pipe stays open */
        fclose(reader->file);
        reader->file = NULL;
    }
}

json_t *next_event(struct reader *reader)
{
    if (!reader->file)
        open_file(reader);
    json_t *event = read_event(reader);
    if (!event && !accept(reader, ','))
        expect(reader, '}');
    return event;
}

void close_reader(struct reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    free(reader->path);
}
