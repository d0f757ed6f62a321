/* The service thread is a process's presence on the network. It sleeps until a connection or a
 * control message comes, serves all communicators that descend from one joining, and ends with the
 * last of them. Calling threads use their own sockets, and it touches data only to absorb it. */
#pragma once

#include "fault/detector.h"
#include "net/connection_manager.h"
#include "net/control_connection.h"
#include "transport/fabric_loader.h"
#include "transport/remote.h"

struct am__net_peer {
    struct am__addresses addresses;
    bool reached; /* at the one address that is left */
    bool dialing; /* for control messages */
    int refusals; /* of dials for data, while its control messages still flow */
    struct am__control_connection control;
    bool said_goodbye;
    struct am__loss loss;
    int64_t report_at; /* when to report the loss; 0 once that is done */
};

struct am__service {
    struct am__network network;
    struct am__connection_manager manager;
    struct am__loaded_fabric module;
    int self, size;
    struct am__net_peer *peers; /* by process */

    struct am__link *links;
    int holders;
    int poller, wakeup;
    pthread_t thread;
    bool running, said_goodbye;
    int64_t next_silence_check, next_report;
    int64_t closing; /* when the thread must end at the latest; 0 until then */
};

/* Joining makes it, uses its connection manager, fills in the peers' addresses, starts it, and
 * releases it. */
am_status am__service_create(int self, int size, const char *secret, bool encrypts,
                             uint64_t identity, struct am__service **result);
am_status am__service_start(struct am__service *service);
void am__service_release(struct am__service *service);

/* The rest is private to the service's own files, and needs the lock. */

#define EACH_LINK(link, service)                              \
    for (struct am__link * (link) = (service)->links; (link); \
         (link) = (link)->remote->next_registered)

enum am__event { AM__WAKEUP_EVENT, AM__CM_EVENT, AM__CONTROL_EVENT, AM__DATA_EVENT };

static inline uint64_t am__tag(enum am__event event, uint64_t value)
{
    return (value & ~(UINT64_C(3) << 62)) | (uint64_t)event << 62;
}

static inline uint64_t am__control_tag(int process)
{
    return am__tag(AM__CONTROL_EVENT, 2 * (uint64_t)process);
}

void am__wake_service(struct am__service *service);
struct am__link *am__find_link(const struct am__service *service, uint64_t id);
/* A process's rank in a link, or -1 if it is no member. */
int am__rank_of_process(const struct am__link *link, int process);
/* Calls the function for each link that the process is in, with its rank there. */
void am__for_links_with(const struct am__service *service, int process,
                        void (*function)(struct am__link *link, int rank));

/* In peer_monitor.c. */
void am__need_peer(struct am__network *network, struct am__link *link, int peer);
void am__monitor(struct am__network *network, int process, bool again);
bool am__is_lost(struct am__network *network, int process);
void am__send_control(struct am__network *network, int process,
                      const struct am__control_message *message);
void am__monitor_link(struct am__service *service, struct am__link *link);
void am__add_control_socket(struct am__service *service, const struct am__new_connection *made);
void am__read_control(struct am__service *service, int process, int index);
void am__lose_peer(struct am__service *service, int process, struct am__loss loss);
/* Both return when they are next due. */
int64_t am__drop_silent_peers(struct am__service *service, int64_t now);
int64_t am__report_losses(struct am__service *service, int64_t now);

/* In connection_events.c. */
extern const struct am__cm_ops am__service_cm_ops;
void am__fail_links(struct am__service *service, int error);
/* Fails the link, as encrypted bytes from the rank were altered on the way. */
void am__report_alteration(struct am__link *link, int rank);
void am__connect_data(struct am__service *service, struct am__connection *conn);
