#include "comm/job_ranks.h"

#include <ctype.h>
#include <stdlib.h>

am_status am__set_shown_ranks(am_comm *comm, const am_comm *parent, const int *ranks)
{
    int *shown = malloc((size_t)comm->link.size * sizeof *shown);
    AM__CHECK_ALLOC(shown);
    bool differ = false;
    for (int rank = 0; rank < comm->link.size; rank++) {
        shown[rank] =
            parent && parent->shown_ranks ? parent->shown_ranks[ranks[rank]] : ranks[rank];
        differ |= shown[rank] != rank;
    }
    if (differ)
        comm->shown_ranks = shown;
    else
        free(shown);
    return AM_OK;
}

am_status am_comm_set_name(am_comm *comm, const char *name)
{
    AM__TRY(am__check_handle(comm));
    am__copy_name(comm->name, sizeof comm->name, name ? name : "");
    return AM_OK;
}

/* The rank that the text starts by naming, or -1. `*end` is past its number. */
static int rank_named(const char *text, int size, char **end)
{
    if (strncmp(text, "rank ", 5) != 0 || !isdigit((unsigned char)text[5]))
        return -1;
    long rank = strtol(text + 5, end, 10);
    return rank < size ? (int)rank : -1;
}

/* A label in quotes and the reason of an abort are the program's own words. */
static size_t own_words(const char *text)
{
    const char *quote = *text == '"' ? strchr(text + 1, '"') : NULL;
    return quote ? (size_t)(quote - text) + 1 : strncmp(text, " aborted: ", 10) ? 0 : strlen(text);
}

void am__show_job_ranks(const am_comm *comm)
{
    /* The errors of a single-process group cross its communicators, and name the axis instead. */
    if (!comm->shown_ranks || comm->abort_group)
        return;
    struct am__text text = {0};
    bool is_explained[AM_MAX_RANKS] = {0};
    for (const char *at = am__last_error(); *at;) {
        char *end;
        int rank = rank_named(at, comm->link.size, &end);
        if (strncmp(at, " (rank ", 7) == 0) /* it has been rewritten already */
            return;
        if (rank < 0) {
            size_t length = am__max(own_words(at), 1);
            am__append(&text, "%.*s", (int)length, at);
            at += length;
            continue;
        }
        const char *possessive = strncmp(end, "'s", 2) ? "" : "'s";
        am__append(&text, "rank %d%s", comm->shown_ranks[rank], possessive);
        at = end + strlen(possessive);
        if (is_explained[rank])
            continue;
        is_explained[rank] = true;
        am__append(&text, " (rank %d of ", rank);
        am__append(&text, *comm->name ? "group \"%s\"" : "this group", comm->name);
        bool has_process = strncmp(at, " (pid ", 6) == 0; /* which shares the brackets */
        am__append(&text, has_process ? ", " : ")");
        at += has_process ? 2 : 0;
    }
    am__set_error("%s", text.chars);
}
