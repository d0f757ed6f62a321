/* Reads a trace file event by event, as its whole tree would take ten times its size in memory.
 * Every failure ends the process, and names the file. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct title {
    uint64_t job;
    json_int_t started;
    int ranks;
};

struct reader {
    char *path;
    bool has_our_key;
    struct title title;
    size_t events;
    FILE *file;
    bool is_copy; /* a temporary file, which cannot be opened again */
    long resume;  /* where the events start, while the file is closed */
};

/* Reads the title. A job may have left more files than a process can hold open. */
void open_reader(struct reader *reader, const char *path);
json_t *next_event(struct reader *reader); /* NULL after the last */
void close_reader(struct reader *reader);
