#include "trace/job.h"

#include <stdlib.h>

#include "os/clock.h"
#include "os/process.h"
#include "util/hash.h"
#include "util/list.h"
#include "util/parse.h"

struct am__trace_job {
    struct am__node node;
    struct am__trace_file *file;
    struct am__trace_part part;
    struct am__collector collector;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the list, files and failures */
static struct am__node jobs = {&jobs, &jobs};
static _Atomic int jobs_begun;

/* Its parent's jobs are not a child's to save, and another thread may have held the lock. */
static void reset_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    am__list_init(&jobs);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

static FILE *open_file(struct am__trace_file *file)
{
    if (file->stream)
        return file->stream;
    snprintf(file->temporary, PATH_MAX, "%.*s.%d.tmp", PATH_MAX - 20, file->path, am__pid());
    if ((file->stream = am__create_file(file->temporary)))
        am__trace_format->write_beginning(file->stream, &file->metadata);
    return file->stream;
}

/* There is no call to fail, so after a write error the file has no end, and its reader tells. */
static void close_file(struct am__trace_file *file)
{
    if (!file->stream)
        return;
    am__trace_format->write_end(file->stream);
    am__commit_file(file->stream, file->temporary, file->path);
    file->stream = NULL;
}

static bool add_part(struct am__trace_file *file, const struct am__trace_part *part)
{
    if (open_file(file))
        am__trace_format->write_part(file->stream, part);
    return file->stream;
}

static const char *rank_path(const struct am__trace_job *job, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.*s.rank%d", AM__LONGEST_TRACE_PATH, job->file->path,
             job->part.tracer->rank);
    return path;
}

static void save_alone(const struct am__trace_job *job)
{
    struct am__trace_file file = {.metadata = job->file->metadata};
    rank_path(job, file.path);
    add_part(&file, &job->part);
    close_file(&file);
}

void am__trace_job_fail(struct am__trace_job *job, const struct am__trace_failure *failure)
{
    pthread_mutex_lock(&lock);
    if (!job->part.failure.text.length) {
        job->part.failure = *failure;
        save_alone(job);
    }
    pthread_mutex_unlock(&lock);
}

void am__trace_job_save(struct am__trace_job *job)
{
    pthread_mutex_lock(&lock);
    save_alone(job);
    pthread_mutex_unlock(&lock);
}

/* A signal's handler may call exit while this very thread holds a lock. */
static bool lock_at_exit(pthread_mutex_t *mutex)
{
    struct timespec deadline = am__timespec(am__wall_clock() + 2 * AM__SECOND);
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

/* A program may exit without destroying its communicators, or some of its threads'. */
__attribute__((destructor)) static void save_at_exit(void)
{
    if (!jobs_begun || !lock_at_exit(&lock))
        return;
    AM__EACH (node, &jobs) {
        const struct am__trace_job *job = AM__ITEM(node, struct am__trace_job, node);
        close_file(job->file);
        if (lock_at_exit(&job->part.tracer->lock)) {
            pthread_mutex_unlock(&job->part.tracer->lock);
            save_alone(job);
        }
    }
    pthread_mutex_unlock(&lock);
}

void am__trace_file_release(struct am__trace_file *file)
{
    if (!file)
        return;
    pthread_mutex_lock(&lock);
    if (--file->references == 0) {
        close_file(file);
        free(file);
    }
    pthread_mutex_unlock(&lock);
}

static bool add_to_job_file(struct am__trace_job *job)
{
    if (job->collector.comm && job->part.tracer->rank)
        return am__send_part(&job->collector, &job->part);
    pthread_mutex_lock(&lock);
    bool added = add_part(job->file, &job->part);
    pthread_mutex_unlock(&lock);
    if (added && job->collector.comm) /* then no other rank holds this file */
        am__serve_ranks(&job->collector, &job->part, job->file->stream);
    return added;
}

void am__trace_job_end(struct am__trace_job *job)
{
    struct am__text error = {0}; /* this thread's, which collecting must not replace */
    am__append(&error, "%s", am__last_error());
    pthread_mutex_lock(&lock);
    am__list_remove(&job->node);
    pthread_mutex_unlock(&lock);

    bool began = am__is_tracing(job->part.tracer) && job->part.tracer->calls;
    if (began && (job->part.failure.text.length || !add_to_job_file(job)))
        save_alone(job);
    if (job->collector.comm)
        job->collector.destroy(job->collector.comm);
    am__trace_file_release(job->file);
    free(job);
    am__set_error("%s", error.chars);
}

/* The name is made absolute, as the program may change its folder. */
static am_status name_file(struct am__trace_file *file, const char *setting, int group)
{
    size_t length;
    const char *name = am__trim(setting, &length);
    char folder[PATH_MAX] = "", later[48] = "";
    if (*name != '/' && !am__working_folder(folder, sizeof folder))
        return am__fail_errno("cannot find the working folder, for ALLMESH_TRACE");
    int earlier = atomic_fetch_add(&jobs_begun, 1);
    int used = group < 0 ? 0 : snprintf(later, sizeof later, ".group%d", group);
    if (earlier)
        snprintf(later + used, sizeof later - (size_t)used, ".job%d", earlier + 1);
    if (snprintf(file->path, sizeof file->path, "%s%s%.*s%s", folder, *folder ? "/" : "",
                 (int)length, name, later) > AM__LONGEST_TRACE_PATH)
        return am__fail(AM_ERR_ARGUMENT, "ALLMESH_TRACE is too long");
    return AM_OK;
}

static am_status check_writable(struct am__trace_file *file)
{
    struct stat info;
    if (am__stat(file->path, &info) && !S_ISREG(info.st_mode))
        return am__fail(AM_ERR_SYSTEM, "ALLMESH_TRACE must name a file, and %s is none",
                        file->path);
    if (!open_file(file))
        return am__fail_errno("cannot write %s (ALLMESH_TRACE)", file->path);
    am__commit_file(file->stream, file->temporary, NULL);
    file->stream = NULL;
    am__remove_file(file->path); /* an old trace, which could pass for this job's */
    return AM_OK;
}

am_status am__trace_file_create(const char *setting, int group, int rank, int ranks,
                                struct am__trace_file **result)
{
    if (!am__trace_format)
        return am__fail(AM_ERR_UNSUPPORTED,
                        "this build writes no trace files (ALLMESH_TRACE_FILES is off)");
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct am__trace_file *file = *result = calloc(1, sizeof *file);
    AM__CHECK_ALLOC(file);
    int64_t now = am__wall_clock();
    file->metadata =
        (struct am__trace_metadata){am__fold((uint64_t)now, (uint64_t)am__pid()), now, ranks};
    file->references = 1;
    AM__TRY(name_file(file, setting, group));
    return rank == 0 ? check_writable(file) : AM_OK;
}

am_status am__trace_job_begin(struct am__trace_file *file, const struct am__trace_part *part,
                              struct am__collector collector)
{
    struct am__trace_job *job = part->tracer->job = malloc(sizeof *job);
    AM__CHECK_ALLOC(job);
    *job = (struct am__trace_job){.file = file, .part = *part, .collector = collector};
    am__list_init(&job->node);
    file->references++;
    AM__TRY(am__tracer_start(part->tracer, 0, true));
    am__remove_file(rank_path(job, (char[PATH_MAX]){0})); /* an earlier job's */
    pthread_mutex_lock(&lock);
    am__list_append(&jobs, &job->node);
    pthread_mutex_unlock(&lock);
    return AM_OK;
}
