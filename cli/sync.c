/* allmesh sync: passes over SOURCE, with the survivors, until one pass ends. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "console.h"
#include "measure/sizes.h"
#include "sync/free_space.h"
#include "sync/pass.h"
#include "units.h"

static const char help[] =
    "Usage: allmesh sync [OPTION]... SOURCE DEST\n"
    "Run on every rank: rank 0's file or folder SOURCE arrives at DEST on all others.\n"
    "{rank} in DEST is replaced. Only what is missing or differs is sent.\n\n"
    "      --all-ranks    make DEST on rank 0 too\n"
    "      --chunk SIZE   the most that is compared or sent at once (default 4MiB)\n"
    "      --json         print one JSON line for each rank\n"
    "  -h, --help         show this\n";

static const struct option options[] = {
    {"all-ranks", no_argument, NULL, 'A'},
    {"chunk", required_argument, NULL, 'C'},
    {"json", no_argument, NULL, 'J'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

enum { DEFAULT_CHUNK = 4 << 20 };

#define SHRINK_SECONDS 60.0 /* a survivor may be flushing a large file */

struct outcome {
    int rank;
    int writer;     /* the rank that writes its DEST, or -1 */
    bool stops_all; /* its error is not only with its DEST */
    struct first_error error;
};

struct job {
    struct sync sync;
    char *destination;
    bool receives;                         /* this rank has a DEST */
    struct outcome outcomes[AM_MAX_RANKS]; /* of the ranks that are left */
};

static char *with_rank(const char *pattern, int rank)
{
    char *path = NULL;
    FILE *text = allocated(open_memstream(&path, &(size_t){0}));
    for (const char *mark; (mark = strcasestr(pattern, "{rank}"));
         pattern = mark + strlen("{rank}"))
        fprintf(text, "%.*s%d", (int)(mark - pattern), pattern, rank);
    fputs(pattern, text);
    fclose(text);
    return allocated(path);
}

static am_status choose_writer(struct job *job, int *writer)
{
    struct sync *sync = &job->sync;
    struct destination *destination = &sync->destination;
    uint64_t token = 0;
    if (sync->rank == 0 && getentropy(&token, sizeof token) != 0)
        die(EXIT_FAILURE, "cannot get random bytes");
    TRY(am_broadcast(sync->comm, &token, 1, AM_U64, 0));
    bool claims =
        job->receives && !sync->error.text[0] && !sync->dest_error.text[0] &&
        destination_open(destination, job->destination, &sync->manifest, &sync->dest_error) &&
        !destination->is_source;
    if (claims && destination_claim(destination, token, sync->rank) && destination->writes)
        check_free_space(destination);
    TRY(am_barrier(sync->comm));
    *writer = claims && !sync->dest_error.text[0] ? destination_writer(destination, token) : -1;
    return AM_OK;
}

static void confirm_source(struct sync *sync)
{
    if (sync->rank == 0 && !sync->error.text[0])
        manifest_confirm(&sync->manifest, sync->source, &sync->error);
}

static am_status make_pass(struct job *job)
{
    struct sync *sync = &job->sync;
    struct outcome own = {.rank = sync->rank, .writer = -1};
    struct first_error listing = sync->rank ? (struct first_error){0} : sync->error;
    TRY(manifest_share(&sync->manifest, sync->comm, &listing));
    if (!listing.text[0] && manifest_check(&sync->manifest, &sync->error)) {
        TRY(choose_writer(job, &own.writer));
        am_status status = sync_files(sync);
        if (status != AM_OK && (status == AM_ERR_LEFT || am_comm_check(sync->comm) != AM_OK))
            return status;
        if (status != AM_OK) /* the cause is rank 0's, or that of a rank whose chunk was garbled */
            set_error(&listing, "%s", am_error(sync->comm));
    }
    confirm_source(sync);
    own.stops_all = sync->error.text[0];
    own.error = own.stops_all ? sync->error : sync->dest_error;
    TRY(am_all_gather(sync->comm, &own, job->outcomes, sizeof own, AM_U8));
    if (sync->rank && job->outcomes[0].stops_all)
        set_error(&sync->error, "on rank 0, %s", job->outcomes[0].error.text);
    else if (listing.text[0])
        set_error(&sync->error, "%s", listing.text);
    return AM_OK;
}

/* Returns whether there is a communicator to go on with. */
static bool regroup(struct sync *sync)
{
    struct first_error cause = {0};
    set_error(&cause, "%s", am_error(sync->comm));
    int former[AM_MAX_RANKS], size = am_size(sync->comm);
    am_comm *survivors;
    if (sync->rank == 0)
        complain("%s; waiting up to %g s for the other ranks to go on", cause.text, SHRINK_SECONDS);
    if (am_comm_shrink(sync->comm, SHRINK_SECONDS, &survivors, former) != AM_OK)
        return set_error(&sync->error, "%s; %s", cause.text, am_error(sync->comm));
    am_comm_destroy(sync->comm);
    sync->comm = survivors;
    if (former[0] != 0)
        return set_error(&sync->error, "rank 0, the source, is lost: %s", cause.text);
    return am_size(survivors) < size || set_error(&sync->error, "%s", cause.text);
}

