#include "comm/trace_job.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/environment.h"
#include "comm/control_gather.h"
#include "comm/courier.h"
#include "comm/trace_hook.h"
#include "os/descriptor.h"
#include "util/parse.h"

enum { SUFFIX_BYTES = 48 };

/* The file that one process's ranks add to. It gets its name when the last has. */
struct folio {
    char path[PATH_MAX - SUFFIX_BYTES];
    struct am__trace_title title;
    int ranks, holders;
    FILE *file; /* from the first part on */
    char draft[PATH_MAX];
};

struct am__trace_job {
    struct am__node node;
    struct am__tracer *tracer;
    struct folio *folio;
    struct am__trace_clock clock;
    am_comm *courier; /* to rank 0, between processes */
    struct am__trace_failure failure;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the list, folios and failures */
static struct am__node jobs = {&jobs, &jobs};
static _Atomic int jobs_begun;

/* Its parent's jobs are not a child's to save, and another thread may have held the lock. */
static void start_afresh_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    am__list_init(&jobs);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_afresh_in_child);
}

static FILE *begin_draft(const struct folio *folio, const char *path, char draft[PATH_MAX])
{
    snprintf(draft, PATH_MAX, "%.*s.%d.tmp", PATH_MAX - 20, path, (int)getpid());
    int descriptor =
        am__avoid_standard_streams(open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file) {
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    setbuf(file, NULL); /* a forked child would write the buffer again when it exits */
    am__begin_trace_file(file, &folio->title, folio->ranks);
    return file;
}

/* There is no call to fail, so after a write error the file has no end, and its reader tells. */
static void end_draft(FILE *file, const char *draft, const char *path)
{
    if (!ferror(file))
        am__end_trace_file(file);
    fclose(file);
    if (rename(draft, path) != 0)
        unlink(draft);
}

static void finish_folio(struct folio *folio)
{
    if (folio->file)
        end_draft(folio->file, folio->draft, folio->path);
    folio->file = NULL;
}

static const char *part_path(const struct am__trace_job *job, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s.rank%d", job->folio->path, job->tracer->rank);
    return path;
}

static void write_part(FILE *file, const struct am__trace_job *job)
{
    am__write_trace_part(file, job->tracer, &job->clock, &job->failure);
}

static void save_alone(const struct am__trace_job *job)
{
    char path[PATH_MAX], draft[PATH_MAX];
    FILE *file = begin_draft(job->folio, part_path(job, path), draft);
    if (file) {
        write_part(file, job);
        end_draft(file, draft, path);
    }
}

static void describe_failure(struct am__trace_failure *failure, const am_comm *comm)
{
    bool is_renumbered = false;
    for (int rank = 0; rank < comm->link.size; rank++) {
        failure->lost[comm->job_ranks[rank]] =
            rank != comm->link.rank && atomic_load(&comm->link.members[rank].state);
        is_renumbered |= comm->job_ranks[rank] != rank;
    }
    am__append(&failure->text, "%s", am__last_error());
    for (int rank = 0; rank < comm->link.size && is_renumbered; rank++)
        am__append(&failure->text, rank ? ", %d" : "; its ranks, from 0, are the job's %d",
                   comm->job_ranks[rank]);
}

void am__trace_failure(const am_comm *comm)
{
    struct am__trace_job *job = comm->tracer->job;
    pthread_mutex_lock(&lock);
    if (!job->failure.text.length) {
        describe_failure(&job->failure, comm);
        save_alone(job);
    }
    pthread_mutex_unlock(&lock);
}

/* A signal's handler may call exit while this very thread holds a lock. */
static bool lock_at_exit(pthread_mutex_t *mutex)
{
    return pthread_mutex_timedlock(mutex, &(struct timespec){time(NULL) + 2, 0}) == 0;
}

/* A program may exit without destroying its communicators, or some of its threads'. */
__attribute__((destructor)) static void save_at_exit(void)
{
    if (!jobs_begun || !lock_at_exit(&lock))
        return;
    AM__EACH (node, &jobs) {
        const struct am__trace_job *job = AM__ITEM(node, struct am__trace_job, node);
        finish_folio(job->folio);
        if (lock_at_exit(&job->tracer->lock)) {
            pthread_mutex_unlock(&job->tracer->lock);
            save_alone(job);
        }
    }
    pthread_mutex_unlock(&lock);
}

static FILE *open_folio(struct folio *folio)
{
    if (!folio->file)
        folio->file = begin_draft(folio, folio->path, folio->draft);
    return folio->file;
}

static void drop_folio(struct folio *folio)
{
    if (!folio || --folio->holders)
        return;
    finish_folio(folio);
    free(folio);
}

static bool send_part(struct am__trace_job *job)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *memory = am__call_on_rank_0(job->courier, &job->clock, 1) == AM_OK
                       ? open_memstream(&text, &bytes)
                       : NULL;
    if (!memory)
        return false;
    write_part(memory, job);
    bool sent = fclose(memory) == 0 && am__send_part(job->courier, text, bytes) == AM_OK;
    free(text);
    return sent;
}

static bool add_to_folio(struct am__trace_job *job)
{
    pthread_mutex_lock(&lock);
    FILE *file = open_folio(job->folio);
    if (file)
        write_part(file, job);
    pthread_mutex_unlock(&lock);
    if (file && job->courier) /* then no other rank has this folio */
        am__serve_callers(job->courier, job->clock.own[0] - job->clock.job[0], file);
    return file;
}

