/* The UCX module's entry point (see transport/fabric.h): starting and stopping the UCX worker. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "transport/ucx/active_message.h"
#include "transport/ucx/connection.h"
#include "transport/ucx/environment_guard.h"
#include "transport/ucx/peer.h"
#include "transport/ucx/transports.h"

#define LONGEST_STOP (100 * AM__MILLISECOND)

static ucs_status_t create_context(struct worker *worker)
{
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK)
        return status;
    /* Otherwise UCX's tcp transport blocks in connect. Versions differ in how they name this. */
    if (!getenv("UCX_TCP_CONN_NB")) {
        ucp_config_modify(config, "CONN_NB", "y");
        ucp_config_modify(config, "TCP_CONN_NB", "y");
    }
    ucp_params_t parameters = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                               .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    status = ucp_init(&parameters, config, &worker->context);
    ucp_config_release(config);
    return status;
}

static ucs_status_t create_worker(struct worker *worker)
{
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucp_worker_create(worker->context, &parameters, &worker->handle);
    if (status == UCS_OK)
        status = ucp_worker_get_efd(worker->handle, &worker->events);
    return status == UCS_OK ? set_message_handler(worker) : status;
}

/* This and the next give NULL, or what went wrong. UCX's shared memory is left out: it does not
 * survive a peer's death, and the library has its own. */
static const char *write_address(const struct worker *worker, char *address)
{
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };
    ucs_status_t status = ucp_worker_query(worker->handle, &attributes);
    if (status != UCS_OK)
        return ucs_status_string(status);
    memset(address, 0, AM__FABRIC_ADDRESS_BYTES);
    memcpy(address, attributes.address,
           am__min(attributes.address_length, AM__FABRIC_ADDRESS_BYTES));
    ucp_worker_release_address(worker->handle, attributes.address);
    if (attributes.address_length > AM__FABRIC_ADDRESS_BYTES)
        return "it has too many devices; choose some with UCX_NET_DEVICES";
    return NULL;
}

static const char *set_up(struct worker *worker, char *address, const char *warnings)
{
    ucs_status_t status = create_context(worker);
    const char *why =
        status == UCS_OK ? check_transports(worker->context, warnings) : ucs_status_string(status);
    if (why)
        return why;
    status = create_worker(worker);
    why = status == UCS_OK ? write_address(worker, address) : ucs_status_string(status);
    if (why)
        return why;
    int error = worker_start_thread(worker);
    return error ? strerror(error) : NULL;
}

static struct worker *allocate_worker(void)
{
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    pthread_mutex_init(&worker->lock, NULL);
    pool_init(&worker->pool);
    am__list_init(&worker->in_flight);
    am__list_init(&worker->peers);
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        am__list_init(&worker->connections[bucket]);
    return worker;
}

/* Destroying UCX's worker may call back, so the rest goes after it. */
static void free_worker(struct worker *worker)
{
    if (worker->handle)
        ucp_worker_destroy(worker->handle);
    if (worker->context)
        ucp_cleanup(worker->context);
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        AM__EACH (node, &worker->connections[bucket])
            connection_destroy(AM__ITEM(node, struct connection, node));
    buffers_free(&worker->in_flight);
    pool_clear(&worker->pool);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

static void *start(char address[AM__FABRIC_ADDRESS_BYTES], char error[AM__FABRIC_ERROR_BYTES])
{
    char warnings[4096] = ""; /* room for those that do not fit in the error too */
    reserve_standard_streams();
    struct worker *worker = allocate_worker();
    collect_warnings(warnings, sizeof warnings);
    sigset_t all, callers; /* UCX starts a thread too, and neither may take the program's signals */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    const char *why = worker ? set_up(worker, address, warnings) : "out of memory";
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    collect_warnings(NULL, 0);
    if (!why)
        return worker;
    snprintf(error, AM__FABRIC_ERROR_BYTES, "%.80s%.175s", why, warnings);
    if (worker)
        free_worker(worker);
    return NULL;
}

static void stop(void *fabric)
{
    struct worker *worker = fabric;
    worker_stop_thread(worker);
    peers_close(worker);
    int64_t deadline = am__now() + LONGEST_STOP;
    while ((ucp_worker_progress(worker->handle) || !am__list_empty(&worker->in_flight)) &&
           am__now() < deadline)
        continue;
    free_worker(worker);
}

__attribute__((visibility("default")))
const struct am__fabric am_fabric = {AM__FABRIC_VERSION, start, stream_open, stop, peer_transport};