static const struct outcome *outcome_of(const struct job *job, int rank)
{
    for (int i = 0; i < am_size(job->sync.comm); i++)
        if (job->outcomes[i].rank == rank)
            return &job->outcomes[i];
    return NULL;
}

/* Why a rank's DEST is not complete, or NULL. */
static const char *failure_of(const struct job *job, int rank)
{
    const struct outcome *outcome = outcome_of(job, rank);
    if (outcome && !outcome->error.text[0] && outcome->writer >= 0)
        outcome = outcome_of(job, outcome->writer);
    return !outcome ? "it was lost" : outcome->error.text[0] ? outcome->error.text : NULL;
}

/* Rank 0 fails for every receiver that did not finish, and a receiver for itself. */
static void settle_status(struct job *job)
{
    struct sync *sync = &job->sync;
    if (sync->rank && failure_of(job, sync->rank))
        set_error(&sync->error, "%s", failure_of(job, sync->rank));
    if (sync->rank || sync->error.text[0])
        return;
    int failures = 0, first = job->receives ? 0 : 1;
    for (int rank = first; rank < sync->size; rank++)
        if (failure_of(job, rank) && ++failures)
            complain("rank %d did not finish: %s", rank, failure_of(job, rank));
    if (failures)
        set_error(&sync->error,
                  "%d of %d receivers did not finish; once that is mended, a rerun resumes",
                  failures, sync->size - first);
}

static void print_outcome(const struct job *job, bool as_json)
{
    const struct sync *sync = &job->sync;
    bool complete = !sync->error.text[0];
    if (!complete)
        complain("sync on rank %d: %s", sync->rank, sync->error.text);
    if (as_json) {
        json_t *line = json_pack("{s:i, s:I, s:I, s:b}", "rank", sync->rank, "bytes_total",
                                 (json_int_t)sync->manifest.payload, "bytes_received",
                                 (json_int_t)sync->received, "complete", complete);
        char *text = allocated(json_dumps(line, 0));
        puts(text);
        free(text);
        json_decref(line);
    } else if (complete && job->receives) {
        printf("rank %d: complete; received %s of %s\n", sync->rank,
               bytes_text((double)sync->received).text,
               bytes_text((double)sync->manifest.payload).text);
    }
    flush_output();
}

static void run_job(struct job *job)
{
    struct sync *sync = &job->sync;
    if (sync->size == 1 && !job->receives) {
        set_error(&sync->error, "nothing was copied, as there is no other rank; start sync under a "
                                "launcher, or give --all-ranks to make DEST here");
        return;
    }
    if (sync->rank == 0)
        manifest_scan(&sync->manifest, sync->source, &sync->error);
    for (bool again = true; again;) {
        bool ended = make_pass(job) == AM_OK;
        destination_close(&sync->destination,
                          ended && !sync->error.text[0] && !sync->dest_error.text[0]);
        if (ended)
            settle_status(job);
        again = !ended && regroup(sync);
        if (again)
            confirm_source(sync);
    }
}

int sync_command(int argc, char **argv)
{
    static struct job job = {
        .sync = {.manifest.chunk = DEFAULT_CHUNK, .destination = NO_DESTINATION}};
    struct sync *sync = &job.sync;
    bool as_json = false;
    for (int option; (option = next_option(argc, argv, "h", options, help)) != -1;) {
        if (option == 'C')
            sync->manifest.chunk = parse_size(optarg);
        job.receives |= option == 'A';
        as_json |= option == 'J';
    }
    if (!sync->manifest.chunk || sync->manifest.chunk > LARGEST_CHUNK)
        die(EXIT_USAGE, "--chunk must be from 1 byte to 1 GiB");
    if (argc - optind != 2 || !*argv[optind] || !*argv[optind + 1])
        die(EXIT_USAGE, "sync needs a source and a destination: allmesh sync SOURCE DEST");
    if (am_comm_init(NULL, &sync->comm) != AM_OK)
        die(EXIT_FAILURE, "%s", am_error(NULL));
    sync->rank = am_rank(sync->comm);
    sync->size = am_size(sync->comm);
    job.receives |= sync->rank != 0;
    sync->source = argv[optind];
    job.destination = with_rank(argv[optind + 1], sync->rank);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error like a full disk */

    run_job(&job);
    print_outcome(&job, as_json);
    am_barrier(sync->comm); /* a launcher may end all ranks at the first bad status */
    am_comm_destroy(sync->comm);
    free(sync->manifest.entries);
    free(job.destination);
    return sync->error.text[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
