/* A caller's options, checked, with the environment and the defaults filled in. */
#pragma once

#include <sys/wait.h>

#include "allmesh/comm.h"
#include "os/clock.h"
#include "topo/tuning.h"
#include "util/error.h"

enum { AM__HOST_BYTES = 256, AM__JOB_BYTES = 272, AM__SECRET_BYTES = 1024 };
enum { AM__LINK_MEMORY = 1, AM__LINK_TCP = 2, AM__LINK_UCX = 4 };

/* As the launcher tells. */
enum am__spread { AM__UNKNOWN_HOSTS, AM__ONE_HOST, AM__MANY_HOSTS };

/* The longest sleep between two looks at it. */
#define AM__INTERRUPT_INTERVAL (100 * AM__MILLISECOND)

struct am__interruption {
    am_interrupted_function *asked;
    void *context;
};

static inline am_status am__check_interruption(const struct am__interruption *it, int rank)
{
    return it->asked && it->asked(it->context)
               ? am__fail(AM_ERR_ABORTED, "rank %d was interrupted", rank)
               : AM_OK;
}

/* What a communicator keeps, and hands on to its splits. */
struct am__settings {
    int64_t timeout;
    int64_t spin; /* negative: the default */
    bool progress_thread, always_copy;
    unsigned device_mode;
    struct am__interruption interruption;
};

/* What only joining needs. */
struct am__bootstrap_config {
    int rank, size;
    int64_t timeout;
    struct am__tuning_params params;
    char job[AM__JOB_BYTES];
    char secret[AM__SECRET_BYTES];

    unsigned links;
    enum am__spread spread;
    int local_rank;  /* among the ranks of its node; -1 if the launcher does not tell */
    bool under_srun; /* with the rank and size that srun gave */
    bool nested;     /* another launcher's variables overruled ALLMESH_RANK and ALLMESH_SIZE */
    am_all_gather_function *all_gather;
    void *context;
    struct am__interruption interruption;
    /* For a host's ranks that have already met: whether one has since failed or exited. Or NULL. */
    bool (*has_left)(const struct am__bootstrap_config *config, int rank);
    const uint64_t *identities; /* by rank, for has_left */
    char host[AM__HOST_BYTES];  /* where rank 0 listens; the port is 0 if that is not known */
    int port;
    const char *port_origin; /* for messages */
    bool names_loopback;     /* the host is localhost, or a loopback address */
    bool on_loopback;        /* and the job listens nowhere else */
    bool displaced; /* this rank knows that the host is Slurm's first node, but not rank 0's */
    char interface[AM__HOST_BYTES], advertised_host[AM__HOST_BYTES];
    int first_port, last_port, advertised_port; /* 0: any, and the listener's own */
};

/* For a rank that its launcher saw end so. Sets this thread's message. */
static inline am_status am__fail_by_exit(int rank, int wait_status)
{
    return WIFSIGNALED(wait_status)
               ? am__fail(AM_ERR_DEAD, "rank %d was killed by signal %d before joining", rank,
                          WTERMSIG(wait_status))
               : am__fail(AM_ERR_DEAD, "rank %d exited with status %d before joining", rank,
                          WEXITSTATUS(wait_status));
}

/* Copies a caller's options, or NULL. */
am_status am__read_options(const am_options *given, am_options *options);

/* For threads, of the ticket only `facts` is filled in. */
am_status am__read_settings(const am_options *given, bool threads, struct am__settings *settings,
                            struct am__bootstrap_config *config);
