/* A caller's options, checked, with environment variables and defaults filled in. They are divided
 * into what a communicator keeps, and what only bootstrap needs. */
#pragma once

#include "allmesh/comm.h"
#include "os/clock.h"
#include "topo/tuning.h"
#include "util/outcome.h"
#include "util/parallel.h"

enum { AM__HOST_BYTES = 256, AM__JOB_BYTES = 272, AM__SECRET_BYTES = 1024 };
enum { AM__LINK_MEMORY = 1, AM__LINK_TCP = 2, AM__LINK_UCX = 4 };

/* How many hosts the job is on, if the launcher says. */
enum am__spread { AM__UNKNOWN_HOSTS, AM__ONE_HOST, AM__MANY_HOSTS };

/* The longest sleep between two calls of the program's `interrupted` function. */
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
    struct am__parallel parallel; /* but for least_piece, which depends on rank 0 */
};

typedef AM__OUTCOME(AM__ERROR_BYTES) am__first_error;

/* Set if a launcher acts as the proxy of a rank that exited before joining. */
struct am__rank_exit {
    int32_t happened, wait_status;
};

struct am__bootstrap_config {
    int rank, size;
    struct am__rank_exit exit;
    int64_t timeout;
    struct am__tuning_params params;
    char job[AM__JOB_BYTES]; /* its name, which all ranks derive alike */
    char secret[AM__SECRET_BYTES];
    bool encrypts;

    unsigned links;
    enum am__spread spread;
    int local_rank;  /* among the ranks of its node; -1 if the launcher does not tell */
    bool under_srun; /* with the rank and size that srun gave */
    bool nested;     /* another launcher's variables overruled ALLMESH_RANK and ALLMESH_SIZE */
    am_all_gather_function *all_gather;
    void *context;
    struct am__interruption interruption;
    const uint64_t *identities; /* by rank, if these ranks have met and hold beacons; or NULL */
    char host[AM__HOST_BYTES];  /* where rank 0 listens; the port is 0 if that is not known */
    int port;
    const char *port_origin; /* for messages */
    bool names_loopback;     /* the host is localhost, or a loopback address */
    bool on_loopback;        /* and the job listens nowhere else */
    bool displaced; /* this rank knows that the host is Slurm's first node, but not rank 0's */
    char interface[AM__HOST_BYTES], advertised_host[AM__HOST_BYTES];
    int first_port, last_port, advertised_port; /* 0: any, and the listener's own */
};

static inline am_status am__fail_encryption_differs(int rank)
{
    return am__fail(AM_ERR_MISMATCH, "only one of rank %d and rank 0 encrypts (ALLMESH_ENCRYPT)",
                    rank);
}

/* Copies a caller's options, or NULL. */
am_status am__read_options(const am_options *given, am_options *options);

/* For threads, only `params` of the config is filled in. */
am_status am__read_settings(const am_options *given, bool threads, struct am__settings *settings,
                            struct am__bootstrap_config *config);

/* Two steps of that. The first fills in rank, size, local_rank, spread, under_srun and nested. The
 * second then names the job, and finds its host and port if it has them. */
am_status am__read_launcher_variables(const am_options *options,
                                      struct am__bootstrap_config *config);
am_status am__read_job_address(const am_options *options, struct am__bootstrap_config *config);

/* An environment variable; NULL if it is absent or blank, or the name is NULL. */
const char *am__setting(const char *name);
int am__number_in(const char *name); /* 0 if it is absent, or no whole number */
/* `text` is the variable's, or that of the option that overrules it. */
am_status am__bad_setting(const char *name, const char *text, const char *wanted);

/* "host:port" or "[::1]:port", in lower case. Without a port, if that is allowed, *port is 0. */
bool am__parse_host_port(const char *text, bool needs_port, char host[AM__HOST_BYTES], int *port);
