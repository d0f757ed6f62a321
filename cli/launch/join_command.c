#include "launch/join_command.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

static bool needs_quotes(const char *word)
{
    for (const char *c = word; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("+,-./:@_", *c))
            return true;
    return !*word;
}

/* A terminal would act on a control character, when showing it or when it is pasted. */
static void put_quoted(FILE *line, unsigned char c)
{
    if (c == '\'')
        fputs("'\\''", line);
    else if (iscntrl(c) && c != '\n')
        fprintf(line, "'\"$(printf '\\%03o')\"'", c);
    else
        fputc(c, line);
}

static void put_text(FILE *line, const char *word)
{
    const char *quote = needs_quotes(word) ? "'" : "";
    fputs(quote, line);
    for (const char *c = word; *c; c++)
        put_quoted(line, (unsigned char)*c);
    fputs(quote, line);
}

static void put_word(FILE *line, const char *word)
{
    fputc(' ', line);
    put_text(line, word);
}

static void put_setting(FILE *line, const char *name)
{
    const char *value = getenv(name);
    if (value && *value) {
        fprintf(line, " %s=", name);
        put_text(line, value);
    }
}

static void put_command(FILE *line, const struct job *job)
{
    char text[ADDRESS_BYTES];
    format_address(&job->address, text);
    put_word(line, program_invocation_name);
    fprintf(line, " run --nodes %d --node-rank 1 --addr", job->nodes);
    put_word(line, text);
    fprintf(line, " -n %d", job->ranks);
    if (!job->bind)
        fputs(" --bind none", line);
    if (job->grace != DEFAULT_GRACE)
        fprintf(line, " --grace %gs", job->grace);
    if (job->keep_going)
        fputs(" --keep-going", line);
    if (job->replace_gloo)
        fputs(" --replace-gloo", line);
    fputs(" --", line);
    for (char **word = job->command; *word; word++)
        put_word(line, *word);
}

void print_join_command(const struct job *job, const char *secret)
{
    const char *condition = secret ? "" : ", with ALLMESH_SECRET set as it is here";
    if (job->nodes == 2)
        complain("run this on the other node%s:", condition);
    else
        complain("run this on the other nodes, each with its own --node-rank from 1 to %d%s:",
                 job->nodes - 1, condition);
    char *text;
    size_t length;
    FILE *line = allocated(open_memstream(&text, &length));
    fprintf(line, "  ALLMESH_SECRET=%s", secret ? secret : "\"$ALLMESH_SECRET\"");
    put_setting(line, "ALLMESH_LINK"); /* ranks must agree on these */
    put_setting(line, "ALLMESH_ENCRYPT");
    put_command(line, job);
    fclose(line);
    fprintf(stderr, "%s\n", (char *)allocated(text));
    free(text);
}
