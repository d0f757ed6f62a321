/* Gossip keeps the hosts of a communicator informed. Each rank holds the merged news of all, and
 * sends it to its neighbours when it has grown. News that comes close together travels in one wave
 * of O(N log N) messages, however many ranks have something to say.
 *
 * Unless it says otherwise, each function needs the network's lock. */
#pragma once

#include "fault/control_message.h"
#include "fault/failure_state.h"
#include "transport/remote.h"

enum { AM__MOST_NEIGHBOURS = 20 }; /* two for each power of two below AM_MAX_RANKS */

struct am__gossip {
    struct am__news known;
    bool has_news;
    int64_t sent_at, hold; /* the last wave, and the least time until the next */
    int64_t send_at;       /* AM__NEVER if the neighbours have all that is known */
    uint64_t losses;       /* counts additions to known.left and known.states */

    /* overlay.c */
    int neighbours[AM__MOST_NEIGHBOURS], neighbour_count;
    int64_t repair_at;
    struct am__rank_set needed, cut; /* by this rank's calls; and from this rank */
    _Atomic bool all_registered;

    /* Answers go back the way that their question came. */
    int query_parent, ballot_parent;
    int64_t query_time, own_query_time, ballot_time;

    /* consensus.c */
    bool is_shrinking, has_adopted;
    uint64_t accepted_ballot;
    struct am__decision accepted;
    struct am__tally *tally; /* while this rank is in a shrink */
};

static inline struct am__gossip *am__lock_gossip(const struct am__link *link)
{
    pthread_mutex_lock(&link->remote->network->lock);
    return link->remote->gossip;
}

static inline void am__unlock_gossip(const struct am__link *link)
{
    pthread_mutex_unlock(&link->remote->network->lock);
}

/* Sends to one rank, if there is a control connection to it. */
void am__send_to(const struct am__link *link, int rank, struct am__control_message *message);
void am__send_news(const struct am__link *link, int rank);

/* After this rank has changed `known`: tells its neighbours at once. */
void am__publish_news(struct am__link *link);
/* Does that with what this host's control block has to add, if anything. */
void am__publish_failure(struct am__link *link);

/* For the network. The first takes any bytes from a member. The second returns when it is due. */
void am__receive_message(struct am__link *link, struct am__control_message *message, int source);
int64_t am__gossip_timers(struct am__link *link, int64_t now);
