#include "launch/environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/launcher.h"
#include "console.h"

static void export_text(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        die(EXIT_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

static void export_number(const char *name, int number)
{
    char value[16];
    snprintf(value, sizeof value, "%d", number);
    export_text(name, value);
}

bool has_secret(void)
{
    const char *secret = getenv("ALLMESH_SECRET");
    return secret && secret[strspn(secret, " \t\n\v\f\r")];
}

const char *export_secret(void)
{
    if (has_secret())
        return NULL;
    unsigned char bytes[32];
    char secret[2 * sizeof bytes + 1];
    if (getentropy(bytes, sizeof bytes) != 0)
        die(EXIT_FAILURE, "cannot make a random secret: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(secret + 2 * i, 3, "%02x", bytes[i]);
    export_text("ALLMESH_SECRET", secret);
    return getenv("ALLMESH_SECRET");
}

const char *algorithm_at(int index)
{
    return index < AM__ALGORITHM_NAMES ? am__algorithm_names[index] : NULL;
}

void export_algorithm(const char *name)
{
    struct am__text known = {0};
    for (int i = 0; i < AM__ALGORITHM_NAMES; i++) {
        if (is_word(name, am__algorithm_names[i])) {
            export_text("ALLMESH_ALGORITHM", am__algorithm_names[i]);
            return;
        }
        am__append(&known, "%s%s", i ? ", " : "", am__algorithm_names[i]);
    }
    die(EXIT_USAGE, "--algorithm needs one of %s, not \"%s\"", known.chars, name);
}

static void export_marker(const struct job *job)
{
    struct am__run_marker run = {job->node, job->nodes * job->ranks, job->address.port, ""};
    snprintf(run.host, sizeof run.host, "%s", job->address.host);
    export_text(AM__RUN_MARKER, am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
}

void export_job(const struct job *job)
{
    char text[ADDRESS_BYTES];
    format_address(&job->address, text);
    export_text("ALLMESH_ADDR", text);
    export_number("ALLMESH_SIZE", job->nodes * job->ranks);
    export_number("WORLD_SIZE", job->nodes * job->ranks);
    export_number("LOCAL_WORLD_SIZE", job->ranks);
    export_text("MASTER_ADDR", job->address.host);
    export_number("MASTER_PORT", job->address.port + 1);
    if (job->replace_gloo)
        export_text("ALLMESH_REPLACE_GLOO", "1");
    export_marker(job);
}

void export_rank(const struct job *job, int local_rank)
{
    export_number("ALLMESH_RANK", rank_in_job(job, local_rank));
    export_number("RANK", rank_in_job(job, local_rank));
    export_number("LOCAL_RANK", local_rank);
}