void am__end_trace_job(struct am__tracer *tracer)
{
    struct am__trace_job *job = tracer->job;
    struct am__text message = {0};
    am__append(&message, "%s", am__last_error());
    pthread_mutex_lock(&lock);
    am__list_remove(&job->node);
    pthread_mutex_unlock(&lock);

    bool began = am__is_tracing(tracer) && tracer->calls;
    if (began && (job->failure.text.length ||
                  !(job->courier && tracer->rank ? send_part(job) : add_to_folio(job))))
        save_alone(job);
    am_comm_destroy(job->courier);
    pthread_mutex_lock(&lock);
    drop_folio(job->folio);
    pthread_mutex_unlock(&lock);
    free(job);
    am__set_error("%s", message.chars);
}

/* The name is made absolute, as the program may change its folder. */
static am_status name_folio(struct folio *folio, const char *setting)
{
    size_t length;
    const char *name = am__trim(setting, &length);
    char folder[PATH_MAX] = "", later[24] = "";
    if (*name != '/' && !getcwd(folder, sizeof folder))
        return am__fail_errno("cannot find the working folder, for ALLMESH_TRACE");
    int earlier = atomic_fetch_add(&jobs_begun, 1);
    if (earlier)
        snprintf(later, sizeof later, ".job%d", earlier + 1);
    if (snprintf(folio->path, sizeof folio->path, "%s%s%.*s%s", folder, *folder ? "/" : "",
                 (int)length, name, later) >= (int)sizeof folio->path)
        return am__fail(AM_ERR_ARGUMENT, "ALLMESH_TRACE is too long");
    return AM_OK;
}

static am_status check_writable(struct folio *folio)
{
    struct stat status;
    if (stat(folio->path, &status) == 0 && !S_ISREG(status.st_mode))
        return am__fail(AM_ERR_SYSTEM, "ALLMESH_TRACE must name a file, and %s is none",
                        folio->path);
    FILE *file = begin_draft(folio, folio->path, folio->draft);
    if (!file)
        return am__fail_errno("cannot write %s (ALLMESH_TRACE)", folio->path);
    fclose(file);
    unlink(folio->draft);
    unlink(folio->path); /* which could pass for this job's */
    return AM_OK;
}

static am_status create_folio(const am_comm *comm, const char *setting, struct folio **result)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    AM__TRY(am__can_write_traces());
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct folio *folio = *result = calloc(1, sizeof *folio);
    if (!folio)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    folio->title.started = now.tv_sec * AM__SECOND + now.tv_nsec;
    folio->title.job = am__fold((uint64_t)folio->title.started, (uint64_t)getpid());
    folio->ranks = comm->link.size;
    folio->holders = 1;
    AM__TRY(name_folio(folio, setting));
    return comm->link.rank == 0 ? check_writable(folio) : AM_OK;
}

/* Takes over the courier, on failure too. */
static am_status begin_job(am_comm *comm, struct folio *folio, const struct am__trace_clock *clock,
                           am_comm *courier)
{
    struct am__trace_job *job = calloc(1, sizeof *job);
    if (!job) {
        am_comm_destroy(courier);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    *job = (struct am__trace_job){
        .tracer = comm->tracer, .folio = folio, .clock = *clock, .courier = courier};
    am__list_init(&job->node);
    folio->holders++;
    comm->tracer->job = job;
    AM__TRY(am__tracer_start(comm->tracer, 0, true));
    unlink(part_path(job, (char[PATH_MAX]){0})); /* an earlier job's */
    pthread_mutex_lock(&lock);
    am__list_append(&jobs, &job->node);
    pthread_mutex_unlock(&lock);
    return AM_OK;
}

am_status am__trace_threads(am_comm **comms, int size)
{
    const char *setting = am__setting("ALLMESH_TRACE");
    if (!setting)
        return AM_OK;
    struct folio *folio = NULL;
    int64_t now = am__now();
    am_status status = create_folio(comms[0], setting, &folio);
    for (int rank = 0; rank < size && status == AM_OK; rank++)
        status = begin_job(comms[rank], folio, &(struct am__trace_clock){{now, now}, {0, 0}}, NULL);
    drop_folio(folio);
    return status;
}

static am_status agree_on_job(struct am__control_gather *poll, const char *setting,
                              struct folio **folio)
{
    am_status status = create_folio(poll->comm, setting, folio);
    int64_t now = am__now();
    if (*folio)
        memcpy(poll->own.words,
               (uint64_t[]){(*folio)->title.job, (uint64_t)(*folio)->title.started, (uint64_t)now},
               3 * sizeof(uint64_t));
    AM__TRY(am__control_gather(poll, status));
    if (!*folio)
        return status;
    const uint64_t *words = poll->answers[0].words;
    (*folio)->title = (struct am__trace_title){words[0], (int64_t)words[1]};

    am_comm *courier;
    struct am__trace_clock clock;
    AM__TRY(am__hire_courier(poll->comm, (int64_t)words[2], &courier, &clock));
    return begin_job(poll->comm, *folio, &clock, courier);
}

am_status am__trace_process(am_comm *comm)
{
    const char *setting = am__setting("ALLMESH_TRACE");
    if (!setting || comm->link.size == 1)
        return am__trace_threads(&comm, 1);
    /* Named so that ranks without the setting, which are in some other call, can tell what is
     * wrong. */
    struct am__control_gather poll = {
        .comm = comm, .purpose = "the set-up of ALLMESH_TRACE", .lenient = true};
    struct folio *folio = NULL;
    am_status status = agree_on_job(&poll, setting, &folio);
    drop_folio(folio);
    free(poll.answers);
    comm->engine.started = 0;
    return status;
}
