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

static void export_marker(const struct job *job)
{
    struct am__run_marker run = {job->node, job->nodes * job->ranks, job->meeting.port, ""};
    snprintf(run.host, sizeof run.host, "%s", job->meeting.host);
    export_text(AM__RUN_MARKER, am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
}

void export_job(const struct job *job)
{
    char address[ADDRESS_BYTES];
    spell_meeting(&job->meeting, address);
    export_text("ALLMESH_ADDR", address);
    export_number("ALLMESH_SIZE", job->nodes * job->ranks);
    export_number("WORLD_SIZE", job->nodes * job->ranks);
    export_number("LOCAL_WORLD_SIZE", job->ranks);
    export_text("MASTER_ADDR", job->meeting.host);
    export_number("MASTER_PORT", job->meeting.port + 1);
    export_marker(job);
}

void export_rank(const struct job *job, int local_rank)
{
    export_number("ALLMESH_RANK", rank_in_job(job, local_rank));
    export_number("RANK", rank_in_job(job, local_rank));
    export_number("LOCAL_RANK", local_rank);
}
